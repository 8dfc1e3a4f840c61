package certs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const pollInterval = time.Second

// A Poller notices when certificate files change.
type Poller struct {
	read  func() Set
	first Set
	extra *schedule.Mailbox[func() []string]
}

// NewPoller reads the certificates for the first time. It calls read from one goroutine at a time.
func NewPoller(read func() Set) *Poller {
	return &Poller{read, read(), schedule.NewMailbox[func() []string]()}
}

// First returns what NewPoller read.
func (p *Poller) First() Set { return p.first }

// WatchExtra replaces the further files and folders to watch, which the config names
// itself. It does not wait: the poller calls paths from its own goroutine.
func (p *Poller) WatchExtra(paths func() []string) {
	p.extra.Put(func(latest *func() []string) { *latest = paths })
}

// Run calls changed when files have changed and then stayed the same for a second,
// so that a renewal is not caught half written. It returns when ctx ends.
func (p *Poller) Run(ctx context.Context, changed func(Set)) {
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	var (
		set      = p.first
		paths    []string
		stamps   map[string]string
		changing bool
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.extra.Ready():
			// Look at new paths now. A file may be renewed between HAProxy's reading it and the next tick.
			if latest := p.extra.Take(); latest != nil {
				paths = latest()
				stamps = stampsOf(paths, stamps)
			}
			continue
		case <-tick.C:
		}
		nextSet, nextStamps := p.read(), stampsOf(paths, nil)
		differs := nextSet.Stamp != set.Stamp || !maps.Equal(nextStamps, stamps)
		if changing && !differs {
			changed(nextSet)
		}
		set, stamps, changing = nextSet, nextStamps, differs
	}
}

// stampsOf returns a stamp for each path. It looks at the disk only for those that are not known.
func stampsOf(paths []string, known map[string]string) map[string]string {
	stamps := make(map[string]string, len(paths))
	for _, path := range paths {
		if stamps[path] = cmp.Or(stamps[path], known[path]); stamps[path] == "" {
			stamps[path] = stampOf(path)
		}
	}
	return stamps
}

// stampOf returns a text that changes with a file, its key file, or the files in a folder.
func stampOf(path string) string {
	paths := []string{path, path + ".key"}
	entries, _ := os.ReadDir(path) // a file has none
	for _, entry := range entries {
		paths = append(paths, filepath.Join(path, entry.Name()))
	}
	stamp := path
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprint(" ", info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}
