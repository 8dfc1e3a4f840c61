package status

import (
	"sync"
	"time"
)

// A Source is the monitor of one source. Each has its own errors, so that one
// cluster's recovery cannot hide another's failure.
type Source struct {
	*failures

	mu        sync.Mutex
	host      string
	streaming bool
	lastSync  time.Time
	held      int
}

// AddSource returns the monitor for one more source.
func (t *Tracker) AddSource() *Source {
	s := &Source{failures: newFailures(t.log, t.metrics.failures)}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sources = append(t.sources, s)
	return s
}

// Synced notes a whole list from a Marathon host.
func (s *Source) Synced(host string, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host, s.lastSync = host, at
}

// SetStreaming notes whether the event stream is open.
func (s *Source) SetStreaming(open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streaming = open
}

// SetHeldRemovals notes how many served apps the source's held lists would remove.
func (s *Source) SetHeldRemovals(apps int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = apps
}

func (s *Source) addTo(all *Snapshot, first bool) {
	all.Problems = append(all.Problems, s.problems()...)
	s.mu.Lock()
	defer s.mu.Unlock()
	if first {
		all.Marathon = s.host
	}
	if first || s.lastSync.Before(all.LastSync) {
		all.LastSync = s.lastSync
	}
	all.HeldRemovals += s.held
	all.Streaming = s.streaming && (first || all.Streaming)
}
