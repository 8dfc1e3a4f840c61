package state

import (
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// A Loss counts the served apps that a list leaves out, or lists without their tasks.
type Loss struct {
	// Missing counts those for which no event has said so, and New those of them that the last list still had.
	Missing, New int
	// Ended counts the apps that were missing from an earlier list, and that events have ended since.
	Ended int
	// Served counts all the apps that are served now, the missing ones too.
	Served int
}

// Loss returns what SetList would take away.
func (c *Cluster) Loss(kind Kind, stamp Stamp, apps []marathon.App) (loss Loss) {
	shown := make(map[*record]bool, len(apps))
	for i := range apps {
		if r := c.records[apps[i].ID]; r != nil && r.isShownBy(&apps[i]) {
			shown[r] = true
		}
	}
	for _, r := range c.lists[kind].order {
		if r.kind != kind {
			continue
		}
		served := c.stillServes(r)
		if served {
			loss.Served++
		}
		switch {
		case shown[r]:
		case served && r.missing:
			loss.Missing++
		case served && r.stamp < stamp:
			loss.Missing++
			loss.New++
		case r.missing:
			loss.Ended++
		}
	}
	return loss
}

// stillServes reports whether an app is served, and no event has announced the end of that.
func (c *Cluster) stillServes(r *record) bool {
	if r.app == nil || !r.mayServe || r.isTerminated() || c.options.InGroups != nil && !c.options.InGroups(r.app.Definition.Labels) {
		return false
	}
	for i, task := range r.app.Tasks {
		if isIn(task) && !r.history[i].spared {
			return true
		}
	}
	return false
}

// isShownBy reports whether an answer has a live task for the app, or tells what became of one that we serve.
func (r *record) isShownBy(app *marathon.App) bool {
	return slices.ContainsFunc(app.Tasks, func(listed marathon.Task) bool {
		return holdsPorts(listed.State) ||
			r.app != nil && slices.ContainsFunc(r.app.Tasks, func(t labels.Task) bool { return t.ID == listed.ID && isIn(t) })
	})
}

// isUnconfirmed reports whether a record is kept although no fetch has shown it since the last list.
func (c *Cluster) isUnconfirmed(r *record) bool { return r.missing && r.stamp < c.lists[r.kind].stamp }

// MarkTerminated notes that an event has said that an app or pod is gone, so that the next
// fetch may leave it out. It proves nothing alone, since the app may have been created again.
func (c *Cluster) MarkTerminated(id string) {
	if r := c.records[id]; r != nil {
		r.terminated = c.NewStamp()
	}
}

func (r *record) isTerminated() bool { return r.terminated > r.stamp }

// Restore takes in the apps that an earlier run served, so that the first list of their kind
// can be compared with them. Whatever that list says of an app replaces all that was restored.
func (c *Cluster) Restore(kind Kind, apps []*labels.App) {
	for _, app := range apps {
		id := app.Definition.ID
		if app.Definition.Pod != (kind == Pods) || c.records[id] != nil {
			continue
		}
		r := c.record(kind, id)
		r.app, r.mayServe, r.coldStart = app, c.options.MayServe(app.Definition.Labels), true
		r.history = slices.Repeat([]history{{ready: true, presumedHealthy: true}}, len(app.Tasks))
		c.editTasks(r, func(task *labels.Task) { c.kills[id].apply(&task.Task) })
		r.published = r.app
		c.lists[kind].order = append(c.lists[kind].order, r)
	}
}

// SetShortList is like SetList, but the apps that the list lacks stay as they are.
// Events still end them, and their tasks yield their addresses to any other task.
func (c *Cluster) SetShortList(kind Kind, stamp Stamp, apps []marathon.App, now time.Time) {
	c.setList(kind, stamp, apps, true, now)
	c.mayClash = true
}
