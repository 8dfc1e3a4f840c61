package apply

import (
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// burstEndsAfter is how long no reload must follow the end of a gap for the next to be a first one again.
const burstEndsAfter = 2 * time.Second

// A burst is a run of reloads that follow each other closely.
type burst struct {
	reloads int
	lastEnd time.Time
}

// gapEnd is when the next reload may begin. An urgent one waits for the shortest gap only.
func (b burst) gapEnd(gap schedule.Backoff, urgent bool) time.Time {
	if urgent {
		return b.lastEnd.Add(gap.After(min(b.reloads, 1)))
	}
	return b.lastEnd.Add(gap.After(b.reloads))
}

// at returns the burst that an attempt which begins now belongs to.
func (b burst) at(now time.Time, gap schedule.Backoff) burst {
	if now.Sub(b.gapEnd(gap, false)) >= burstEndsAfter {
		return burst{}
	}
	return b
}
