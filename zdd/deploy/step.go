package deploy

import (
	"fmt"

	"github.com/marathonlb/marathon-lb/labels"
)

// A plan says where a swap ends.
type plan struct {
	grow, shrink app
	// target is how many tasks serve throughout, and goal how many of them end up grow's.
	target, goal int
	// ceiling bounds the tasks that grow may get beyond its goal.
	ceiling int
	// canary keeps shrink, with the rest of the target.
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

// A step is what to do next. One that neither waits, fails nor writes ends the swap.
type step struct {
	wait string // for what
	err  error

	// kill holds tasks of the app killFrom, which is scaled down by them.
	kill     []string
	killFrom string
	// scaleTo is grow's new size, to be set after any kill.
	scaleTo int
	// remove deletes shrink, and abandon cancels its deployment in doing so.
	remove, abandon bool
}

func (s step) writes() bool { return len(s.kill) > 0 || s.scaleTo > 0 || s.remove }

// next chooses the step. It is pure, and needs no memory of earlier steps.
//
// A kill flips the balancers' roles, and only scaling grow flips them back. So a
// kill comes with a scale while grow is short of its goal, and once it is there,
// the last tasks go all at once.
func (p plan) next(v view) step {
	short := v.grow.instances < p.goal
	switch {
	case v.grow.deploying:
		return v.awaitHealth("its deployment in Marathon has not finished")
	case short && (v.flipped || v.shrink.deleted):
		return step{scaleTo: p.larger(v)}
	case v.trouble() != "":
		return v.awaitHealth(v.trouble())
	case v.shrink.deleted:
		return step{}
	case v.shrink.deploying && !p.abandons(v):
		return p.awaitLock(v)
	case p.canary && !short && v.shrink.instances <= p.keep() && v.grow.count(task.isMarked) == 0:
		return step{}
	case v.reloading != "" && !v.overdue:
		return step{wait: "the old workers of the balancer at " + v.reloading}
	case !p.canary && !short && v.shrink.count(v.isSpare) == len(v.shrink.tasks):
		return step{remove: true, abandon: v.shrink.deploying}
	case v.flipped:
		return p.flipBack(v)
	}
	return p.retire(v, short)
}

// retire kills the tasks of shrink that have been replaced.
func (p plan) retire(v view, short bool) step {
	marked := v.shrink.where(task.isMarked)
	marked = marked[:min(len(marked), max(v.shrink.instances-p.keep(), 0))]
	drained := v.drained(marked)
	switch locked := v.shrink.deploying; {
	case short && (len(marked) == 0 || locked):
		return step{scaleTo: p.larger(v)}
	case len(marked) == 0 || locked && len(marked) < len(v.shrink.tasks):
		return p.exceed(v)
	case len(drained) == 0 || locked || !short && len(drained) < len(marked) && !v.overdue:
		return v.awaitDrain(v.shrink, len(marked)-len(drained))
	case v.serving() < min(p.target, v.grow.instances+v.shrink.instances) && !p.rollback && !v.overdue:
		return step{wait: fmt.Sprintf("%s to be up on every balancer", tasks(p.target))}
	case short:
		return step{kill: drained, killFrom: v.shrink.id, scaleTo: p.larger(v)}
	}
	return step{kill: drained, killFrom: v.shrink.id}
}

// flipBack changes the size of grow although it is at its goal, since nothing
// else makes the balancers drain shrink. If they drain a task of grow, that one
// is killed and later replaced. Otherwise grow gets one more.
func (p plan) flipBack(v view) step {
	marked := v.grow.where(task.isMarked)
	switch {
	case v.stuck:
		return step{err: fmt.Errorf("the balancers will never drain %s, since it lacks the label %s; delete it yourself",
			v.shrink.id, labels.DeploymentNewInstances)}
	case len(marked) > 0 && v.shrink.count(task.serves) > 0:
		if drained := v.drained(marked); len(drained) > 0 {
			return step{kill: drained[:1], killFrom: v.grow.id}
		}
		return v.awaitDrain(v.grow, 1)
	case v.shrink.count(func(t task) bool { return t.proven || t.open && t.vouched }) == 0 && !v.overdue:
		return step{wait: "the balancers to take " + v.shrink.id + " out"}
	}
	return p.exceed(v)
}

func (p plan) exceed(v view) step {
	if v.grow.instances >= p.ceiling {
		return step{err: fmt.Errorf("the balancers do not drain %s, though %s has %s; check the label %s of both",
			v.shrink.id, v.grow.id, tasks(v.grow.instances), labels.DeploymentTargetInstances)}
	}
	return step{scaleTo: v.grow.instances + 1}
}

// larger returns grow's next size.
func (p plan) larger(v view) int {
	n := v.grow.instances
	if p.linear > 0 {
		return min(n+p.linear, p.goal)
	}
	if n += max((n+1)/2, 1); n >= v.shrink.instances {
		return p.goal
	}
	return min(n, p.goal)
}

// abandons reports whether shrink's deployment is not worth waiting for. That of a
// colour that never becomes healthy never ends, and a rollback has to get past it.
func (p plan) abandons(v view) bool { return p.rollback && (!v.shrink.dying || v.overdue) }

// trouble says why grow cannot stand in for shrink, and is empty if it can.
func (v view) trouble() string {
	ready := func(t task) bool { return t.serves() || v.flipped && t.marked && t.held }
	if v.grow.count(ready) >= v.grow.instances {
		return ""
	}
	for _, t := range v.grow.tasks {
		if !ready(t) {
			return fmt.Sprintf("task %s: %s", t.id, t.trouble)
		}
	}
	return fmt.Sprintf("it has %d of %s", len(v.grow.tasks), tasks(v.grow.instances))
}

func (v view) serving() int { return v.grow.count(task.serves) + v.shrink.count(task.serves) }

// isQuiet reports whether a task gets no requests, and has none left or has had
// its time. A balancer that does not list a healthy task may be about to.
func (v view) isQuiet(t task) bool {
	return !t.open && (v.overdue || !t.busy && (!t.unlisted || !t.vouched))
}

// isSpare reports whether a task can go with its app. Maintenance that the rules do
// not call for is a balancer lagging behind, and will be lifted.
func (v view) isSpare(t task) bool { return v.isQuiet(t) && (t.marked || !t.held) }

func (v view) drained(marked []task) (ids []string) {
	for _, t := range marked {
		if v.isQuiet(t) {
			ids = append(ids, t.id)
		}
	}
	return ids
}

func (v view) awaitHealth(trouble string) step {
	if v.overdue {
		return step{err: fmt.Errorf("%s %w after --max-wait: %s", v.grow.id, errUnhealthy, trouble)}
	}
	return step{wait: fmt.Sprintf("%s to serve (%s)", v.grow.id, trouble)}
}

func (v view) awaitDrain(c colour, n int) step {
	if v.overdue {
		return step{err: fmt.Errorf("after --max-wait, some balancer still sends requests to %s of %s that it should drain; check that each follows Marathon",
			tasks(n), c.id)}
	}
	return step{wait: fmt.Sprintf("%s of %s to drain", tasks(n), c.id)}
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
