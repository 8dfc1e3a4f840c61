package marathonsim

// A writeQueue lets the API's writes take effect one at a time, in the order of their arrival.
type writeQueue struct {
	last chan struct{} // closed when the latest write is done; nil before the first
	gate *Gate
}

// QueueWrites returns a gate at which the API's writes wait before they take effect. They stay
// in the queue if their clients leave, and no read shows them. A kill-and-scale counts its tasks on
// arrival, so one that is repeated meanwhile subtracts twice.
func (s *Sim) QueueWrites() *Gate {
	g := s.newGate()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes.gate = g
	return g
}

// awaitTurn puts a write in the queue, and returns once all earlier ones are done.
func (s *Sim) awaitTurn() (done func()) {
	finished := make(chan struct{})
	s.mu.Lock()
	previous, gate := s.writes.last, s.writes.gate
	s.writes.last = finished
	s.mu.Unlock()
	if gate != nil {
		gate.pass(s.life)
	}
	if previous != nil {
		select {
		case <-previous:
		case <-s.life.Done():
		}
	}
	sleep(s.life, s.opts.WriteDelay)
	return func() { close(finished) }
}

// A sighting is a task with the state that it had when a write arrived.
type sighting struct {
	task  *task
	state State
}

func (s *Sim) sightings() map[string]sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make(map[string]sighting, len(s.tasks))
	for id, t := range s.tasks {
		all[id] = sighting{t, t.state}
	}
	return all
}
