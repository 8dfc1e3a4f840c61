package haproxy

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
)

const (
	pemSuffix = ".pem"
	// A ConfigMap's keys have up to 253 characters, which leaves no room in a file's name.
	maxCertName = 200
)

// certificates are a folder of PEM files, each a certificate and its key. The
// folder is named after its content and never changes. So a config can be checked
// with new certificates while the one in place keeps its own, and a renewal is a
// change to the config like any other.
type certificates struct {
	dir      string
	pems     map[string]string
	problems []error
}

func (c certificates) names() []string { return slices.Sorted(maps.Keys(c.pems)) }

// A certStore makes such folders below its root.
type certStore struct {
	root  string
	check func(config string) error

	offered map[string]string // what current was made from
	current certificates
}

// pairUp joins certificates with their keys. Half a pair is normal while the other
// is on its way.
func pairUp(certs, keys map[string]string) (pems map[string]string, problems []error) {
	pems = map[string]string{}
	for name, cert := range certs {
		switch key, ok := keys[name]; {
		case len(name) > maxCertName:
			problems = append(problems, fmt.Errorf("left out certificate %s: want a name of at most %d characters", name, maxCertName))
		case !ok:
			problems = append(problems, fmt.Errorf(`left out certificate %s: the Secret "keys" has no key of that name`, name))
		default:
			pems[name] = strings.TrimSpace(cert) + "\n" + strings.TrimSpace(key) + "\n"
		}
	}
	return pems, problems
}

// restore reads the folder that a config from an earlier run names, and returns what it holds.
func (s *certStore) restore(inherited *conf.Document) certificates {
	if inherited == nil {
		return certificates{}
	}
	var dir string
	config := inherited.Bytes()
	folders, _ := os.ReadDir(s.root) // without it there is nothing to restore
	for _, folder := range folders {
		path := filepath.Join(s.root, folder.Name())
		if !bytes.Contains(config, []byte(filepath.Join(filepath.Base(s.root), folder.Name()))) {
			continue
		}
		dir, s.current.pems = path, map[string]string{}
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if text, err := os.ReadFile(filepath.Join(dir, file.Name())); err == nil {
				s.current.pems[strings.TrimSuffix(file.Name(), pemSuffix)] = string(text)
			}
		}
	}
	return certificates{dir: dir, pems: s.current.pems}
}

// update returns the usable certificates. A certificate and its key are renewed
// in two objects, so a pair that does not fit keeps its last good version.
func (s *certStore) update(offered map[string]string) (certificates, error) {
	if s.offered != nil && maps.Equal(offered, s.offered) {
		return s.current, nil
	}
	next := certificates{pems: map[string]string{}}
	err := s.sortOut(offered, next.pems, func(name string, err error) {
		last, kept := s.current.pems[name]
		if kept {
			next.pems[name] = last
		}
		next.problems = append(next.problems, certProblem(name, kept, err))
	})
	if err == nil {
		var written certificates
		written, err = s.write(next.pems)
		next.dir = written.dir
	}
	if err != nil {
		return certificates{}, fmt.Errorf("prepare the certificates: %w", err)
	}
	s.offered, s.current = offered, next
	return next, nil
}

// sortOut puts the pairs that HAProxy can load into good, repaired if only their
// encoding is wrong, and passes the others to refuse.
func (s *certStore) sortOut(offered, good map[string]string, refuse func(name string, err error)) error {
	dir := filepath.Join(s.root, "incoming")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	paths := map[string]string{}
	for name, pem := range offered {
		if pem == s.current.pems[name] {
			good[name] = pem
			continue
		}
		usable, err := certs.Usable(pem)
		if err != nil {
			refuse(name, err)
			continue
		}
		paths[name] = filepath.Join(dir, name+pemSuffix)
		if err := os.WriteFile(paths[name], []byte(usable), 0o600); err != nil {
			return err
		}
	}
	loadable, err := bisect(nil, slices.Sorted(maps.Keys(paths)), func(names []string) error {
		config := "frontend certificates\n  timeout client 1s\n"
		for _, name := range names {
			config += "  bind abns@" + conf.Quote(name[:min(len(name), 64)]) + " ssl crt " + conf.Quote(paths[name]) + "\n"
		}
		return s.check(config)
	}, func(name string, err error) error {
		refuse(name, err)
		return nil
	})
	for _, name := range loadable {
		text, readErr := os.ReadFile(paths[name])
		good[name], err = string(text), errors.Join(err, readErr)
	}
	return err
}

func (s *certStore) write(pems map[string]string) (certificates, error) {
	c := certificates{pems: pems}
	hash := sha256.New()
	for _, name := range c.names() {
		fmt.Fprintf(hash, "%q %q\n", name, c.pems[name])
	}
	c.dir = filepath.Join(s.root, fmt.Sprintf("%x", hash.Sum(nil)[:12]))
	err := os.MkdirAll(c.dir, 0o700)
	for name, pem := range c.pems {
		err = errors.Join(err, renameio.WriteFile(filepath.Join(c.dir, name+pemSuffix), []byte(pem), 0o600, renameio.WithTempDir(s.root)))
	}
	return c, err
}

// deleteAllBut deletes the folders, and so the keys, other than the current one and those to keep.
func (s *certStore) deleteAllBut(keep []string) error {
	folders, err := os.ReadDir(s.root)
	for _, folder := range folders {
		if path := filepath.Join(s.root, folder.Name()); path != s.current.dir && !slices.Contains(keep, path) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("delete old certificates: %w", err)
	}
	return nil
}
