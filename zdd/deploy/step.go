package deploy

import (
	"fmt"

	"github.com/marathonlb/marathon-lb/labels"
)

// A plan describes the end state of a swap.
type plan struct {
	grow, shrink app
	// target is how many tasks should serve at all times, over both colours. goal
	// is how many tasks grow ends with.
	target, goal int
	// ceiling is the largest size that grow may reach when it has to exceed its
	// goal.
	ceiling int
	// canary means that shrink is not deleted, and keeps the rest of the target.
	canary   bool
	rollback bool
	linear   int
}

func forward(earlier, later app, o Options) plan {
	p := newPlan(later, earlier, later.count(labels.DeploymentTargetInstances, earlier.instances()), o)
	if size := later.count(labels.DeploymentNewInstances, 0); size > 0 && !o.CompleteCurrent {
		p.canary, p.goal = true, max(min(size, p.target), later.instances())
	}
	return p
}

func backward(earlier, later app, o Options) plan {
	before := later.count(labels.DeploymentTargetInstances, earlier.instances())
	p := newPlan(earlier, later, earlier.count(labels.DeploymentTargetInstances, before), o)
	p.rollback = true
	return p
}

func newPlan(grow, shrink app, target int, o Options) plan {
	goal := max(target, grow.instances())
	ceiling := max(goal, shrink.count(labels.DeploymentTargetInstances, 0), shrink.instances()) + 1
	return plan{grow: grow, shrink: shrink, target: target, goal: goal, ceiling: ceiling, linear: o.LinearIncrease}
}

// keep returns how many tasks shrink is left with.
func (p plan) keep() int { return max(p.target-p.goal, 0) }

// A step is what to do next. The zero step means that the swap is done.
type step struct {
	wait string // what to wait for
	err  error

	// kill holds the tasks to kill. Their app, killFrom, is scaled down by as
	// many.
	kill     []string
	killFrom string
	// scaleTo is grow's new size, to be set after any kill.
	scaleTo int
	// remove deletes shrink. abandon also cancels its deployment in Marathon.
	remove, abandon bool
}

func (s step) writes() bool { return len(s.kill) > 0 || s.scaleTo > 0 || s.remove }

// next chooses the step. It is pure, and needs no memory of earlier steps.
//
// The balancers treat the colour that was scaled last as the new one. Killing
// tasks scales shrink, so it flips the roles, and only scaling grow flips them
// back. Therefore every kill is followed by a scale while grow is below its
// goal, though the first may wait for a trial. Once grow has reached its goal, all
// remaining tasks go at once.
func (p plan) next(v view) step {
	belowGoal := v.grow.instances < p.goal
	switch {
	case p.rollback && v.unserved:
		return step{remove: true, abandon: v.shrink.deploying}
	case v.untried && v.flipped:
		return p.awaitTrial(v)
	case v.grow.deploying:
		return v.awaitHealth("its deployment in Marathon has not finished")
	case belowGoal && (v.flipped || v.shrink.deleted):
		return step{scaleTo: p.nextSize(v)}
	case v.refusal != "":
		return v.awaitHealth(v.refusal)
	case v.notServing() != "":
		return v.awaitHealth(v.notServing())
	case v.shrink.deleted:
		return step{}
	case v.shrink.deploying && !p.abandons(v):
		return p.awaitLock(v)
	case p.canary && !belowGoal && v.shrink.instances <= p.keep() && v.grow.count(task.isToDrain) == 0:
		return step{}
	case v.reloading != "" && !v.overdue:
		return step{wait: "the old workers of the balancer at " + v.reloading}
	case !p.canary && !belowGoal && v.shrink.count(v.canDelete) == len(v.shrink.tasks):
		return v.removeShrink()
	case v.flipped:
		return p.flipBack(v)
	}
	return p.retire(v, belowGoal)
}

// removeShrink deletes shrink. If grow's labels are untried, it kills the last tasks
// instead, which flips the roles and leaves an app to go back to.
func (v view) removeShrink() step {
	if v.untried && len(v.shrink.tasks) > 0 {
		return step{kill: v.drained(v.shrink.tasks), killFrom: v.shrink.id}
	}
	return step{remove: true, abandon: v.shrink.deploying}
}

// retire kills the tasks of shrink that have been replaced.
func (p plan) retire(v view, belowGoal bool) step {
	toDrain := v.shrink.where(task.isToDrain)
	toDrain = toDrain[:min(len(toDrain), max(v.shrink.instances-p.keep(), 0))]
	drained := v.drained(toDrain)
	switch locked := v.shrink.deploying; {
	case belowGoal && (len(toDrain) == 0 || locked):
		return step{scaleTo: p.nextSize(v)}
	case len(toDrain) == 0 || locked && len(toDrain) < len(v.shrink.tasks):
		return p.growPastGoal(v)
	case len(drained) == 0 || locked || !belowGoal && len(drained) < len(toDrain) && !v.overdue:
		return v.awaitDrain(v.shrink, len(toDrain)-len(drained))
	case v.serving() < min(p.target, v.grow.instances+v.shrink.instances) && !p.rollback && !v.overdue:
		return step{wait: fmt.Sprintf("%s to be up on every balancer", tasks(p.target))}
	case belowGoal && !v.untried:
		return step{kill: drained, killFrom: v.shrink.id, scaleTo: p.nextSize(v)}
	}
	return step{kill: drained, killFrom: v.shrink.id}
}

