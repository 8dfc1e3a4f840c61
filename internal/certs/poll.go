package certs

import (
	"context"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const pollInterval = time.Second

// A Poller notices when certificate files change, and when a certificate expires.
type Poller struct {
	poll       func(labelPaths []string) Set
	first      Set
	labelPaths *schedule.Mailbox[func() []string]
}

// NewPoller reads the certificates for the first time. poll is usually Watcher.Poll.
func NewPoller(poll func(labelPaths []string) Set) *Poller {
	return &Poller{poll, poll(nil), schedule.NewMailbox[func() []string]()}
}

// Unwatched returns a poller for paths that are not to be read.
func Unwatched(paths []string) *Poller {
	return NewPoller(func([]string) Set { return Set{Paths: paths} })
}

// First returns what NewPoller read.
func (p *Poller) First() Set { return p.first }

// SetLabelPaths replaces the files and folders that labels name. It does not wait:
// the poller calls paths from its own goroutine.
func (p *Poller) SetLabelPaths(paths func() []string) {
	p.labelPaths.Put(func(latest *func() []string) { *latest = paths })
}

// Run calls changed with each set that differs from the one before. It returns when ctx ends.
func (p *Poller) Run(ctx context.Context, changed func(Set)) {
	var labelPaths []string
	for last := p.first; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval): // not a ticker: files need the whole time to settle, also after a slow poll
		}
		if latest := p.labelPaths.Take(); latest != nil {
			labelPaths = latest()
		}
		if set := p.poll(labelPaths); !set.equal(last) {
			last = set
			changed(set)
		}
	}
}
