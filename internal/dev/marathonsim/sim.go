// Package marathonsim is a Marathon that runs inside a Go program: the HTTP API,
// the event stream, a cluster with a leader, and tasks that are real HTTP servers
// on loopback. Tests, the demo and the benchmark steer it through [Sim].
//
//	sim, err := marathonsim.Start(marathonsim.Options{})
//	defer sim.Close()
//	err = sim.Deploy(marathonsim.App{ID: "/shop", Instances: 2})
//	err = sim.Kill(sim.Tasks("/shop")[0].ID)
//	heal := sim.Break(marathonsim.Fetches, marathonsim.Status(503))
//
// Nothing is probed: a task is healthy and ready as soon as it runs, unless its
// [Behaviour] or the caller says otherwise, and an unhealthy task is left running.
// A task keeps the ports and checks of the version that launched it; see [Echo].
//
// The package imports nothing of the balancer, so that it cannot share a mistake
// with the client that it tests.
package marathonsim

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A Sim is a running Marathon cluster. Its methods may be called from any goroutine.
type Sim struct {
	opts    Options
	api     http.Handler
	ca      *authority
	account *account // nil without DC/OS
	running sync.WaitGroup
	life    context.Context // ends with Close
	stop    context.CancelFunc
	sent    atomic.Int64

	mu      sync.Mutex
	closed  bool
	changed chan struct{} // closed and replaced when a wait may be over
	version time.Time

	nodes   []*Node
	leader  *Node
	inClear int // requests whose credentials came without TLS

	workloads   map[string]*workload
	sorted      []*workload // nil after an app or pod came or went
	programs    map[string]*program
	writes      writeQueue
	tasks       map[string]*task
	deployments []*deployment
	ports       servicePorts
	shared      map[sharedSlot]*server
	freed       []freedPort
	addresses   uint32

	streams map[*stream]struct{}
	muted   int
	rules   []*rule
	gates   map[string]*Gate
}

// Start starts a cluster of one node and no apps.
func Start(opts Options) (*Sim, error) {
	opts = opts.withDefaults()
	if err := opts.check(); err != nil {
		return nil, err
	}
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	s := &Sim{
		ca:        ca,
		programs:  map[string]*program{},
		opts:      opts,
		changed:   make(chan struct{}),
		workloads: map[string]*workload{},
		tasks:     map[string]*task{},
		ports:     servicePorts{next: firstServicePort, taken: map[int]bool{}},
		shared:    map[sharedSlot]*server{},
		streams:   map[*stream]struct{}{},
		gates:     map[string]*Gate{},
	}
	s.api = s.router()
	s.life, s.stop = context.WithCancel(context.Background())
	if opts.ListDelay > 0 {
		s.Break(ListApps, Delay(opts.ListDelay))
	}
	if _, err := s.AddNode(opts.Listen); err != nil {
		return nil, err
	}
	if opts.DCOS {
		if err := s.startLogin(); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Close stops every node and task at once. It may be called again.
func (s *Sim) Close() {
	s.mu.Lock()
	s.closed = true
	s.stop()
	for _, n := range s.nodes {
		n.close()
		if n.plain != nil {
			n.plain.close()
		}
	}
	if s.account != nil {
		s.account.server.close()
	}
	for _, t := range s.tasks {
		t.unplug()
		t.cancelTimer()
	}
	for _, srv := range s.shared {
		srv.close()
	}
	s.mu.Unlock()
	s.running.Wait()
}

// URL returns the first node's URL, base path included.
func (s *Sim) URL() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes[0].URL()
}

// Settle waits until no deployment is running and no task is starting or dying.
func (s *Sim) Settle(ctx context.Context) error {
	return s.wait(ctx, "deployments to end", func() bool {
		for _, t := range s.tasks {
			if t.state == Staging || t.state == Killing {
				return false
			}
		}
		return len(s.deployments) == 0
	})
}

// wait blocks until done, which runs under the lock, reports true.
func (s *Sim) wait(ctx context.Context, what string, done func() bool) error {
	for {
		s.mu.Lock()
		ok, changed := done(), s.changed
		s.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", what, context.Cause(ctx))
		}
	}
}

func (s *Sim) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// locked runs f under the lock, unless the simulator is closed.
func (s *Sim) locked(f func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return failure(http.StatusServiceUnavailable, "the simulator is closed")
	}
	return f()
}

// nextVersion never repeats itself, since versions are compared and have only milliseconds.
func (s *Sim) nextVersion() time.Time {
	now := time.Now().Truncate(time.Millisecond)
	if !now.After(s.version) {
		now = s.version.Add(time.Millisecond)
	}
	s.version = now
	return now
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func uuid() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// encode marshals values that the package built itself or decoded from JSON.
func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("marathonsim: %T is not JSON: %v", v, err))
	}
	return data
}
