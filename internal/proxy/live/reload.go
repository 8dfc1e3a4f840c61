package live

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	handOverTimeout = 5 * time.Second
	handOverPoll    = 5 * time.Millisecond
	// maxProbes is how many connections may wait for an answer at once. An old worker
	// that is busy stopping may sit on one for a long time.
	maxProbes = 4
)

// A successor is what we know of a worker before it starts.
type successor struct {
	doc     *conf.Document
	drained []key
	streaks map[key]streak
}

// Reload calls reload, which makes HAProxy run next or says why not.
// Health and an operator's maintenance carry over through the server state
// file, which is empty at all other times so that it is never loaded stale.
//
// The new worker starts with the servers that next had a while ago. So Reload
// calls answered as soon as that worker takes commands, which can be seconds before
// the end. Call Update then, and again afterwards whatever the result.
func (s *Servers) Reload(ctx context.Context, next *conf.Document, reload func(context.Context) error, answered func()) error {
	s.mu.Lock()
	s.reloading = true
	s.mu.Unlock()

	worker := successor{doc: next, drained: s.drainedIn(next)}
	if path := stateFile(next); path != "" {
		var lines string
		lines, worker.streaks = s.stateToKeep(ctx, next)
		s.writeState(path, lines)
		defer s.writeState(path, "")
	}
	err := s.handOver(ctx, reload, func(c *client) {
		s.mu.Lock()
		s.toNewWorker = c
		s.useNewWorker(worker)
		s.mu.Unlock()
		answered()
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.toNewWorker != nil:
		s.toNewWorker.close()
	case err == nil:
		s.useNewWorker(worker)
	}
	s.reloading, s.toNewWorker = false, nil
	return err
}

// handOver reloads, and waits for the old worker to stop listening. Meanwhile it
// looks for the new worker, and gives found a connection to it.
func (s *Servers) handOver(ctx context.Context, reload func(context.Context) error, found func(*client)) error {
	toOld := &client{path: s.socket}
	defer toOld.close()
	old, err := toOld.info(ctx)

	var search sync.WaitGroup
	defer search.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err == nil || isDialError(err) { // otherwise we could not tell the two apart
		search.Go(func() {
			if c := s.findWorkerOtherThan(ctx, old.Worker()); c != nil {
				found(c)
			}
		})
	}

	if err := reload(ctx); err != nil {
		return err
	}
	defer time.AfterFunc(handOverTimeout, cancel).Stop()
	for old.Listening() && schedule.Sleep(ctx, handOverPoll) == nil {
		old, _ = toOld.info(ctx)
	}
	return nil
}

// findWorkerOtherThan connects again and again until another worker answers. It returns nil if ctx ends first.
func (s *Servers) findWorkerOtherThan(ctx context.Context, oldID string) *client {
	var (
		probes errgroup.Group
		first  atomic.Pointer[client]
	)
	probes.SetLimit(maxProbes)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for schedule.Sleep(ctx, handOverPoll) == nil {
		probes.TryGo(func() error {
			c := &client{path: s.socket}
			if info, _ := c.info(ctx); info.Listening() && info.Worker() != oldID && first.CompareAndSwap(nil, c) {
				cancel()
			} else {
				c.close()
			}
			return nil
		})
	}
	_ = probes.Wait() // none fails
	return first.Load()
}

// isDialError means that HAProxy is down, or that we have no access to it.
func isDialError(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// useNewWorker starts afresh with a new worker. It keeps the notes on servers whose
// changes may have reached that worker. For a server that we drain, it keeps the
// operator's mode, which HAProxy cannot show while the drain lasts.
func (s *Servers) useNewWorker(next successor) {
	notes := map[key]note{}
	for k := range s.unsure {
		if n, ok := s.notes[k]; ok {
			notes[k] = n
		}
	}
	for _, k := range next.drained {
		notes[k] = note{ours: true, operator: s.notes[k].operator, server: notes[k].server}
	}
	s.notes, s.leaving, s.reloadReason, s.refused = notes, map[key]*leaver{}, "", nil
	s.worker++
	s.streaks = next.streaks
	s.running.Store(next.doc)
}

func (s *Servers) drainedIn(doc *conf.Document) (drained []key) {
	if doc == nil {
		return nil
	}
	for b := range doc.Backends(s.version, func(section *conf.Section) bool { return section.Contains("disabled") }) {
		for _, server := range b.Servers {
			if server.Drained {
				drained = append(drained, key{b.Name, server.Name})
			}
		}
	}
	return drained
}
