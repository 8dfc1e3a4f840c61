package marathonsim

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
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
		def, err := decode(definition.JSON())
		if err != nil {
			return err
		}
		sp, err := s.parse(def)
		if err != nil {
			return fmt.Errorf("define %s: %w", def.text("id"), err)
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
	State     State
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
	for _, w := range append(s.list(false), s.list(true)...) {
		ids = append(ids, w.spec.id)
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
			ID: t.id, AppID: t.spec.id, State: t.state, Host: t.host, IP: t.ip.String(),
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

// withTask runs f on a task and lets the scheduler react.
func (s *Sim) withTask(id string, f func(*task) error) error {
	return s.locked(func() error {
		t := s.tasks[id]
		if t == nil {
			return fmt.Errorf("task %s does not exist", id)
		}
		if err := f(t); err != nil {
			return err
		}
		if s.tasks[id] != nil { // finish has done it for a task that ended
			s.reconcile(t.workload)
		}
		return t.workload.launchErr
	})
}

// Kill kills a task gracefully, and Marathon starts another. It is announced as
// TASK_KILLING, accepts requests for the kill grace, finishes them, and is gone.
func (s *Sim) Kill(taskID string) error {
	return s.withTask(taskID, func(t *task) error {
		s.kill(t)
		return nil
	})
}

// KillAndScale is like [Sim.Kill], but lowers the app's instances in place of starting another.
func (s *Sim) KillAndScale(taskID string) error {
	return s.withTask(taskID, func(t *task) error {
		_, err := s.killAndScale([]*task{t}, true)
		return err
	})
}

// EndGrace makes a task that is being killed stop accepting now. With a long
// [Options.KillGrace], it lets a test decide when a task goes.
func (s *Sim) EndGrace(taskID string) error {
	return s.withTask(taskID, func(t *task) error {
		if t.state != Killing {
			return fmt.Errorf("task %s is not being killed", taskID)
		}
		s.drain(t)
		return nil
	})
}

// Crash cuts a task's connections, announces TASK_FAILED and starts another task.
func (s *Sim) Crash(taskID string) error {
	return s.withTask(taskID, func(t *task) error {
		s.finish(t, failed)
		return nil
	})
}

// Unplug closes a task's ports for good, and Marathon does not notice.
func (s *Sim) Unplug(taskID string) error {
	return s.withTask(taskID, func(t *task) error {
		t.unplug()
		return nil
	})
}

// SetReachable moves a task between TASK_RUNNING and TASK_UNREACHABLE. It keeps serving.
func (s *Sim) SetReachable(taskID string, reachable bool) error {
	return s.withTask(taskID, func(t *task) error {
		switch {
		case t.state == Running && !reachable:
			s.setState(t, Unreachable)
		case t.state == Unreachable && reachable:
			s.setState(t, Running)
		case t.state == Staging || t.state == Killing:
			return fmt.Errorf("task %s is %s", taskID, t.state)
		}
		return nil
	})
}

// SetHealth sets a task's health check result in Marathon. The task's own
// answers do not change.
func (s *Sim) SetHealth(taskID string, alive bool) error {
	return s.withTask(taskID, func(t *task) error {
		if t.spec.checks == 0 {
			return fmt.Errorf("%s has no health check", t.spec.id)
		}
		s.setHealth(t, alive)
		return nil
	})
}

// FailHealthPath makes a task's health path fail or work. Its health check
// result in Marathon does not change.
func (s *Sim) FailHealthPath(taskID string, fail bool) error {
	return s.withTask(taskID, func(t *task) error {
		t.healthPathFails.Store(fail)
		return nil
	})
}

// SetReady records the result of a readiness probe. No event tells of it.
func (s *Sim) SetReady(taskID string, ready bool) error {
	return s.withTask(taskID, func(t *task) error {
		if t.spec.readiness == "" || t.workload.deployment == nil {
			return fmt.Errorf("task %s is not probed: that takes a readiness check and a deployment", taskID)
		}
		t.readiness = checkResult{known: true, reported: true, passed: ready}
		return nil
	})
}

// Backdate moves a task's start into the past, without an event.
func (s *Sim) Backdate(taskID string, by time.Duration) error {
	return s.withTask(taskID, func(t *task) error {
		t.stagedAt = t.stagedAt.Add(-by)
		if !t.startedAt.IsZero() {
			t.startedAt = t.startedAt.Add(-by)
		}
		return nil
	})
}