// flipBack resizes grow although it is at its goal, since nothing else makes
// the balancers drain shrink. If they are draining a task of grow, that task is
// killed and later replaced. Otherwise grow gets one more task.
func (p plan) flipBack(v view) step {
	toDrain := v.grow.where(task.isToDrain)
	switch {
	case v.stuck:
		return step{err: fmt.Errorf("the balancers will never drain %s, since it lacks the label %s; delete it yourself",
			v.shrink.id, labels.DeploymentNewInstances)}
	case len(toDrain) > 0 && v.shrink.count(task.serves) > 0:
		if drained := v.drained(toDrain); len(drained) > 0 {
			return step{kill: drained[:1], killFrom: v.grow.id}
		}
		return v.awaitDrain(v.grow, 1)
	case v.shrink.count(func(t task) bool { return t.confirmedUp || t.getsRequests && t.healthy }) == 0 && !v.overdue:
		return step{wait: "the balancers to take " + v.shrink.id + " out"}
	}
	return p.growPastGoal(v)
}

func (p plan) growPastGoal(v view) step {
	if v.grow.instances >= p.ceiling {
		return step{err: fmt.Errorf("the balancers do not drain %s, though %s has %s; check the label %s of both",
			v.shrink.id, v.grow.id, tasks(v.grow.instances), labels.DeploymentTargetInstances)}
	}
	return step{scaleTo: v.grow.instances + 1}
}

// nextSize returns grow's next size.
func (p plan) nextSize(v view) int {
	n := v.grow.instances
	if p.linear > 0 {
		return min(n+p.linear, p.goal)
	}
	if n += max((n+1)/2, 1); n >= v.shrink.instances {
		return p.goal
	}
	return min(n, p.goal)
}

// abandons reports whether to cancel shrink's deployment instead of waiting for
// it. If a colour never becomes healthy, its deployment never ends, and would
// block the rollback.
func (p plan) abandons(v view) bool { return p.rollback && (!v.shrink.dying || v.overdue) }

// notServing says why grow cannot replace shrink yet, and is empty if it can.
func (v view) notServing() string {
	ready := func(t task) bool { return t.serves() || v.flipped && t.shouldDrain && t.inMaintenance }
	if v.grow.count(ready) >= v.grow.instances {
		return ""
	}
	for _, t := range v.grow.tasks {
		if !ready(t) {
			return fmt.Sprintf("task %s: %s", t.id, t.notServing)
		}
	}
	return fmt.Sprintf("it has %d of %s", len(v.grow.tasks), tasks(v.grow.instances))
}

func (v view) serving() int { return v.grow.count(task.serves) + v.shrink.count(task.serves) }

// isIdle reports whether a task gets no new requests, and has either finished
// its open ones or used up --max-wait. A healthy task that some balancer does
// not list is not idle, since that balancer may be about to add it.
func (v view) isIdle(t task) bool {
	return !t.getsRequests && (v.overdue || !t.busy && (!t.unlisted || !t.healthy))
}

// canDelete reports whether a task can be deleted along with its app. If it is
// in maintenance but should not drain, a balancer is lagging behind and will
// put it back in service.
func (v view) canDelete(t task) bool { return v.isIdle(t) && (t.shouldDrain || !t.inMaintenance) }

func (v view) drained(toDrain []task) (ids []string) {
	for _, t := range toDrain {
		if v.isIdle(t) {
			ids = append(ids, t.id)
		}
	}
	return ids
}

func (v view) awaitHealth(reason string) step {
	if v.overdue {
		return step{err: fmt.Errorf("%s %w after --max-wait: %s", v.grow.id, errUnhealthy, reason)}
	}
	return step{wait: fmt.Sprintf("%s to serve (%s)", v.grow.id, reason)}
}

func (v view) awaitDrain(c colour, n int) step {
	if v.overdue {
		return step{err: fmt.Errorf("after --max-wait, some balancer still sends requests to %s of %s that it should drain; check that each follows Marathon",
			tasks(n), c.id)}
	}
	return step{wait: fmt.Sprintf("%s of %s to drain", tasks(n), c.id)}
}

func (p plan) awaitTrial(v view) step {
	switch {
	case v.refusal != "":
		return step{err: fmt.Errorf("%s %w: %s", v.grow.id, errRefused, v.refusal)}
	case v.shrink.deploying:
		return p.awaitLock(v)
	case v.lagging != "" && v.overdue:
		return step{err: fmt.Errorf("after --max-wait, the status of the balancer at %s does not show the last kill; check that it follows Marathon", v.lagging)}
	}
	return step{wait: "the balancers to try the labels of " + v.grow.id}
}

func (p plan) awaitLock(v view) step {
	if !v.overdue {
		return step{wait: "the deployment of " + v.shrink.id + " to finish"}
	}
	status := statusScale
	if !p.canary && v.grow.instances >= p.goal {
		status = statusDelete
	}
	return step{err: failf(status, "after --max-wait, a deployment still locks %s; let it finish, or cancel it in Marathon", v.shrink.id)}
}
