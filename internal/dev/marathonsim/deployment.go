package marathonsim

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A workload is an app or a pod with its tasks.
type workload struct {
	spec                            *spec
	version, scaledAt, configuredAt time.Time
	history                         map[string]*spec // by version
	tasks                           []*task          // oldest first
	launched                        int
	deployment                      *deployment
	deleted                         bool
	// launchErr is why the last launch failed, if it did.
	launchErr error

	corruption map[string]string
	cache      [embedAll + 1][]byte
}

// touch must be called after every change that shows in the workload's JSON.
func (w *workload) touch() { clear(w.cache[:]) }

type deployment struct {
	id      string
	version time.Time
	steps   []step
}

// A step is what a deployment does to one workload.
type step struct {
	verb     string // Start, Scale, Restart or Stop
	workload *workload
	before   *spec // nil if the deployment creates the workload
}

func (s *Sim) find(id string) (*workload, error) {
	if w := s.workloads[absolute(id)]; w != nil {
		return w, nil
	}
	return nil, failure(http.StatusNotFound, "App '%s' does not exist", absolute(id))
}

// list returns the apps or the pods in the order of their ids.
func (s *Sim) list(pods bool) []*workload {
	if s.sorted == nil {
		s.sorted = slices.SortedFunc(maps.Values(s.workloads), func(a, b *workload) int { return strings.Compare(a.spec.id, b.spec.id) })
	}
	return slices.DeleteFunc(slices.Clone(s.sorted), func(w *workload) bool { return w.spec.pod != pods })
}

// unlock fails if a deployment holds the id, or cancels that deployment if forced.
func (s *Sim) unlock(id string, force bool) error {
	for _, d := range s.deployments {
		if !slices.ContainsFunc(d.steps, func(st step) bool { return st.workload.spec.id == id }) {
			continue
		}
		if !force {
			return &apiError{
				status:      http.StatusConflict,
				Message:     "App is locked by one or more deployments. Override with the option '?force=true'. View details at '/v2/deployments/<DEPLOYMENT_ID>'.",
				Deployments: []reference{{d.id}},
			}
		}
		s.end(d, "deployment_failed")
		break
	}
	return nil
}

// put makes sp the definition of its app or pod, as a single write to the API does.
func (s *Sim) put(sp *spec, force bool) (*deployment, error) {
	w := s.workloads[sp.id]
	if w != nil && w.spec.pod != sp.pod {
		return nil, failure(http.StatusConflict, "An app and a pod cannot share the id [%s].", sp.id)
	}
	if w != nil && bytes.Equal(w.spec.config, sp.config) && w.spec.instances == sp.instances {
		return &deployment{id: uuid(), version: w.version}, nil
	}
	if err := s.unlock(sp.id, force); err != nil {
		return nil, err
	}
	version := s.nextVersion()
	st := s.store(sp, version)
	switch {
	case !sp.pod:
		s.publish("api_post_event", func() object {
			return object{"clientIp": "127.0.0.1", "uri": "/v2/apps" + sp.id, "appDefinition": sp.definition()}
		})
	case w == nil:
		s.publishPod("pod_created_event", sp.id)
	default:
		s.publishPod("pod_updated_event", sp.id)
	}
	return s.begin(version, st), nil
}

// store records a new version and says what has to be done about it.
func (s *Sim) store(sp *spec, version time.Time) step {
	w, verb := s.workloads[sp.id], "Restart"
	switch {
	case w == nil:
		w, verb = &workload{history: map[string]*spec{}}, "Start"
		s.workloads[sp.id], s.sorted = w, nil
	case bytes.Equal(w.spec.config, sp.config):
		verb = "Scale"
	}
	st := step{verb: verb, workload: w, before: w.spec}
	w.spec, w.version, w.scaledAt, w.history[stamp(version)] = sp, version, version, sp
	if verb != "Scale" {
		w.configuredAt = version
	}
	return st
}

func (s *Sim) restart(w *workload, force bool) (*deployment, error) {
	if err := s.unlock(w.spec.id, force); err != nil {
		return nil, err
	}
	w.version = s.nextVersion()
	w.configuredAt, w.history[stamp(w.version)] = w.version, w.spec
	return s.begin(w.version, step{verb: "Restart", workload: w, before: w.spec}), nil
}

// remove takes the workload out of the API at once; its tasks die afterwards.
func (s *Sim) remove(w *workload, force bool) (*deployment, error) {
	if err := s.unlock(w.spec.id, force); err != nil {
		return nil, err
	}
	if w.spec.pod {
		s.publishPod("pod_deleted_event", w.spec.id)
	}
	return s.begin(s.nextVersion(), s.drop(w)), nil
}

func (s *Sim) drop(w *workload) step {
	st := step{verb: "Stop", workload: w, before: w.spec}
	delete(s.workloads, w.spec.id)
	s.sorted, w.deleted, w.spec = nil, true, w.spec.scaled(0)
	return st
}

