package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/labels"
)

// kills holds the stamps of an app's dying tasks, by the id that the event gave.
type kills map[string]Stamp

func (k kills) names(taskID string) bool {
	for named := range k {
		if isTask(taskID, named) {
			return true
		}
	}
	return false
}

// isTask also matches a task with its instance, whose id is the start of its own.
func isTask(id, named string) bool {
	if len(id) < len(named) {
		id, named = named, id
	}
	rest, ok := strings.CutPrefix(id, named)
	return ok && named != "" && (rest == "" || rest[0] == '.')
}

// Kill takes a task out, until a fetch with a later stamp says otherwise. It
// reports whether that changed anything.
func (c *Cluster) Kill(stamp Stamp, appID, taskID string) bool {
	r := c.records[appID]
	if r != nil && r.stamp > stamp {
		return false
	}
	if c.kills[appID] == nil {
		c.kills[appID] = kills{}
	}
	c.kills[appID][taskID] = max(stamp, c.kills[appID][taskID])
	if r == nil || r.app == nil {
		return false
	}
	tasks := slices.Clone(r.app.Tasks)
	for i := range tasks {
		if isTask(tasks[i].ID, taskID) {
			tasks[i].State, tasks[i].Out = killing, stateOut(killing)
		}
	}
	r.setApp(r.app.Definition, tasks)
	return c.show(r)
}

// settleKills forgets the kills that a fetch with this stamp knows about.
func (c *Cluster) settleKills(appID string, stamp Stamp) {
	maps.DeleteFunc(c.kills[appID], func(_ string, at Stamp) bool { return at < stamp })
	if len(c.kills[appID]) == 0 {
		delete(c.kills, appID)
	}
}

// Stir notes that an event has told of a task of an app, which the next fetch will show.
func (c *Cluster) Stir(appID string) {
	if r := c.records[appID]; r != nil {
		r.stirred = c.Stamp()
	}
}

// StirAll notes that events about any app may have been missed.
func (c *Cluster) StirAll() { c.missed = c.Stamp() }

// Unready reports whether readiness holds back a task of an app.
func (c *Cluster) Unready(appID string) bool {
	r := c.records[appID]
	return r != nil && r.wanted && r.app != nil && slices.ContainsFunc(r.app.Tasks, isUnready)
}

// HandsOver reports whether a task is the last that serves an app whose next
// fetch may well show a successor.
func (c *Cluster) HandsOver(appID, taskID string) bool {
	r := c.records[appID]
	if r == nil || r.app == nil || max(r.stirred, c.missed) < r.stamp && !c.Unready(appID) {
		return false
	}
	serves := func(named bool) bool {
		return slices.ContainsFunc(r.app.Tasks, func(t labels.Task) bool { return t.Why() == "" && isTask(t.ID, taskID) == named })
	}
	return !serves(false) && serves(true)
}
