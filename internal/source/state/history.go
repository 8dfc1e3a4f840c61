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
	// undefined is set while the task waits for the definition of its version.
	undefined bool
}

// A lastHealth is a task's last health result, and the start of the run that it was about.
type lastHealth struct {
	verdict   marathon.Verdict
	startedAt time.Time
}

// isRelaunch reports whether a task is another than the one of its id that started at a
// time. From Marathon 1.8, a pod's instance keeps its id when it is launched again.
func isRelaunch(task *marathon.Task, startedAt time.Time) bool {
	return !startedAt.IsZero() && (task.StartedAt.After(startedAt) || isStarting(task.State))
}

// updateHistory brings the record's history in line with newly fetched tasks. A task
// that has no health result gets its last one.
func (c *Cluster) updateHistory(r *record, def *marathon.App, tasks []labels.Task, now time.Time) {
	r.history = c.recall(r, tasks)
	r.coldStart = r.coldStart && !slices.ContainsFunc(tasks, func(t labels.Task) bool { return t.Healthy != marathon.Unknown })
	for i := range tasks {
		task, h := &tasks[i], &r.history[i]
		h.undefined = r.versions.awaits(task)
		mayPresume := r.coldStart && !h.undefined && pastGrace(definitionOf(def, task), task, now)
		h.presumedHealthy = task.Healthy == marathon.Unknown && (h.presumedHealthy || mayPresume)
		if isRunning(task.State) && !isCutOff(task.State) {
			h.displaced = false
		}
		h.ready = h.ready || c.options.IgnoreReadiness || isReady(def, task, *h)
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
		var last lastHealth
		var h history
		if at, ok := gone[task.ID]; ok {
			last, h = lastHealth{known[at].Healthy, known[at].StartedAt}, r.history[at]
			delete(gone, task.ID)
		} else {
			last, _ = c.health.Peek(task.ID)
		}
		if isRelaunch(&task.Task, last.startedAt) {
			continue
		}
		recalled[i] = h
		if task.Healthy == marathon.Unknown {
			task.Healthy = last.verdict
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
		c.health.Add(task.ID, lastHealth{task.Healthy, task.StartedAt})
	}
}

func (c *Cluster) cacheHealthOf(r *record) {
	if r.app != nil {
		for _, task := range r.app.Tasks {
			c.cacheHealth(task)
		}
	}
}

// pastGrace reports whether Marathon would have killed the task by now if it were unhealthy.
func pastGrace(def *marathon.App, task *labels.Task, now time.Time) bool {
	grace := 0
	for _, check := range def.HealthChecks {
		grace = max(grace, check.GracePeriodSeconds)
	}
	return !task.StartedAt.IsZero() && now.Sub(task.StartedAt) > time.Duration(grace)*time.Second
}
