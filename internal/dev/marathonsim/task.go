package marathonsim

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// A State is a task's state in Mesos.
type State string

// The states that a listed task can have.
const (
	Staging     State = "TASK_STAGING"
	Running     State = "TASK_RUNNING"
	Killing     State = "TASK_KILLING"
	Unreachable State = "TASK_UNREACHABLE"

	killed State = "TASK_KILLED"
	failed State = "TASK_FAILED"
)

// A task is a task of an app or an instance of a pod.
type task struct {
	id, instanceID string
	workload       *workload
	spec           *spec // the definition that launched it
	state          State
	shown          State // the state that Marathon reports
	incarnation    int   // counts the launches of its instance, from 1
	// relaunch is set on a dying task whose successor will have its instance id.
	relaunch bool
	timer    *time.Timer // ends staging or the kill grace

	version, stagedAt, startedAt time.Time

	host      string
	ip        netip.Addr
	hostPorts []int    // one for each of spec.ports, 0 where there is none
	addrs     []string // where each of spec.ports is dialled
	servers   []*server
	slot      int // which shared servers it uses

	health    []checkResult // one for each of spec.checks
	readiness checkResult
	// awaitedBy is the deployment that launched the task, until the task is up.
	awaitedBy *deployment

	*process
}

// A process is the part of a task that its servers use without the lock.
type process struct {
	program         *program
	healthPathFails atomic.Bool
	requests        atomic.Int64
}

// A checkResult is the result of a health or readiness check. An election hides
// it, but does not erase it.
type checkResult struct {
	known, reported, passed bool
	at                      time.Time
}

func (t *task) passesChecks() bool {
	return !slices.ContainsFunc(t.health, func(r checkResult) bool { return !r.reported || !r.passed })
}

func (t *task) failsACheck() bool {
	return slices.ContainsFunc(t.health, func(r checkResult) bool { return r.reported && !r.passed })
}

// isGoing reports whether the task is dying or has ended.
func (t *task) isGoing() bool { return t.state == Killing || t.state == killed || t.state == failed }

// isUp reports whether a deployment may count on the task.
func (t *task) isUp() bool {
	ready := t.spec.readiness == "" || !t.spec.manualReady || t.awaitedBy == nil || t.readiness.reported && t.readiness.passed
	return t.state == Running && t.passesChecks() && ready
}

func (t *task) cancelTimer() {
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}

// after runs f under the lock, unless the task's timer is cancelled or replaced first.
func (s *Sim) after(t *task, d time.Duration, f func()) {
	t.cancelTimer()
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if t.timer == timer {
			f()
		}
	})
	t.timer = timer
}

func (s *Sim) launch(w *workload) error {
	sp := w.spec
	t := &task{
		workload: w, spec: sp, version: w.version, stagedAt: time.Now().Add(-sp.behaviour.Age), awaitedBy: w.activeDeployment(),
		health: make([]checkResult, len(sp.checks)), process: &process{program: s.programs[sp.program]},
	}
	s.identify(t)
	t.healthPathFails.Store(sp.behaviour.Health == NeverHealthy)
	if err := s.plug(t); err != nil {
		t.unplug()
		return fmt.Errorf("launch a task of %s: %w", sp.id, err)
	}
	w.launched++
	w.tasks, s.tasks[t.id] = append(w.tasks, t), t
	s.setState(t, Staging)
	switch {
	case sp.behaviour.ManualStart:
	case s.opts.StartDelay == 0:
		s.run(t)
	default:
		s.after(t, s.opts.StartDelay, func() {
			s.run(t)
			s.reconcile(w)
		})
	}
	return nil
}

func (s *Sim) keepsInstanceIDs() bool { return !s.opts.OldHabits && !s.opts.Legacy }

// identify gives a new task its ids.
func (s *Sim) identify(t *task) {
	w := t.workload
	name, id := strings.ReplaceAll(t.spec.id[1:], "/", "_"), uuid()
	t.instanceID, t.incarnation = name+".instance-"+id, 1
	if before := w.predecessor; before != nil {
		t.instanceID, t.incarnation, w.predecessor = before.instanceID, before.incarnation+1, nil
	}
	switch {
	case t.spec.pod:
		t.id = t.instanceID
	case s.opts.Legacy:
		t.id, t.instanceID = name+"."+id, name+".marathon-"+id
	default:
		t.id = fmt.Sprint(t.instanceID, "._app.", t.incarnation)
	}
}

