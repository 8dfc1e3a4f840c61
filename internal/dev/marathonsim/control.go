package marathonsim

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Deploy creates or replaces apps and pods, as a forced PUT of each would. On
// return the new tasks are listening, and those that they replace may still be dying.
func (s *Sim) Deploy(definitions ...Definition) error {
	return s.locked(func() error {
		return s.each(definitions, func(sp *spec) error {
			_, err := s.put(sp, true)
			return err
		})
	})
}

// DeployGroup creates or replaces apps in one forced plan, as a PUT to /v2/groups would,
// but removes none. An app's step comes after those of its [App.Dependencies]. All the
// definitions change at once, and every app lists the deployment until its last step ends.
func (s *Sim) DeployGroup(definitions ...Definition) error {
	return s.locked(func() error {
		var specs []*spec
		for _, definition := range definitions {
			sp, err := s.read(definition)
			if err != nil {
				return err
			}
			specs = append(specs, sp)
		}
		d, err := s.putGroup(specs, nil, true)
		if err != nil {
			return err
		}
		for _, a := range d.actions() {
			err = errors.Join(err, a.workload.launchErr)
		}
		return err
	})
}

// Stall leaves the cluster room for only that many tasks of the newest config of an app or
// pod, until resume is called. A deployment then stays half done, with old tasks in the other places.
func (s *Sim) Stall(id string, newTasks int) (resume func() error, err error) {
	setRoom := func(room int) error {
		return s.withWorkload(id, func(w *workload) error {
			w.room = room
			s.reconcile(w)
			return nil
		})
	}
	return func() error { return setRoom(maxInstances) }, setRoom(newTasks)
}

// Load fills the cluster with new apps and pods as though they had always been
// there: with no events and no deployments. For thousands, see [Listeners].
func (s *Sim) Load(definitions ...Definition) error {
	return s.locked(func() error {
		s.muted++
		defer func() { s.muted-- }()
		version := s.nextVersion()
		return s.each(definitions, func(sp *spec) error {
			if s.workloads[sp.id] != nil {
				return fmt.Errorf("load %s: it exists already", sp.id)
			}
			s.reconcile(s.store(sp, version).workload)
			return nil
		})
	})
}

func (s *Sim) each(definitions []Definition, apply func(*spec) error) error {
	for _, definition := range definitions {
		sp, err := s.read(definition)
		if err != nil {
			return err
		}
		if err := apply(sp); err != nil {
			return err
		}
		if err := s.workloads[sp.id].launchErr; err != nil {
			return err
		}
	}
	return nil
}

func (s *Sim) read(definition Definition) (*spec, error) {
	def, err := decode(definition.JSON())
	if err != nil {
		return nil, err
	}
	sp, err := s.parse(def)
	if err != nil {
		return nil, fmt.Errorf("define %s: %w", def.text("id"), err)
	}
	return sp, nil
}

// withWorkload runs f on an app or pod, and reports a launch that failed in it.
func (s *Sim) withWorkload(id string, f func(*workload) error) error {
	return s.locked(func() error {
		w, err := s.find(id)
		if err != nil {
			return err
		}
		if err := f(w); err != nil {
			return err
		}
		return w.launchErr
	})
}

// Scale sets the number of instances of an app or pod. The youngest tasks go first.
func (s *Sim) Scale(id string, instances int) error {
	if err := checkInstances(instances); err != nil {
		return err
	}
	return s.withWorkload(id, func(w *workload) error {
		_, err := s.put(w.spec.scaled(instances), true)
		return err
	})
}

// Restart replaces every task of an app or pod, new ones first.
func (s *Sim) Restart(id string) error {
	return s.withWorkload(id, func(w *workload) error {
		_, err := s.restart(w, true)
		return err
	})
}

// Delete removes an app or pod and kills its tasks.
func (s *Sim) Delete(id string) error {
	return s.withWorkload(id, func(w *workload) error {
		_, err := s.remove(w, true)
		return err
	})
}

// Corrupt serves the JSON value in place of one top-level field of an app, whatever
// its type, and sends no event. An empty value brings the real one back.
func (s *Sim) Corrupt(id, field, value string) error {
	if value != "" && !json.Valid([]byte(value)) {
		return fmt.Errorf("corrupt %s: %q is not JSON; to break a whole answer, use Break", id, value)
	}
	return s.withWorkload(id, func(w *workload) error {
		if w.corruption == nil {
			w.corruption = map[string]string{}
		}
		if w.corruption[field] = value; value == "" {
			delete(w.corruption, field)
		}
		w.touch()
		return nil
	})
}

// An Info is a snapshot of an app or pod.
type Info struct {
	ID           string
	Instances    int
	Labels       map[string]string
	ServicePorts []int
	Deploying    bool
	Tasks        []Task
}

// A Task is a snapshot of an app's task or a pod's instance.
type Task struct {
	ID, AppID string
	// State is the true one, whatever [Options.NoTaskKilling] hides.
	State State
	// Version is the version of the definition that launched it.
	Version string
	// Host is the agent, and IP the task's own address.
	Host, IP string
	// Addrs holds the address and port at which each of the app's ports is dialled.
	Addrs []string
	// Healthy is set if Marathon reports its checks as passed, or it has none.
	Healthy bool
	// Requests counts the requests that have reached it, health checks included.
	Requests int
}

// IDs returns the ids of all apps and then of all pods, each sorted.
func (s *Sim) IDs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ids []string
	for _, pods := range []bool{false, true} {
		first := len(ids)
		for _, w := range s.list(pods) {
			ids = append(ids, w.spec.id)
		}
		slices.Sort(ids[first:])
	}
	return ids
}

// Info describes an app or pod, and reports whether it exists.
func (s *Sim) Info(id string) (Info, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, err := s.find(id)
	if err != nil {
		return Info{}, false
	}
	var def struct{ Labels map[string]string }
	_ = json.Unmarshal(w.spec.config, &def) // parse checked the type
	info := Info{ID: w.spec.id, Instances: w.spec.instances, Labels: def.Labels, Deploying: w.deployment != nil}
	for _, p := range w.spec.ports {
		info.ServicePorts = append(info.ServicePorts, p.service)
	}
	for _, t := range w.tasks {
		info.Tasks = append(info.Tasks, Task{
			ID: t.id, AppID: t.spec.id, State: t.state, Version: stamp(t.version), Host: t.host, IP: t.ip.String(),
			Addrs: slices.Clone(t.addrs), Healthy: t.passesChecks(), Requests: int(t.requests.Load()),
		})
	}
	return info, true
}

// Tasks returns the tasks of an app or pod that are not being killed, oldest first.
// [Sim.Info] has them all.
func (s *Sim) Tasks(id string) []Task {
	info, _ := s.Info(id)
	return slices.DeleteFunc(info.Tasks, func(t Task) bool { return t.State == Killing })
}

// HasTask reports whether a task has yet to end, even if its app is deleted.
func (s *Sim) HasTask(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tasks[id] != nil
}
