package schedule

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// A Backoff is a wait that grows with each failure in a row.
type Backoff struct {
	First, Max time.Duration
	// Factor is how many times longer each wait is than the one before: 2 if zero.
	Factor int
}

// After returns the wait after that many failures in a row, and 0 after none.
func (b Backoff) After(failures int) time.Duration {
	if failures <= 0 {
		return 0
	}
	wait, factor := b.First, time.Duration(cmp.Or(b.Factor, 2))
	for ; failures > 1; failures-- {
		if wait > b.Max/factor {
			return b.Max
		}
		wait *= factor
	}
	return min(wait, b.Max)
}

// Jitter shortens a wait by up to half at random, so that balancers which failed
// together do not all retry together.
func Jitter(wait time.Duration) time.Duration { return wait - rand.N(wait/2+1) }
