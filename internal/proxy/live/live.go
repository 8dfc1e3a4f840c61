// Package live keeps the servers of a running HAProxy in step with the desired
// config over the Runtime API, and carries their state across reloads.
//
// Every change first reads the backend's real servers and then sends only what
// is lacking. So a change can be repeated, whichever worker got it the first
// time, and what an operator did is seen before it is overwritten.
package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
)

// Servers are the servers of one HAProxy. The methods are safe for concurrent
// use, except that reloads must not overlap each other.
type Servers struct {
	socket  string
	version conf.Version
	log     logrus.FieldLogger
	running atomic.Pointer[conf.Document] // written under mu

	unread, unsaved logging.Once[string] // why reloads lose the servers' state

	// mu is held for short exchanges only, never for a reload or a full read.
	mu        sync.Mutex
	worker    int // counts the workers, so that work begun for an old one can be dropped
	reloading bool
	// toNewWorker is set during a reload, once that worker has answered. The old one
	// shares the admin socket until it stops listening, and could get a new connection.
	toNewWorker  *client
	streaks      map[key]streak // those that the worker started without
	notes        map[key]note
	leaving      map[key]*leaver
	unsure       map[key]bool          // may not be as the running document says
	reloadReason string                // why operations are no longer enough
	refused      []string              // backends in which HAProxy refused an operation
	unfixable    map[string]*unfixable // by backend
}

// An unfixable is a backend whose drift HAProxy refuses to correct.
type unfixable struct {
	worker int                  // the worker that refused first
	logged logging.Once[string] // that a reload has not helped
}

// A key names a server.
type key struct{ backend, server string }

func (k key) String() string { return k.backend + "/" + k.server }

// A Result is what Update did, and what is left to do.
type Result struct {
	Ops     []plan.ServerOp // those that HAProxy confirmed
	Swaps   []plan.MapSwap  // likewise
	Reload  string          // why a reload is needed, or empty
	Urgent  bool            // a backend has no lasting server until that reload
	Leaving int             // removed servers that wait for DeleteIdle
}

// New returns the servers of the HAProxy behind an admin socket. What it runs
// is unknown until SetRunning or Reload.
func New(adminSocket string, v conf.Version, log logrus.FieldLogger) *Servers {
	s := &Servers{socket: adminSocket, version: v, log: log}
	s.SetRunning(nil)
	return s
}

// SetRunning declares that HAProxy runs doc, and forgets all else. Nil means that it
// is not running, or that nobody knows what it runs.
func (s *Servers) SetRunning(doc *conf.Document) {
	drained := s.drainedIn(doc)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notes, s.unsure, s.unfixable = nil, map[key]bool{}, nil
	s.useNewWorker(successor{doc: doc, drained: drained})
}

// Running returns the document that HAProxy runs, or nil if that is unknown.
func (s *Servers) Running() *conf.Document { return s.running.Load() }

// Update brings HAProxy as close to desired as it gets without a reload. After a
// failure it asks for a reload until there has been one. While a reload is under
// way it reports no failure, and leaves what failed to the next call.
func (s *Servers) Update(ctx context.Context, desired *conf.Document, fateOf plan.FateOf) Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := s.running.Load()
	if running == nil {
		return Result{Reload: "first config"}
	}
	c := s.toNewWorker
	if c == nil {
		c = &client{path: s.socket}
		defer c.close()
	}
	var done []plan.ServerOp
	refused := slices.Clip(s.refused)
	for {
		p := plan.DiffWith(running, desired, plan.Options{Version: s.version, Refused: refused, FateOf: fateOf})
		if err := c.setEntries(ctx, p.MapOps); err != nil { // dying tasks must leave all the same
			s.fail("map "+p.MapOps[0].Map, err)
			p.After = &conf.Document{Sections: p.After.Sections, Maps: running.Maps}
		}
		ops, failed, err := s.send(ctx, c, p)
		done = append(done, ops...)
		failed = slices.DeleteFunc(failed, func(backend string) bool { return slices.Contains(refused, backend) })
		if err == nil && len(failed) > 0 {
			// Plan again, with only drains in those backends. Their dying tasks must still
			// leave now, and a server line that HAProxy refused must not count as running.
			refused = append(refused, failed...)
			if !s.reloading {
				s.refused = refused
			}
			continue
		}
		if len(p.Swaps) > 0 && (err != nil || !s.swapMaps(ctx, c, p.Swaps)) {
			p.Swaps, p.After = nil, &conf.Document{Sections: p.After.Sections, Maps: withoutSwaps(p.After.Maps, p.Swaps)}
		}
		if err == nil {
			s.running.Store(p.After)
		} else {
			s.markUnsure(done)
		}
		return Result{Ops: distinct(done), Swaps: p.Swaps, Reload: cmp.Or(s.reloadReason, p.Reload), Urgent: p.Urgent, Leaving: len(s.leaving)}
	}
}

