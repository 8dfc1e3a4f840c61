// Package schedule says when a goroutine works next: on a signal from another,
// after a back-off, or at the earliest of several times.
package schedule

// A Signal wakes the goroutine that receives from it. Notifications that have
// not been received yet merge into one.
type Signal chan struct{}

// NewSignal returns a signal that is not set.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never waits.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
