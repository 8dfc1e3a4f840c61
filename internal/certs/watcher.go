package certs

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

const (
	// keepUnused is how long a copy outlasts the last use of its path, as by an app that is deployed anew.
	keepUnused = time.Hour
	// Many paths overflow the bind line into a crt-list, which cannot hold a folder.
	mostPathsWithFolders = 20
)

// A Watcher decides which certificates are served, and keeps a copy of each. It
// reads only the files that have changed. It is safe for concurrent use.
type Watcher struct {
	kind     kind
	shared   []string
	stateDir string
	check    Check
	// authorities is nil in the watcher of CA files itself.
	authorities *Watcher

	mu      sync.Mutex
	groups  map[string]*group
	inUse   []string
	version int
	// unusedSince is about the folders of copies that belong to no group.
	unusedSince map[copies]time.Time
}

// NewWatcher returns a watcher that has read nothing yet. The paths are those of the HTTPS
// frontend. It keeps its copies in stateDir, and asks check, unless that is nil, about each renewal.
func NewWatcher(paths []string, stateDir string, check Check) *Watcher {
	return &Watcher{
		kind: servedKind, shared: slices.Clone(paths), stateDir: stateDir, check: check, groups: map[string]*group{},
		authorities: &Watcher{kind: authorityKind, stateDir: stateDir, groups: map[string]*group{}},
	}
}

// Authorities returns the watcher of the CA files that tasks are verified with. Poll polls it too.
func (w *Watcher) Authorities() *Watcher { return w.authorities }

func (w *Watcher) folder(name string) string { return filepath.Join(w.stateDir, "certs", name) }

func (w *Watcher) copiesRoot() string { return w.folder(w.kind.copies) }

// save leaves a deleted state folder to its owner, who knows which mode it needs.
func (w *Watcher) save(g *group) {
	if !isDeleted(w.stateDir) {
		g.save()
	}
}

// Poll reads the HTTPS frontend's certificates, those that labels name and those in use. It
// accepts a file that is the same as at the last poll, so call it at a steady pace.
func (w *Watcher) Poll(labelPaths []string) Set {
	set, authorities := w.poll(labelPaths), w.authorities.poll(nil)
	set.Version += authorities.Version
	set.Problems = problem.Sorted(append(set.Problems, authorities.Problems...))
	return set
}

func (w *Watcher) poll(labelPaths []string) Set {
	w.mu.Lock()
	defer w.mu.Unlock()
	groups := w.read(slices.Concat(w.shared, labelPaths, w.inUse))
	var settled []*member
	for _, g := range groups {
		for _, m := range g.members {
			if m.settled() {
				settled = append(settled, m)
			}
		}
	}
	w.judge(settled, w.check)
	changed := false
	for _, g := range groups {
		w.save(g)
		if now := g.fingerprint(); now != g.published {
			g.published, changed = now, true
		}
	}
	if changed {
		w.version++
	}
	w.groups = groups
	w.dropUnusedCopies()
	return w.set()
}

// Groups says what HAProxy is to load for each path, if it is to do so now. A file
// that has been spoiled since the last poll is left out already.
func (w *Watcher) Groups(paths []string) map[string]Group {
	w.mu.Lock()
	defer w.mu.Unlock()
	groups := make(map[string]Group, len(paths))
	for path, g := range w.read(paths) {
		if len(g.served()) == 0 && !slices.Contains(w.shared, path) {
			// HAProxy is about to read the files as they are, so a wait would protect nothing.
			w.judge(slices.DeleteFunc(slices.Collect(maps.Values(g.members)), func(m *member) bool { return !m.changed() }), nil)
		}
		w.save(g)
		groups[path] = g.export()
	}
	return groups
}

// SetInUse names the paths of the config on disk. They are watched even if no label names them.
func (w *Watcher) SetInUse(paths []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inUse = paths
}

// Original undoes Group.LoadFrom, for a config that is read back from disk.
func (w *Watcher) Original(path string) string { return original(path, w.copiesRoot()) }

// read looks at the disk. A path that is new to us is judged at once, since a config waits for it.
func (w *Watcher) read(paths []string) map[string]*group {
	groups := make(map[string]*group, len(paths))
	var added []*group
	var renewed, unknown []*member
	for _, path := range paths {
		if groups[path] != nil {
			continue
		}
		g, known := w.groups[path]
		if !known {
			g = newGroup(w.kind, path, w.copiesRoot())
		}
		g.read()
		groups[path], w.groups[path] = g, g
		if known {
			continue
		}
		if added = append(added, g); len(g.served()) > 0 {
			renewed = slices.AppendSeq(renewed, maps.Values(g.members))
		} else {
			unknown = slices.AppendSeq(unknown, maps.Values(g.members))
		}
	}
	w.judge(renewed, w.check)
	w.judge(unknown, nil) // there is nothing to lose, and the config's own check follows
	for _, g := range added {
		w.save(g)
		g.published = g.fingerprint()
	}
	return groups
}

// judge takes in the members' latest readings. If HAProxy cannot be asked about the
// new certificates among them, those wait for the next poll.
func (w *Watcher) judge(members []*member, check Check) {
	var (
		refusals map[*member]error
		err      error
	)
	if candidates := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !m.isNew() }); check != nil && len(candidates) > 0 {
		refusals, err = check.refusals(candidates, w.folder("checking"))
	}
	for _, m := range members {
		if err != nil && m.isNew() {
			m.judged, m.err = Fingerprint{}, fmt.Errorf("it could not be checked (%w); see that `haproxy -c` can run", err)
		} else {
			m.judge(refusals[m])
		}
	}
}

func (w *Watcher) set() Set {
	set := Set{Version: w.version}
	for _, path := range w.shared {
		g := w.groups[path]
		var files []string
		for _, s := range g.served() {
			files, set.Certs = append(files, s.after(path)), append(set.Certs, g.members[s].good.cert)
		}
		if len(files) > 0 && len(w.shared) <= mostPathsWithFolders {
			files = []string{path}
		}
		set.Paths = append(set.Paths, files...)
	}
	now := time.Now()
	for path, g := range w.groups {
		// If a label names nothing that is usable, its app has the error.
		if len(g.served()) > 0 || slices.Contains(w.shared, path) {
			set.Problems = append(set.Problems, g.problems(now)...)
		}
	}
	return set
}

// dropUnusedCopies keeps private keys from piling up.
func (w *Watcher) dropUnusedCopies() {
	used := make(map[copies]bool, len(w.groups))
	for _, g := range w.groups {
		used[g.copies] = true
	}
	entries, _ := os.ReadDir(w.copiesRoot())
	unused := map[copies]time.Time{}
	for _, entry := range entries {
		c := copies(filepath.Join(w.copiesRoot(), entry.Name()))
		switch since, known := w.unusedSince[c]; {
		case used[c]:
		case !known:
			unused[c] = time.Now()
		case time.Since(since) < keepUnused || os.RemoveAll(string(c)) != nil:
			unused[c] = since
		}
	}
	w.unusedSince = unused
}
