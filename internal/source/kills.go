package source

import (
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

// longestReprieve outlasts the gap between two lists of a busy cluster.
const longestReprieve = 5 * time.Second

type taskName struct{ app, task string }

// A reprieve is a kill that waits for a fetch. Marathon kills an old task the
// moment that its successor is up, so the kill overtakes our fetch of that news.
// Were the last task taken out at once, every request in between would fail.
type reprieve struct {
	stamp state.Stamp
	until time.Time
}

func (p *Processor) dying(e marathon.Event, now time.Time) {
	name, stamp := taskName{e.AppID, e.TaskID}, p.Cluster.Stamp()
	handsOver := p.Cluster.HandsOver(e.AppID, e.TaskID)
	if handsOver {
		p.spared[name] = reprieve{stamp, earliest(p.spared[name].until, now.Add(longestReprieve))}
	} else if p.Cluster.Kill(stamp, e.AppID, e.TaskID) {
		p.changed(now)
	}
	// A kill is the only sign that a successor has passed its readiness check.
	if handsOver || p.Cluster.Unready(e.AppID) {
		p.refresh(e, now)
	}
	p.resync(now.Add(followUp), now)
}

// endReprieves carries out the kills that have nothing left to wait for, and returns when to call again.
func (p *Processor) endReprieves(now time.Time) (next time.Time) {
	for name, r := range p.spared {
		if now.Before(r.until) && p.Cluster.HandsOver(name.app, name.task) {
			next = earliest(next, r.until)
			continue
		}
		delete(p.spared, name)
		if p.Cluster.Kill(r.stamp, name.app, name.task) {
			p.changed(time.Time{})
		}
	}
	return next
}
