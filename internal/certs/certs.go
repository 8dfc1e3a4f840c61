// Package certs gets certificates ready for HAProxy, so that one bad file among
// many costs that file alone, and notices when they are renewed.
package certs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A Cert is a certificate that is served. Names and NotAfter are empty for one
// that only OpenSSL can read.
type Cert struct {
	Path     string // the operator's file, also when HAProxy is given a copy
	Names    []string
	NotAfter time.Time
}

// A Set is the result of reading a list of certificate files and folders.
type Set struct {
	Paths    []string // for HAProxy's `crt`; the list itself when all is well
	Certs    []Cert
	Problems []problem.Problem
	Stamp    string // changes with any file's content, and when a folder gains or loses one
}

// Prepare reads certificate files and folders. It skips the files that HAProxy
// could not use. For one that is valid but not saved as standard PEM, it writes a
// standard copy in dir. A folder that holds either kind is replaced by its files.
func Prepare(paths []string, dir string) Set { return NewWatcher(paths, dir).Prepare() }

// A Watcher prepares the same paths again and again, and reads only the files
// that have changed. It is not safe for concurrent use.
type Watcher struct {
	paths []string
	dir   string
	known map[string]file
}

// NewWatcher returns a watcher that has read nothing yet.
func NewWatcher(paths []string, dir string) *Watcher {
	return &Watcher{paths: slices.Clone(paths), dir: dir}
}

// Prepare returns what the function Prepare would.
func (w *Watcher) Prepare() Set {
	var set Set
	known, stamp := map[string]file{}, sha256.New()
	for _, path := range w.paths {
		var usable []string
		members, err := list(path)
		if err != nil {
			set.Problems = append(set.Problems, skipped(path, err))
		}
		for _, member := range members {
			f := w.loadIfChanged(member)
			known[member] = f
			fmt.Fprintf(stamp, "%q %q %x\n", member, f.use, f.sum)
			if f.err != nil {
				set.Problems = append(set.Problems, skipped(member, f.err))
				continue
			}
			usable, set.Certs = append(usable, f.use), append(set.Certs, f.cert)
		}
		// Many paths overflow the bind line into a crt-list, which cannot hold a folder.
		const mostPathsWithFolders = 20
		if len(usable) > 0 && slices.Equal(usable, members) && len(w.paths) <= mostPathsWithFolders {
			usable = []string{path}
		}
		set.Paths = append(set.Paths, usable...)
	}
	w.dropCopies(known)
	w.known, set.Stamp = known, hex.EncodeToString(stamp.Sum(nil))
	return set
}

func (w *Watcher) loadIfChanged(path string) file {
	seen := [2]status{statusOf(path), statusOf(path + keySuffix)}
	f, ok := w.known[path]
	if ok && f.stable && f.seen == seen && f.err == nil && (f.use == path || statusOf(f.use) != status{}) {
		return f
	}
	stable := seen[0].stable() && seen[1].stable()
	f = load(path, w.dir)
	f.seen, f.stable = seen, stable
	return f
}

// dropCopies removes the copies whose originals are gone or fixed. If an original
// has become invalid its copy stays, because the running config may still name it.
func (w *Watcher) dropCopies(now map[string]file) {
	for path, old := range w.known {
		if f := now[path]; old.use != "" && old.use != path && f.use != old.use && f.err == nil {
			_ = os.Remove(old.use)
		}
	}
}

// list returns the files that HAProxy would load for a path, in its order.
func list(path string) ([]string, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return bundle(path), nil
	} else if err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, unreadable(err)
	}
	var members []string
	for _, e := range entries {
		member := filepath.Join(path, e.Name())
		if strings.HasPrefix(e.Name(), ".") || slices.Contains([]string{keySuffix, ".ocsp", ".issuer", ".sctl"}, filepath.Ext(member)) {
			continue
		}
		if info, err := os.Stat(member); err != nil || info.Mode().IsRegular() {
			members = append(members, member)
		}
	}
	if len(members) == 0 {
		return nil, errors.New("the folder holds no certificate; put a PEM file in it")
	}
	return members, nil
}

// bundle returns the files, one for each kind of key, that HAProxy loads in place
// of a missing one, or else that one.
func bundle(path string) []string {
	members := slices.DeleteFunc([]string{path + ".dsa", path + ".ecdsa", path + ".rsa"},
		func(member string) bool { return statusOf(member) == status{} })
	if len(members) == 0 {
		return []string{path}
	}
	return members
}

func skipped(path string, err error) problem.Problem {
	return problem.Warn("", "", fmt.Sprintf("certificate %q is skipped: %v", path, err))
}
