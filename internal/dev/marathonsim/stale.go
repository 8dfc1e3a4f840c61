package marathonsim

import (
	"maps"
	"slices"
)

// GoStale makes the node answer every read with the cluster as it is now, until catchUp is
// called. Its writes and streams still reach the real one.
func (n *Node) GoStale() (catchUp func()) {
	s := n.sim
	s.mu.Lock()
	defer s.mu.Unlock()
	n.stale = s.snapshot()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		n.stale = nil
	}
}

// snapshot copies what the API's reads look at. The copy is good for nothing else.
func (s *Sim) snapshot() *Sim {
	frozen := &Sim{opts: s.opts, leader: s.leader, workloads: map[string]*workload{}}
	frozen.api = frozen.router()
	for id, w := range s.workloads {
		frozen.workloads[id] = w.snapshot()
	}
	for _, d := range s.deployments {
		d := *d
		d.steps = slices.Clone(d.steps)
		for i, st := range d.steps {
			d.steps[i] = slices.Clone(st)
			for j, a := range st {
				d.steps[i][j].workload = a.workload.snapshot()
			}
		}
		frozen.deployments = append(frozen.deployments, &d)
	}
	return frozen
}

func (w *workload) snapshot() *workload {
	frozen := *w
	frozen.history, frozen.corruption, frozen.tasks = slices.Clone(w.history), maps.Clone(w.corruption), nil
	for _, t := range w.tasks {
		t := *t
		t.health = slices.Clone(t.health)
		frozen.tasks = append(frozen.tasks, &t)
	}
	return &frozen
}
