package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

const killing = "TASK_KILLING"

// The reasons why a task is not served.
const (
	outUnhealthy = "Marathon reports it as unhealthy"
	outUnchecked = "it has no health result yet"
	outUnready   = "it has not passed its readiness check yet"
)

const (
	readinessPoll = time.Second
	// After an election, the results of checks that Mesos runs come back without an event.
	healthPoll = 5 * time.Second
)

// A mark is what we remember of a task beyond what Marathon says.
type mark struct {
	// presumed is set for a task taken as healthy on a cold start.
	presumed bool
	// ready is set once readiness can no longer hold the task back.
	ready bool
	// failed is set once the task has failed a readiness probe.
	failed bool
}

// stateOut keeps lost and unreachable tasks in: the agent may only be cut off from Mesos.
func stateOut(state string) string {
	switch state {
	case "", "TASK_RUNNING", "TASK_LOST", "TASK_UNREACHABLE":
		return ""
	}
	return "its state is " + state
}

// admit decides for each task whether it is served, and updates the record's marks.
func (c *Cluster) admit(r *record, def *marathon.App, tasks []labels.Task, firstList bool, now time.Time) {
	silent := slices.ContainsFunc(tasks, func(t labels.Task) bool { return t.Healthy == marathon.Unknown && stateOut(t.State) == "" })
	marks := c.recall(r, tasks)
	r.cold = r.cold && !slices.ContainsFunc(tasks, func(t labels.Task) bool { return t.Healthy != marathon.Unknown })
	r.marks, r.poll = marks, 0
	for i := range tasks {
		task, m := &tasks[i], &marks[i]
		m.presumed = task.Healthy == marathon.Unknown && (m.presumed || r.cold && pastGrace(def, task, now))
		// Rolling back a deployment makes its tasks old, but no readier than they were.
		m.ready = m.ready || c.options.IgnoreReadiness || !def.AwaitsReadiness || task.Ready == marathon.Yes || isOld(def, task) && !m.failed
		m.failed = m.failed || task.Ready == marathon.No
		if hasUseForAddress(task.State) {
			c.addresses.locate(task, def.IPPerTask, r.wanted, now)
		}
		task.Out = cmp.Or(stateOut(task.State), task.Out, c.checksOut(def, task, *m))
	}
	keepServing(tasks, marks, func(task *labels.Task) bool { return firstList || isOld(def, task) })
	switch {
	case !r.wanted:
	case slices.ContainsFunc(tasks, isUnready):
		r.poll = readinessPoll
	case c.options.HealthCheck && len(def.HealthChecks) > 0 && silent:
		r.poll = healthPoll
	}
}

func isUnready(task labels.Task) bool { return task.Out == outUnready }

// recall fills in the last verdict of each task that has none, and returns the tasks' marks.
func (c *Cluster) recall(r *record, tasks []labels.Task) []mark {
	var known []labels.Task
	if r.app != nil {
		known = r.app.Tasks
	}
	marks := make([]mark, len(tasks))
	gone := make(map[string]int, len(known))
	for i, task := range known {
		gone[task.ID] = i
	}
	for i := range tasks {
		task := &tasks[i]
		var last marathon.Verdict
		if at, ok := gone[task.ID]; ok {
			last, marks[i] = known[at].Healthy, r.marks[at]
			delete(gone, task.ID)
		} else {
			last, _ = c.verdicts.Peek(task.ID)
		}
		if task.Healthy == marathon.Unknown {
			task.Healthy = last
		}
	}
	for _, at := range gone {
		c.remember(known[at])
	}
	return marks
}

func (c *Cluster) remember(task labels.Task) {
	if task.Healthy != marathon.Unknown && stateOut(task.State) == "" {
		c.verdicts.Add(task.ID, task.Healthy)
	}
}

func (c *Cluster) forgetTasks(r *record) {
	if r.app != nil {
		for _, task := range r.app.Tasks {
			c.remember(task)
		}
	}
}

// isOld reports whether a task was launched before the deployment that is under way.
func isOld(def *marathon.App, task *labels.Task) bool {
	return !task.Version.IsZero() &&
		(task.Version.Before(def.ConfiguredAt) || task.Version.Before(def.ScaledAt) && task.Ready != marathon.No)
}

// pastGrace reports whether Marathon would have killed the task by now, were it unhealthy.
func pastGrace(def *marathon.App, task *labels.Task, now time.Time) bool {
	grace := 0
	for _, check := range def.HealthChecks {
		grace = max(grace, check.GracePeriodSeconds)
	}
	return !task.StartedAt.IsZero() && now.Sub(task.StartedAt) > time.Duration(grace)*time.Second
}

func (c *Cluster) checksOut(def *marathon.App, task *labels.Task, m mark) string {
	switch checked := c.options.HealthCheck && len(def.HealthChecks) > 0; {
	case checked && task.Healthy == marathon.No:
		return outUnhealthy
	case checked && task.Healthy == marathon.Unknown && !m.presumed:
		return outUnchecked
	case !m.ready:
		return outUnready
	}
	return ""
}

// keepServing admits tasks that readiness holds back if none would serve otherwise
// and we may have missed their passing: results vanish at each step of a deployment.
func keepServing(tasks []labels.Task, marks []mark, mayHavePassed func(*labels.Task) bool) {
	for _, verdict := range []marathon.Verdict{marathon.Unknown, marathon.No} {
		if slices.ContainsFunc(tasks, func(t labels.Task) bool { return t.Out == "" }) {
			return
		}
		for i := range tasks {
			if isUnready(tasks[i]) && tasks[i].Ready == verdict && mayHavePassed(&tasks[i]) {
				tasks[i].Out, marks[i].ready = "", true
			}
		}
	}
}
