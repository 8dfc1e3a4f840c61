package marathonsim

import (
	"fmt"
	"time"
)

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
		if s.tasks[id] == t { // finish has done it for a task that ended
			s.reconcile(t.workload)
		}
		return t.workload.launchErr
	})
}

// Kill kills a task gracefully, and Marathon starts another. It is announced as
// TASK_KILLING, accepts requests for the kill grace, finishes them, and is gone.
// An app's next task starts at once, and a pod's instance starts again when it has ended.
func (s *Sim) Kill(taskID string) error {
	return s.withTask(taskID, func(t *task) error {
		s.replace(t)
		return nil
	})
}

// KillAndScale is like [Sim.Kill], but lowers the app's instances in place of starting another.
func (s *Sim) KillAndScale(taskID string) error {
	return s.withTask(taskID, func(t *task) error {
		_, err := s.killAndScale([]sighting{{t, t.state}}, true)
		return err
	})
}

// StartTask makes a task that is staging run now. It goes with [Behaviour.ManualStart].
func (s *Sim) StartTask(taskID string) error {
	return s.withTask(taskID, func(t *task) error {
		if t.state != Staging {
			return fmt.Errorf("task %s is not staging", taskID)
		}
		t.cancelTimer()
		s.run(t)
		s.reconcile(t.workload)
		return nil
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
// A pod's instance keeps its id, except under [Options.OldHabits].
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

// SetHealth sets the results of all of a task's health checks in Marathon. The task's
// own answers do not change.
func (s *Sim) SetHealth(taskID string, alive bool) error {
	return s.withTask(taskID, func(t *task) error {
		if len(t.health) == 0 {
			return fmt.Errorf("%s has no health check", t.spec.id)
		}
		s.setHealth(t, alive)
		return nil
	})
}

// SetCheck is like [Sim.SetHealth] for one check, by its index in the task's own version.
func (s *Sim) SetCheck(taskID string, index int, alive bool) error {
	return s.withTask(taskID, func(t *task) error {
		if index < 0 || index >= len(t.health) {
			return fmt.Errorf("task %s has %d health checks, so none with index %d", taskID, len(t.health), index)
		}
		s.setResults(t, t.health[index:index+1], alive)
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
		if t.spec.readiness == "" || t.workload.activeDeployment() == nil {
			return fmt.Errorf("task %s is not probed: that takes a readiness check, and its app in the current step of a deployment", taskID)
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