// killAndScale lowers each app's instances by those of the tasks that are not dying yet.
func (s *Sim) killAndScale(tasks []*task, force bool) (*deployment, error) {
	for _, t := range tasks {
		if err := s.unlock(t.spec.id, force); err != nil {
			return nil, err
		}
	}
	victims := map[*workload]int{}
	for _, t := range tasks {
		if t.state != Killing {
			victims[t.workload]++
			s.kill(t)
		}
	}
	if len(victims) == 0 {
		return &deployment{id: uuid(), version: s.version}, nil
	}
	version := s.nextVersion()
	var steps []step
	for w, n := range victims {
		steps = append(steps, s.store(w.spec.scaled(max(0, w.spec.instances-n)), version))
	}
	return s.begin(version, steps...), nil
}

// rollBack cancels a deployment and starts one that undoes it.
func (s *Sim) rollBack(d *deployment) *deployment {
	s.end(d, "deployment_failed")
	version := s.nextVersion()
	var steps []step
	for _, st := range d.steps {
		if st.before == nil {
			steps = append(steps, s.drop(st.workload))
		} else {
			steps = append(steps, s.store(st.before, version))
		}
	}
	return s.begin(version, steps...)
}

func (s *Sim) begin(version time.Time, steps ...step) *deployment {
	d := &deployment{id: uuid(), version: version, steps: steps}
	s.deployments = append(s.deployments, d)
	for _, st := range steps {
		st.workload.deployment = d
	}
	s.publish("group_change_success", func() object { return object{"groupId": "/", "version": stamp(version)} })
	s.publish("deployment_info", d.event)
	for _, st := range steps {
		s.reconcile(st.workload)
	}
	return d
}

func (s *Sim) end(d *deployment, eventType string) {
	s.deployments = slices.DeleteFunc(s.deployments, func(other *deployment) bool { return other == d })
	for _, st := range d.steps {
		w := st.workload
		w.deployment = nil
		w.touch()
		for _, t := range w.tasks {
			t.readiness = checkResult{}
		}
	}
	s.publish(eventType, func() object { return object{"id": d.id, "plan": d.plan()} })
	s.wake()
}

// reconcile moves a workload's tasks towards its definition. It runs after every change.
func (s *Sim) reconcile(w *workload) {
	w.touch()
	defer s.wake()
	current, outdated := w.live()
	for ; len(current) > w.spec.instances; current = current[:len(current)-1] {
		s.kill(current[len(current)-1])
	}
	for w.launchErr = nil; len(current) < w.spec.instances; {
		t, err := s.launch(w)
		if w.launchErr = err; err != nil {
			break
		}
		current = append(current, t)
	}
	up := 0
	for _, t := range current {
		if t.awaitedBy != w.deployment && len(outdated) == 0 || t.isUp() {
			t.awaitedBy = nil
			up++
		}
	}
	// An old task goes only once a new one has taken its place.
	for ; len(outdated) > 0 && up+len(outdated) > w.spec.instances; outdated = outdated[1:] {
		s.kill(outdated[0])
	}
	if w.deleted && len(w.tasks) == 0 && s.workloads[w.spec.id] == nil {
		s.publish("app_terminated_event", func() object { return object{"appId": w.spec.id} })
	}
	if d := w.deployment; d != nil && d.done() {
		s.publish("deployment_step_success", d.event)
		s.end(d, "deployment_success")
	}
}

// live returns the tasks that are not dying: those of this config and those of earlier ones.
func (w *workload) live() (current, outdated []*task) {
	for _, t := range w.tasks {
		switch {
		case t.state == Killing:
		case t.version.Before(w.configuredAt):
			outdated = append(outdated, t)
		default:
			current = append(current, t)
		}
	}
	return current, outdated
}

func (d *deployment) done() bool {
	for _, st := range d.steps {
		w := st.workload
		current, _ := w.live()
		if len(current) != w.spec.instances || len(w.tasks) != len(current) ||
			slices.ContainsFunc(current, func(t *task) bool { return t.awaitedBy == d }) {
			return false
		}
	}
	return true
}

func (d *deployment) actions() []object {
	var actions []object
	for _, st := range d.steps {
		if sp := st.workload.spec; sp.pod {
			actions = append(actions, object{"action": st.verb + "Pod", "pod": sp.id})
		} else {
			actions = append(actions, object{"action": st.verb + "Application", "app": sp.id})
		}
	}
	return actions
}

func (d *deployment) plan() object {
	return object{"id": d.id, "version": stamp(d.version), "steps": []object{{"actions": d.actions()}}}
}

func (d *deployment) event() object {
	return object{"plan": d.plan(), "currentStep": object{"actions": d.actions()}}
}

func (d *deployment) status() object {
	affected, actions := map[bool][]string{false: {}, true: {}}, d.actions()
	for i, st := range d.steps {
		sp := st.workload.spec
		affected[sp.pod] = append(affected[sp.pod], sp.id)
		actions[i]["readinessCheckResults"] = st.workload.readinessResults()
	}
	status := d.plan()
	status.fill(object{"affectedApps": affected[false], "affectedPods": affected[true], "currentActions": actions, "currentStep": 1, "totalSteps": 1})
	return status
}