// swapMaps reports whether the maps have been swapped. During a reload it waits for the new
// worker: until then either could get the entries, and they fit the config of only one.
func (s *Servers) swapMaps(ctx context.Context, c *client, swaps []plan.MapSwap) bool {
	if s.reloading && s.toNewWorker == nil {
		return false
	}
	err := c.swapMaps(ctx, swaps)
	if err != nil {
		s.fail("the maps", err)
	}
	return err == nil
}

// withoutSwaps returns the maps as they are if the swaps do not happen.
func withoutSwaps(after []conf.Map, swaps []plan.MapSwap) []conf.Map {
	after = slices.Clone(after)
	for _, swap := range swaps {
		after[slices.IndexFunc(after, func(m conf.Map) bool { return m.Name == swap.Name })].Text = swap.From
	}
	return after
}

// send carries out a plan. It returns the operations done and the backends that refused
// one, and gives up with an error if the socket fails.
func (s *Servers) send(ctx context.Context, c *client, p plan.Plan) (done []plan.ServerOp, failed []string, err error) {
	for _, j := range s.jobs(p) {
		for _, g := range j.goals {
			s.unsure[g.key] = true
		}
		_, err := s.reach(ctx, c, j.backend, j.goals)
		if err != nil {
			s.fail("backend "+j.backend, err)
			if !isBadReply(err) {
				return done, failed, err
			}
			failed = append(failed, j.backend)
			continue
		}
		done = append(done, j.ops...)
		// During a reload there is no telling which worker answered.
		if !s.reloading {
			for _, g := range j.goals {
				delete(s.unsure, g.key)
			}
		}
	}
	return done, failed, nil
}

// markUnsure marks servers that may be ahead of the running document.
func (s *Servers) markUnsure(ops []plan.ServerOp) {
	for _, op := range ops {
		s.unsure[key{op.Backend, op.Server.Name}] = true
	}
}

func (s *Servers) fail(place string, err error) {
	if s.reloading {
		s.log.WithError(err).Debugf("a change to %s is put off until the reload is over", place)
		return
	}
	s.reloadReason = cmp.Or(s.reloadReason, place+": "+err.Error())
}

// A job is all that one backend needs.
type job struct {
	backend string
	ops     []plan.ServerOp
	goals   []goal
}

// jobs turns a plan into goals, and adds those for the servers that we are unsure of.
func (s *Servers) jobs(p plan.Plan) []*job {
	var jobs []*job
	byBackend, planned := map[string]*job{}, map[key]bool{}
	jobFor := func(backend string) *job {
		if byBackend[backend] == nil {
			byBackend[backend] = &job{backend: backend}
			jobs = append(jobs, byBackend[backend])
		}
		return byBackend[backend]
	}
	for _, op := range p.Ops {
		j, g := jobFor(op.Backend), goalOf(op)
		j.ops = append(j.ops, op)
		j.goals = append(j.goals, g)
		planned[g.key] = true
	}
	if s.reloading {
		return jobs
	}
	doubted := slices.DeleteFunc(slices.Collect(maps.Keys(s.unsure)), func(k key) bool { return planned[k] })
	backends := s.backendsOf(p.After, doubted)
	for _, k := range doubted {
		if b, ok := backends[k.backend]; ok && !b.Opaque {
			j := jobFor(k.backend)
			j.goals = append(j.goals, goalIn(b, k.server))
		} else {
			s.forget(k)
			delete(s.unsure, k)
		}
	}
	return jobs
}

// backendsOf reads those backends of a document that the keys name.
func (s *Servers) backendsOf(doc *conf.Document, keys []key) map[string]conf.Backend {
	if len(keys) == 0 {
		return nil
	}
	names, backends := map[string]bool{}, map[string]conf.Backend{}
	for _, k := range keys {
		names[k.backend] = true
	}
	for b := range doc.Backends(s.version, func(section *conf.Section) bool { return names[section.Name] }) {
		backends[b.Name] = b
	}
	return backends
}

func distinct(ops []plan.ServerOp) []plan.ServerOp {
	seen := make(map[plan.ServerOp]bool, len(ops))
	return slices.DeleteFunc(ops, func(op plan.ServerOp) bool {
		again := seen[op]
		seen[op] = true
		return again
	})
}
