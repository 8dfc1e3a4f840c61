package state

import (
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// A history is what we remember of a task beyond what Marathon says now.
type history struct {
	// presumedHealthy is set for a task that was past its grace period on a cold start.
	presumedHealthy bool
	// ready is set once readiness can no longer hold the task back.
	ready bool
	// failedReadiness is set once the task has failed a readiness probe.
	failedReadiness bool
	// spared is set for a task that was kept in service after its kill.
	spared bool
	// displaced is set once another task has had its address, until Marathon says that it runs.
	displaced bool
}

// updateHistory brings the record's history in line with newly fetched tasks. A task
// that has no health result gets its last one.
func (c *Cluster) updateHistory(r *record, def *marathon.App, tasks []labels.Task, now time.Time) {
	r.history = c.recall(r, tasks)
	r.coldStart = r.coldStart && !slices.ContainsFunc(tasks, func(t labels.Task) bool { return t.Healthy != marathon.Unknown })
	for i := range tasks {
		task, h := &tasks[i], &r.history[i]
		h.presumedHealthy = task.Healthy == marathon.Unknown && (h.presumedHealthy || r.coldStart && pastGrace(def, task, now))
		if isRunning(task.State) && !isCutOff(task.State) {
			h.displaced = false
		}
		// Rolling back a deployment makes its tasks old, but one that failed is still not ready.
		h.ready = h.ready || c.options.IgnoreReadiness || !def.AwaitsReadiness || task.Ready == marathon.Yes || isOld(def, task) && !h.failedReadiness
		h.failedReadiness = h.failedReadiness || task.Ready == marathon.No
	}
}

// recall fills in the last health result of each task that has none, and returns the tasks' history.
func (c *Cluster) recall(r *record, tasks []labels.Task) []history {
	var known []labels.Task
	if r.app != nil {
		known = r.app.Tasks
	}
	recalled := make([]history, len(tasks))
	gone := make(map[string]int, len(known))
	for i, task := range known {
		gone[task.ID] = i
	}
	for i := range tasks {
		task := &tasks[i]
		var last marathon.Verdict
		if at, ok := gone[task.ID]; ok {
			last, recalled[i] = known[at].Healthy, r.history[at]
			delete(gone, task.ID)
		} else {
			last, _ = c.health.Peek(task.ID)
		}
		if task.Healthy == marathon.Unknown {
			task.Healthy = last
		}
	}
	for _, at := range gone {
		c.cacheHealth(known[at])
	}
	return recalled
}

// cacheHealth keeps the health of a task that leaves the list, in case it comes back.
func (c *Cluster) cacheHealth(task labels.Task) {
	if task.Healthy != marathon.Unknown && isRunning(task.State) {
		c.health.Add(task.ID, task.Healthy)
	}
}

func (c *Cluster) cacheHealthOf(r *record) {
	if r.app != nil {
		for _, task := range r.app.Tasks {
			c.cacheHealth(task)
		}
	}
}

// isOld reports whether a task was launched before the deployment that is under way.
func isOld(def *marathon.App, task *labels.Task) bool {
	return !task.Version.IsZero() &&
		(task.Version.Before(def.ConfiguredAt) || task.Version.Before(def.ScaledAt) && task.Ready != marathon.No)
}

// pastGrace reports whether Marathon would have killed the task by now if it were unhealthy.
func pastGrace(def *marathon.App, task *labels.Task, now time.Time) bool {
	grace := 0
	for _, check := range def.HealthChecks {
		grace = max(grace, check.GracePeriodSeconds)
	}
	return !task.StartedAt.IsZero() && now.Sub(task.StartedAt) > time.Duration(grace)*time.Second
}

// presumeReady keeps readiness from leaving an app with no task at all. Marathon drops
// the results at each step of a deployment, so we may have missed a pass. Tasks without
// a result are presumed ready first, and only then those that failed. It reports
// whether it changed any history.
func presumeReady(tasks []labels.Task, history []history, mayHavePassed func(*labels.Task) bool) (changed bool) {
	if slices.ContainsFunc(tasks, func(t labels.Task) bool { return isIn(t) || t.Out == outUnresolved }) {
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
