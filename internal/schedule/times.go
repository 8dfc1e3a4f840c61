package schedule

import "time"

// Earliest returns the first of the times. The zero time means never: it is
// returned only if there is no other.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// At returns a channel that delivers at a time, or never for the zero time.
func At(t time.Time) <-chan time.Time {
	if t.IsZero() {
		return nil
	}
	return time.After(time.Until(t))
}
