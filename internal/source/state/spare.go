package state

import (
	"net/netip"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/labels"
)

// EndedGrace is how long an app's last task stays in service after it has ended, for a
// successor that we are about to learn of. HAProxy retries a request that the dead
// task refuses, but fails one at once if it has no server. Mesos takes longer than
// this to start another task on the same port.
const EndedGrace = 250 * time.Millisecond

// publish lets Apps hand out a record's app, and reports whether that is a change. An app
// keeps its old tasks while the new ones wait only for the first lookup of their agent, or
// for their definition.
func (c *Cluster) publish(r *record) (changed bool) {
	isImminent := func(t labels.Task) bool { return t.Out == outUndefined || c.addresses.awaits(t) }
	if r.mayServe && isServed(r.published) && !isServed(r.app) && slices.ContainsFunc(r.app.Tasks, isImminent) {
		if _, already := c.held[r]; !already {
			c.held[r] = time.Time{}
		}
		return false
	}
	return c.release(r)
}

func (c *Cluster) release(r *record) (changed bool) {
	delete(c.held, r)
	changed, r.published = r.published != r.app, r.app
	return changed
}

func isServed(app *labels.App) bool {
	return app != nil && slices.ContainsFunc(app.Tasks, isIn)
}

// ReleaseHeld stops apps from keeping old tasks that have ended. It reports whether
// that changed anything, and when to call again.
func (c *Cluster) ReleaseHeld(now time.Time) (changed bool, next time.Time) {
	for r, until := range c.held {
		if until.IsZero() && r.app != nil && c.records[r.id] == r {
			if !r.publishesEndedTask() {
				continue
			}
			until = now.Add(EndedGrace)
		}
		if now.Before(until) {
			c.held[r], next = until, schedule.Earliest(next, until)
		} else if c.release(r) {
			changed = true
		}
	}
	return changed, next
}

func (r *record) publishesEndedTask() bool {
	return slices.ContainsFunc(r.published.Tasks, func(old labels.Task) bool {
		return isIn(old) && !slices.ContainsFunc(r.app.Tasks, func(t labels.Task) bool { return t.ID == old.ID && t.Addr.IsValid() })
	})
}

// Spare notes that a task is dying, although it stays in service for now.
func (c *Cluster) Spare(appID, taskID string) {
	r := c.records[appID]
	for i, task := range r.app.Tasks {
		if isTask(task.ID, taskID) {
			r.history[i].spared, c.mayClash = true, true
		}
	}
}

// DropDisplaced takes the address from each task that may be dead, if another task has
// it by now. It reports whether that changed anything.
func (c *Cluster) DropDisplaced() (changed bool) {
	if !c.mayClash {
		return false
	}
	c.mayClash = false
	type holder struct {
		r     *record
		index int
	}
	doubted := map[netip.AddrPort][]holder{}
	c.eachAddress(true, func(r *record, i int, at netip.AddrPort) { doubted[at] = append(doubted[at], holder{r, i}) })
	if len(doubted) == 0 {
		return false
	}
	displaced := map[*record]bool{}
	c.eachAddress(false, func(_ *record, _ int, at netip.AddrPort) {
		for _, h := range doubted[at] {
			h.r.history[h.index].displaced, displaced[h.r] = true, true
		}
	})
	for r := range displaced {
		c.editTasks(r, func(*labels.Task) {})
		changed = c.release(r) || changed
	}
	return changed
}

// MayBeDead reports whether a task has its address although it is dying, or cut off.
func MayBeDead(task *labels.Task) bool { return task.State == killing || isCutOff(task.State) }

// eachAddress visits the addresses of the tasks that may be dead, or of all others.
func (c *Cluster) eachAddress(mayBeDead bool, visit func(r *record, index int, at netip.AddrPort)) {
	for _, r := range c.records {
		if r.app == nil {
			continue
		}
		unconfirmed := c.isUnconfirmed(r)
		for i := range r.app.Tasks {
			task := &r.app.Tasks[i]
			if mayBeDead != (unconfirmed || r.history[i].spared || MayBeDead(task)) {
				continue
			}
			addr := task.Addr
			if !addr.IsValid() && !r.mayServe && !mayBeDead {
				addr = c.addresses.known(task, r.app.Definition)
			}
			for _, port := range task.Ports {
				if port != 0 && addr.IsValid() {
					visit(r, i, netip.AddrPortFrom(addr, uint16(port)))
				}
			}
		}
	}
}
