package state

import (
	"slices"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// isReady reports whether a fetched task need not wait for a readiness check.
func isReady(def *marathon.App, task *labels.Task, h history) bool {
	switch {
	case task.Ready == marathon.Yes:
		return true
	case h.failedReadiness && isOutdated(def, task):
		// A rollback has made it old, perhaps to a definition with no such check. It is still not ready.
		return false
	}
	return !def.AwaitsReadiness || isOld(def, task) && !h.failedReadiness
}

// isOld reports whether a task was launched before the deployment that is under way.
func isOld(def *marathon.App, task *labels.Task) bool {
	return isOutdated(def, task) || !task.Version.IsZero() && task.Version.Before(def.ScaledAt) && task.Ready != marathon.No
}

// presumeReady keeps readiness from leaving an app with no task at all. Marathon drops
// the results at each step of a deployment, so we may have missed a pass. Tasks without
// a result are presumed ready first, and only then those that failed. It reports
// whether it changed any history.
func presumeReady(tasks []labels.Task, history []history, mayHavePassed func(*labels.Task) bool) (changed bool) {
	if slices.ContainsFunc(tasks, func(t labels.Task) bool { return isIn(t) || t.Out == outUnresolved || t.Out == outUndefined }) {
		return false
	}
	for _, result := range []marathon.Verdict{marathon.Unknown, marathon.No} {
		for i := range tasks {
			if isUnready(tasks[i]) && tasks[i].Ready == result && mayHavePassed(&tasks[i]) {
				history[i].ready, changed = true, true
			}
		}
		if changed {
			break
		}
	}
	return changed
}

// HasUnready reports whether readiness holds back a task of an app.
func (c *Cluster) HasUnready(appID string) bool {
	r := c.records[appID]
	return r != nil && r.mayServe && r.app != nil && slices.ContainsFunc(r.app.Tasks, isUnready)
}

// Unready returns the ids of the tasks that readiness holds back, by app.
func (c *Cluster) Unready() map[string][]string {
	unready := map[string][]string{}
	for id, r := range c.records {
		if r.poll != readinessPoll {
			continue
		}
		for _, task := range r.app.Tasks {
			if isUnready(task) {
				unready[id] = append(unready[id], task.ID)
			}
		}
	}
	return unready
}

// SetReady stops readiness from holding back some tasks, and reports whether that changed anything.
func (c *Cluster) SetReady(appID string, taskIDs []string) (changed bool) {
	r := c.records[appID]
	if r == nil || r.app == nil {
		return false
	}
	for i, task := range r.app.Tasks {
		r.history[i].ready = r.history[i].ready || slices.Contains(taskIDs, task.ID)
	}
	c.editTasks(r, func(*labels.Task) {})
	return c.publish(r)
}
