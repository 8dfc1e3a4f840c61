package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// A Sandbox runs `haproxy -c` on a machine that is not the balancer's. It is a
// temporary folder, with a placeholder certificate for those that are not here.
type Sandbox struct {
	binary    process.Binary
	dir, cert string
	// absent holds the files that the placeholder has replaced.
	absent map[string]bool
	// watcher reads the others as the balancer does. That knows more kinds of folder than HAProxy.
	watcher *certs.Watcher
	read    map[string]certs.Group
}

// NewSandbox makes the folder, which Close removes.
func NewSandbox(binary process.Binary) (*Sandbox, error) {
	dir, err := os.MkdirTemp("", "marathon-lb-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder that you can write to, or add --skip-validation", err)
	}
	s := &Sandbox{binary: binary, dir: dir, cert: filepath.Join(dir, "placeholder.pem"), absent: map[string]bool{}}
	s.watcher, s.read = certs.NewWatcher(nil, dir, nil), map[string]certs.Group{}
	if err := certs.SelfSigned(s.cert); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

// ConfigPath is the place that configs must be rendered for.
func (s *Sandbox) ConfigPath() string { return filepath.Join(s.dir, "haproxy.cfg") }

// Close removes the folder.
func (s *Sandbox) Close() error { return os.RemoveAll(s.dir) }

// check keeps every line in its place, so that alerts still name its owner.
func (s *Sandbox) check(ctx context.Context, doc *conf.Document) ([]process.Alert, error) {
	groups := s.watcher.Groups(conf.CertPaths(doc))
	maps.Copy(s.read, groups)
	doc = conf.WithCertPaths(doc, func(path string) string { return cmp.Or(groups[path].LoadFrom, path) })
	local := &conf.Document{Sections: slices.Clone(doc.Sections), Maps: doc.Maps}
	for i, section := range local.Sections {
		if slices.ContainsFunc(certOptions, section.Contains) {
			local.Sections[i] = section.Edit(s.replaceMissingCerts)
		}
	}
	return apply.CheckWith(s.binary, s.dir)(ctx, local)
}

// certOptions are followed by a file that any certificate can replace.
var certOptions = []string{"crt", "ca-file", "ca-verify-file"}

func (s *Sandbox) replaceMissingCerts(line string, _ conf.Origin) string {
	if !slices.Contains([]string{"bind", "server", "default-server"}, conf.Keyword(line)) {
		return line
	}
	words, open := conf.Split(line)
	raw, changed := conf.RawWords(line), false
	for i := 1; i < len(words) && open == conf.Bare; i++ {
		if path := words[i].Value; slices.Contains(certOptions, words[i-1].Value) && path != conf.SystemCA && !readable(path) {
			raw[i], s.absent[path], changed = conf.Quote(s.cert), true, true
		}
	}
	if !changed {
		return line
	}
	return conf.Directive(raw...)
}

// readable is true for a file that we may open, and a folder of such files.
func readable(path string) bool {
	opens := func(path string) bool {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			return false
		}
		file, err := os.Open(path)
		return err == nil && file.Close() == nil
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return opens(path)
	}
	entries, _ := os.ReadDir(path) // a folder that cannot be listed has none
	return len(entries) > 0 && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return !entry.IsDir() && !opens(filepath.Join(path, entry.Name()))
	})
}

func (s *Sandbox) notes() (notes []string) {
	for _, path := range slices.Sorted(maps.Keys(s.absent)) {
		notes = append(notes, problem.Quote(path)+" cannot be read here, so a temporary certificate was used instead; the balancer needs the real one")
	}
	for _, p := range s.watcher.Poll(slices.Collect(maps.Keys(s.read))).Problems {
		notes = append(notes, p.Message)
	}
	return notes
}
