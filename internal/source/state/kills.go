package state

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// maxDeaths is how many kills are remembered after a fetch has confirmed them.
const maxDeaths = 20_000

// kills holds an app's dying tasks, by the id that the event gave.
type kills map[string]kill

type kill struct {
	stamp Stamp
	ended bool
	// at is the time of the event by Marathon's clock, or zero.
	at time.Time
}

// apply gives a task the state that the events have told of.
func (k kills) apply(task *marathon.Task) {
	for named, kill := range k {
		if isTask(task.ID, named) {
			kill.apply(task)
		}
	}
}

func (k kill) apply(task *marathon.Task) {
	switch {
	case !k.at.IsZero() && task.StartedAt.After(k.at): // a relaunch under the same id
	case k.ended:
		task.State = killed
	case holdsPorts(task.State):
		task.State = killing
	}
}

// applyDeath keeps a stale answer from reviving a task. Since no fetch can undo this, it
// takes the task's very id, and proof that this run of it began before the kill.
func (c *Cluster) applyDeath(task *marathon.Task) {
	if death, ok := c.deaths.Peek(task.ID); ok && !task.StartedAt.IsZero() && task.StartedAt.Before(death.at) {
		death.apply(task)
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

// Kill takes in a TaskDying event, and reports whether that changed anything. Of a task
// that applyDeath is not sure of, a fetch with a later stamp has the last word.
func (c *Cluster) Kill(stamp Stamp, e marathon.Event) bool {
	k := kill{stamp, e.Ended, e.At}
	if earlier, _ := c.deaths.Peek(e.TaskID); k.at.After(earlier.at) || k.at.Equal(earlier.at) && k.ended {
		c.deaths.Add(e.TaskID, k)
	}
	r, only := c.records[e.AppID], kills{}
	if r == nil || r.stamp <= stamp {
		if c.kills[e.AppID] == nil {
			c.kills[e.AppID] = kills{}
		}
		earlier := c.kills[e.AppID][e.TaskID]
		k = kill{max(stamp, earlier.stamp), k.ended || earlier.ended, latest(k.at, earlier.at)}
		c.kills[e.AppID][e.TaskID], only[e.TaskID] = k, k
	}
	if r == nil || r.app == nil {
		return false
	}
	c.editTasks(r, func(task *labels.Task) {
		only.apply(&task.Task)
		c.applyDeath(&task.Task)
	})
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

// AwaitsSuccessor reports whether a task is the last one in service of an app that
// is out of date, so that the next fetch may show a successor.
func (c *Cluster) AwaitsSuccessor(appID, taskID string) bool {
	r := c.records[appID]
	if r == nil || r.app == nil || c.isUnconfirmed(r) || max(r.staleSince, c.reconnected) < r.stamp && !c.HasUnready(appID) {
		return false
	}
	serves := func(named bool) bool {
		return slices.ContainsFunc(r.app.Tasks, func(t labels.Task) bool { return isIn(t) && isTask(t.ID, taskID) == named })
	}
	return !serves(false) && serves(true)
}
