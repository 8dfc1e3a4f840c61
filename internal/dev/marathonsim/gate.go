package marathonsim

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
)

// A Gate holds requests until it is released.
type Gate struct {
	sim  *Sim
	name string
	held int // guarded by sim.mu

	open    chan struct{}
	release sync.Once
	heal    func()
}

func (s *Sim) newGate() *Gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := &Gate{sim: s, name: strconv.Itoa(len(s.gates) + 1), open: make(chan struct{}), heal: func() {}}
	s.gates[g.name] = g
	return g
}

// HoldRequests returns a gate for requests to tasks. It holds those that carry its [Gate.Query].
func (s *Sim) HoldRequests() *Gate { return s.newGate() }

// HoldAnswers returns a gate that delays Marathon's answers to requests of these kinds.
// Each answer is taken on arrival, so it is stale by whatever happens while it is held.
func (s *Sim) HoldAnswers(kinds Kind) *Gate { return s.holdAnswers(kinds, false) }

// HoldNextAnswer is like [Sim.HoldAnswers] for one request, which later ones overtake.
func (s *Sim) HoldNextAnswer(kinds Kind) *Gate { return s.holdAnswers(kinds, true) }

func (s *Sim) holdAnswers(kinds Kind, once bool) *Gate {
	g := s.newGate()
	g.heal = s.addRule(&rule{kinds: kinds, once: once, fault: func(w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
		answer := record(r, marathon)
		g.pass(r.Context())
		replay(w, answer)
	}})
	return g
}

// Query returns the query parameter that makes a task hold a request at this gate.
func (g *Gate) Query() string { return "hold=" + g.name }

// Wait waits until n requests have reached the gate.
func (g *Gate) Wait(ctx context.Context, n int) error {
	return g.sim.wait(ctx, fmt.Sprintf("%d requests at a gate", n), func() bool { return g.held >= n })
}

// Release lets the held requests and all later ones through. It may be called again.
func (g *Gate) Release() {
	g.release.Do(func() {
		g.heal()
		close(g.open)
	})
}

// pass waits for the gate to open, and aborts the handler if the connection ends first.
func (g *Gate) pass(ctx context.Context) {
	g.sim.mu.Lock()
	g.held++
	g.sim.wake()
	g.sim.mu.Unlock()
	select {
	case <-g.open:
	case <-ctx.Done():
		panic(http.ErrAbortHandler)
	}
}
