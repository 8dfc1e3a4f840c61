package state

import (
	"net/netip"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	killing = "TASK_KILLING"
	killed  = "TASK_KILLED"
)

// The reasons why a task is out, besides its state.
const (
	outDisplaced = "another task has had its address"
	outNoHost    = "Marathon names no host for it"
	outUndefined = "the definition of its version is being fetched"
	outNoAddress = "it has no IP address yet"
	outUnhealthy = "Marathon reports it as unhealthy"
	outUnchecked = "it has no health result yet"
	outUnready   = "it has not passed its readiness check yet"
)

// outUnresolved is the reason that package labels gives for any task without an address.
var outUnresolved = labels.Task{}.Why()

// whyOut answers "is this task in?". It returns the reason why the task gets no
// requests, or "" if it does. Package labels then makes a server of each of its ports.
func (c *Cluster) whyOut(current *marathon.App, task labels.Task, h history) string {
	def := definitionOf(current, &task)
	switch {
	case !isRunning(task.State):
		return "its state is " + task.State
	case h.displaced:
		return outDisplaced
	case task.Host == "":
		return outNoHost
	case h.undefined:
		return outUndefined
	case def.IPPerTask && !task.Addr.IsValid():
		return outNoAddress
	case c.usesHealth(def) && task.Healthy == marathon.No:
		return outUnhealthy
	case c.usesHealth(def) && task.Healthy == marathon.Unknown && !h.presumedHealthy:
		return outUnchecked
	case !h.ready:
		return outUnready
	case !task.Addr.IsValid():
		return outUnresolved
	}
	return ""
}

// decide sets Out for each of an app's tasks, and takes the address from those that have
// lost it. Call it after any change to them or their history.
func (c *Cluster) decide(def *marathon.App, tasks []labels.Task, history []history) {
	for i := range tasks {
		if history[i].displaced || !holdsPorts(tasks[i].State) {
			tasks[i].Addr = netip.Addr{}
		}
		tasks[i].Out = c.whyOut(def, tasks[i], history[i])
	}
}

func isRunning(state string) bool { return state == "" || state == "TASK_RUNNING" || isCutOff(state) }

// isCutOff is true for a task that may still serve, on an agent that has lost touch with Mesos.
func isCutOff(state string) bool { return state == "TASK_LOST" || state == "TASK_UNREACHABLE" }

// holdsPorts includes a task that is starting, so that it need not wait for a lookup once it runs.
func holdsPorts(state string) bool {
	return isRunning(state) || state == killing || isStarting(state)
}

func isStarting(state string) bool { return state == "TASK_STAGING" || state == "TASK_STARTING" }

func (c *Cluster) usesHealth(def *marathon.App) bool {
	return c.options.HealthCheck && len(def.HealthChecks) > 0
}

func isIn(task labels.Task) bool      { return task.Out == "" }
func isUnready(task labels.Task) bool { return task.Out == outUnready }

const (
	readinessPoll = time.Second
	// After an election, the results of checks that Mesos runs come back without an event.
	healthPoll = 5 * time.Second
)

// setTasks takes in the tasks of a fetched app.
func (c *Cluster) setTasks(r *record, def *marathon.App, tasks []labels.Task, firstList bool, now time.Time) {
	lacksResults := slices.ContainsFunc(tasks, func(t labels.Task) bool {
		return c.usesHealth(definitionOf(def, &t)) && t.Healthy == marathon.Unknown && isRunning(t.State)
	})
	c.updateHistory(r, def, tasks, now)
	for i := range tasks {
		c.addresses.locate(&tasks[i], def, r.mayServe, now)
	}
	c.decide(def, tasks, r.history)
	if presumeReady(tasks, r.history, func(task *labels.Task) bool { return firstList || isOld(def, task) }) {
		c.decide(def, tasks, r.history)
	}
	r.setApp(def, tasks)

	r.poll = 0
	switch {
	case !r.mayServe:
	case slices.ContainsFunc(tasks, isUnready):
		r.poll = readinessPoll
	case lacksResults:
		r.poll = healthPoll
	}
}

// editTasks changes a copy of an app's tasks between two fetches.
func (c *Cluster) editTasks(r *record, edit func(*labels.Task)) {
	tasks := slices.Clone(r.app.Tasks)
	for i := range tasks {
		edit(&tasks[i])
	}
	c.decide(r.app.Definition, tasks, r.history)
	r.setApp(r.app.Definition, tasks)
}
