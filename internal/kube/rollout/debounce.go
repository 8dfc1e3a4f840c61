package rollout

import "time"

// maxDelays limits how long continual edits can postpone a restart, in
// multiples of the delay.
const maxDelays = 6

// A debouncer holds each Deployment's restart back until its sources have been
// quiet for a delay.
type debouncer struct {
	delay   time.Duration
	pending map[string]countdown
}

type countdown struct {
	state       string
	first, last time.Time // when the first and the latest change were seen
}

// remaining notes the state of a Deployment's sources, and returns how long its
// restart still has to wait.
func (d *debouncer) remaining(key, state string, now time.Time) time.Duration {
	c, running := d.pending[key]
	if !running {
		c.first = now
	}
	if c.state != state {
		c.state, c.last = state, now
	}
	d.pending[key] = c
	return min(c.last.Add(d.delay).Sub(now), c.first.Add(maxDelays*d.delay).Sub(now))
}

func (d *debouncer) forget(key string) { delete(d.pending, key) }
