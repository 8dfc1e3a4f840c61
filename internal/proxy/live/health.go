package live

import (
	"cmp"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// HAProxy's defaults.
const (
	defaultRise = 2
	defaultFall = 3
)

// resultPassed is the lowest of HAProxy's results for a check that has passed.
const resultPassed = 3

// A streak is a run of checks that speak against a server's state, but too few to
// change it: failures while it is up, or passes while it is down.
//
// HAProxy forgets streaks when it loads a state file. With frequent reloads no server
// would ever change its state, so we add up the streaks of successive workers.
type streak struct {
	up     bool
	checks int
}

// health is what the checks so far say of a server.
type health struct {
	up     bool
	streak int
}

// isChecked reports whether checks decide the server's state, and one has ended or been carried over.
func (r row) isChecked() bool {
	return r.admin&adminAnyMaint == 0 && r.checkFlags&checkEnabled != 0 && r.checkStatus >= statusCarried
}

// health adds what the worker has seen to the streak that it started without.
func (r row) health(line conf.Server, earlier streak) health {
	rise, fall := cmp.Or(line.Rise, defaultRise), cmp.Or(line.Fall, defaultFall)
	// HAProxy counts from 0 up to rise, and from rise+fall-1 down to it.
	h, enough := health{up: false, streak: r.checkHealth}, rise
	if r.state != stateStopped {
		h, enough = health{up: true, streak: max(0, rise+fall-1-r.checkHealth)}, fall
		if r.checkResult >= resultPassed { // 3.4 starts a server that is up from 0, so its count is still low
			h.streak = 0
		}
	}
	if earlier.up == h.up && (h.streak > 0 || r.checkStatus == statusCarried) {
		h.streak += earlier.checks
	}
	if h.streak >= enough {
		return health{up: !h.up}
	}
	return h
}