// containerID returns the id of the Mesos task behind one container of a pod.
func (t *task) containerID(c containerSpec) string {
	return fmt.Sprint(t.id, ".", c.name, ".", t.incarnation)
}

func (s *Sim) run(t *task) {
	t.startedAt = time.Now().Add(-t.spec.behaviour.Age)
	s.setState(t, Running)
	if health := t.spec.behaviour.Health; health != ManualHealth {
		s.setHealth(t, health != NeverHealthy)
	}
	if t.spec.readiness != "" && t.workload.activeDeployment() != nil && !t.spec.manualReady {
		t.readiness = checkResult{known: true, reported: true, passed: true}
	}
}

// replace kills a task that is to have a successor. A pod's has the same id from
// Marathon 1.8 on, so it cannot start before this one has ended.
func (s *Sim) replace(t *task) {
	if t.state != Killing {
		t.relaunch = t.spec.pod && s.keepsInstanceIDs()
	}
	s.kill(t)
}

// kill announces the task's end and leaves it serving for the grace period.
func (s *Sim) kill(t *task) {
	if t.isGoing() {
		return
	}
	s.setState(t, Killing)
	grace := s.opts.KillGrace
	if t.spec.killGrace != nil {
		grace = *t.spec.killGrace
	}
	s.after(t, grace, func() { s.drain(t) })
}

// drain stops accepting, and ends the task once its requests have finished.
func (s *Sim) drain(t *task) {
	t.cancelTimer()
	s.running.Go(func() {
		for _, srv := range t.servers {
			srv.drain()
		}
		_ = s.locked(func() error {
			s.finish(t, killed)
			return nil
		})
	})
}

func (s *Sim) finish(t *task, state State) {
	if s.tasks[t.id] != t {
		return // it crashed while it was draining
	}
	t.cancelTimer()
	t.unplug()
	s.freeHostPorts(t)
	delete(s.tasks, t.id)
	w := t.workload
	w.tasks = slices.DeleteFunc(w.tasks, func(other *task) bool { return other == t })
	if s.opts.ListEndedTasks {
		w.ended = t
	}
	if t.relaunch || t.state != Killing && s.keepsInstanceIDs() {
		w.predecessor = t
	}
	s.setState(t, state)
	s.reconcile(w)
	w.predecessor = nil
}

func (s *Sim) setState(t *task, state State) {
	if t.state = state; state == Killing && s.opts.NoTaskKilling {
		return
	}
	t.shown = state
	t.workload.touch()
	ids := []string{t.id}
	if t.spec.pod {
		ids = nil
		for _, c := range t.spec.containers {
			ids = append(ids, t.containerID(c))
		}
	}
	for _, id := range ids {
		s.publish("status_update_event", func() object {
			return object{
				"slaveId": t.agentID(), "taskId": id, "taskStatus": state, "message": "", "appId": t.spec.id,
				"host": t.host, "ipAddresses": t.ipAddresses(), "ports": t.allocatedPorts(), "version": stamp(t.version),
			}
		})
	}
	s.publish("instance_changed_event", func() object {
		name := strings.TrimPrefix(string(state), "TASK_")
		return object{
			"instanceId": t.instanceID, "condition": name[:1] + strings.ToLower(name[1:]), "runSpecId": t.spec.id,
			"agentId": t.agentID(), "host": t.host, "runSpecVersion": stamp(t.version),
		}
	})
}

// setHealth sets the results of all the task's checks.
func (s *Sim) setHealth(t *task, alive bool) {
	s.setResults(t, t.health, alive)
}

// setResults sets results, which is a part of t.health.
func (s *Sim) setResults(t *task, results []checkResult, alive bool) {
	news := false
	for i, r := range results {
		news = news || !r.reported || r.passed != alive
		results[i] = checkResult{known: true, reported: true, passed: alive, at: time.Now()}
	}
	if !news {
		return
	}
	if !t.spec.pod {
		s.publish("health_status_changed_event", func() object {
			return object{"appId": t.spec.id, "instanceId": t.instanceID, "version": stamp(t.version), "alive": alive}
		})
	}
	s.publish("instance_health_changed_event", func() object {
		return object{"instanceId": t.instanceID, "runSpecId": t.spec.id, "runSpecVersion": stamp(t.version), "healthy": t.passesChecks()}
	})
}
