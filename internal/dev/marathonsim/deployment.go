package marathonsim

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"
)

// A deployment is a plan that is being carried out.
type deployment struct {
	id      string
	version time.Time
	steps   []step
	current int // index into steps
}

// A step is the actions that run side by side.
type step []action

// An action is what a deployment does to one workload.
type action struct {
	verb     string // Start, Scale, Restart or Stop
	workload *workload
	before   *spec // nil if the deployment creates the workload
}

func (d *deployment) actions() []action { return slices.Concat(d.steps...) }

// unlock fails if a deployment holds the id, or cancels that deployment if forced.
func (s *Sim) unlock(id string, force bool) error {
	for _, d := range s.deployments {
		if !slices.ContainsFunc(d.actions(), func(a action) bool { return a.workload.spec.id == id }) {
			continue
		}
		if !force {
			return &apiError{
				status:      http.StatusConflict,
				Message:     "App is locked by one or more deployments. Override with the option '?force=true'. View details at '/v2/deployments/<DEPLOYMENT_ID>'.",
				Deployments: []reference{{d.id}},
			}
		}
		s.cancel(d)
		break
	}
	return nil
}

// begin starts a plan. Without any action, it returns one that is over already.
func (s *Sim) begin(version time.Time, steps ...step) *deployment {
	d := &deployment{id: uuid(), version: version, steps: slices.DeleteFunc(steps, func(st step) bool { return len(st) == 0 })}
	if len(d.steps) == 0 {
		return d
	}
	s.deployments = append(s.deployments, d)
	for i, st := range d.steps {
		for _, a := range st {
			a.workload.deployment, a.workload.step = d, i
			a.workload.touch()
		}
	}
	s.publish("group_change_success", func() object { return object{"groupId": "/", "version": stamp(version)} })
	s.beginStep(d)
	return d
}

func (s *Sim) beginStep(d *deployment) {
	s.publishStep("deployment_info", d)
	for _, a := range d.steps[d.current] {
		s.reconcile(a.workload)
	}
}

func (d *deployment) stepIsDone() bool {
	for _, a := range d.steps[d.current] {
		w := a.workload
		current, _ := w.live()
		if len(current) != w.spec.instances || len(w.tasks) != len(current) ||
			slices.ContainsFunc(current, func(t *task) bool { return t.awaitedBy == d }) {
			return false
		}
	}
	return true
}

func (s *Sim) endStep(d *deployment) {
	s.publishStep("deployment_step_success", d)
	if d.current == len(d.steps)-1 {
		s.end(d, "deployment_success")
		return
	}
	d.forgetReadiness()
	d.current++
	s.beginStep(d)
}

// forgetReadiness drops the results of the current step, which do not outlive it.
func (d *deployment) forgetReadiness() {
	for _, a := range d.steps[d.current] {
		a.workload.touch()
		for _, t := range a.workload.tasks {
			t.readiness = checkResult{}
		}
	}
}

func (s *Sim) end(d *deployment, eventType string) {
	s.deployments = slices.DeleteFunc(s.deployments, func(other *deployment) bool { return other == d })
	d.forgetReadiness()
	for _, a := range d.actions() {
		a.workload.deployment = nil
		a.workload.touch()
	}
	s.publish(eventType, func() object { return object{"id": d.id, "plan": s.planInEvent(d)} })
	s.wake()
}

// cancel ends a deployment, and leaves the steps that have not begun to the scheduler.
func (s *Sim) cancel(d *deployment) {
	s.end(d, "deployment_failed")
	for _, a := range slices.Concat(d.steps[d.current+1:]...) {
		s.reconcile(a.workload)
	}
}

func (s *Sim) publishStep(eventType string, d *deployment) {
	s.publish(eventType, func() object {
		return object{"plan": s.planInEvent(d), "currentStep": object{"actions": d.steps[d.current].describe()}}
	})
}

func (s *Sim) planInEvent(d *deployment) object {
	plan := d.plan()
	if !s.opts.OldHabits {
		return plan
	}
	before := map[*workload]*spec{}
	for _, a := range d.actions() {
		before[a.workload] = a.before
	}
	original, target := []json.RawMessage{}, []json.RawMessage{}
	for _, w := range s.list(false) {
		target = append(target, w.spec.config)
		if old, changed := before[w]; !changed {
			original = append(original, w.spec.config)
		} else if old != nil {
			original = append(original, old.config)
		}
	}
	plan["original"], plan["target"] = object{"id": "/", "apps": original}, object{"id": "/", "apps": target}
	return plan
}

func (st step) describe() []object {
	var actions []object
	for _, a := range st {
		if sp := a.workload.spec; sp.pod {
			actions = append(actions, object{"action": a.verb + "Pod", "pod": sp.id})
		} else {
			actions = append(actions, object{"action": a.verb + "Application", "app": sp.id})
		}
	}
	return actions
}

func (d *deployment) plan() object {
	var steps []object
	for _, st := range d.steps {
		steps = append(steps, object{"actions": st.describe()})
	}
	return object{"id": d.id, "version": stamp(d.version), "steps": steps}
}

func (d *deployment) status() object {
	affected := map[bool][]string{false: {}, true: {}}
	for _, a := range d.actions() {
		sp := a.workload.spec
		affected[sp.pod] = append(affected[sp.pod], sp.id)
	}
	current := d.steps[d.current].describe()
	for i, a := range d.steps[d.current] {
		current[i]["readinessCheckResults"] = a.workload.readinessResults()
	}
	status := d.plan()
	status.fill(object{
		"affectedApps": affected[false], "affectedPods": affected[true],
		"currentActions": current, "currentStep": d.current + 1, "totalSteps": len(d.steps),
	})
	return status
}
