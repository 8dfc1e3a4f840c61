package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// kills holds an app's dying tasks, by the id that the event gave.
type kills map[string]kill

type kill struct {
	stamp Stamp
	ended bool
}

// apply gives a task the state that the events have told of.
func (k kills) apply(task *marathon.Task) {
	for named, kill := range k {
		switch {
		case !isTask(task.ID, named):
		case kill.ended:
			task.State = killed
		case holdsPorts(task.State):
			task.State = killing
		}
	}
}

// isTask also matches an instance's id, which is a prefix of its task's id.
func isTask(id, named string) bool {
	if len(id) < len(named) {
		id, named = named, id
	}
	rest, ok := strings.CutPrefix(id, named)
	return ok && named != "" && (rest == "" || rest[0] == '.')
}

// Kill takes a task out, until a fetch with a later stamp says otherwise. It
// reports whether that changed anything.
func (c *Cluster) Kill(stamp Stamp, appID, taskID string, ended bool) bool {
	r := c.records[appID]
	if r != nil && r.stamp > stamp {
		return false
	}
	if c.kills[appID] == nil {
		c.kills[appID] = kills{}
	}
	earlier := c.kills[appID][taskID]
	c.kills[appID][taskID] = kill{max(stamp, earlier.stamp), ended || earlier.ended}
	if r == nil || r.app == nil {
		return false
	}
	only := kills{taskID: c.kills[appID][taskID]}
	c.editTasks(r, func(task *labels.Task) { only.apply(&task.Task) })
	return c.publish(r)
}

// forgetKills drops the kills that came before a fetch with this stamp, whose answer shows them.
func (c *Cluster) forgetKills(appID string, stamp Stamp) {
	maps.DeleteFunc(c.kills[appID], func(_ string, k kill) bool { return k.stamp < stamp })
	if len(c.kills[appID]) == 0 {
		delete(c.kills, appID)
	}
}

// MarkStale notes that an event has told of a task of an app, which the next fetch will show.
func (c *Cluster) MarkStale(appID string) {
	if r := c.records[appID]; r != nil {
		r.staleSince = c.NewStamp()
	}
}

// MarkAllStale notes that events about any app may have been missed.
func (c *Cluster) MarkAllStale() { c.reconnected = c.NewStamp() }

// HasUnready reports whether readiness holds back a task of an app.
func (c *Cluster) HasUnready(appID string) bool {
	r := c.records[appID]
	return r != nil && r.mayServe && r.app != nil && slices.ContainsFunc(r.app.Tasks, isUnready)
}

// AwaitsSuccessor reports whether a task is the last one in service of an app that
// is out of date, so that the next fetch may show a successor.
func (c *Cluster) AwaitsSuccessor(appID, taskID string) bool {
	r := c.records[appID]
	if r == nil || r.app == nil || max(r.staleSince, c.reconnected) < r.stamp && !c.HasUnready(appID) {
		return false
	}
	serves := func(named bool) bool {
		return slices.ContainsFunc(r.app.Tasks, func(t labels.Task) bool { return isIn(t) && isTask(t.ID, taskID) == named })
	}
	return !serves(false) && serves(true)
}
