package marathonsim

import (
	"cmp"
	"hash/crc32"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// A workload is an app or a pod with its tasks.
type workload struct {
	revision
	history []revision // newest first
	deleted bool

	tasks    []*task // oldest first
	launched int
	// room is how many tasks of the newest config the cluster can run.
	room int
	// ended is the last task to have ended, if it is to be listed.
	ended *task
	// predecessor is the task whose instance the next launch continues, or nil.
	predecessor *task
	// launchErr is why the last launch failed, if it did.
	launchErr error

	// deployment locks it for the whole plan, but acts on it in only one step.
	deployment *deployment
	step       int

	corruption map[string]string
	cache      [embedAll + 1][]byte
}

// touch must be called after every change that shows in the workload's JSON.
func (w *workload) touch() { clear(w.cache[:]) }

// activeDeployment returns the deployment whose current step acts on the workload, or nil.
func (w *workload) activeDeployment() *deployment {
	if d := w.deployment; d != nil && d.current == w.step {
		return d
	}
	return nil
}

func (s *Sim) find(id string) (*workload, error) {
	if w := s.workloads[absolute(id)]; w != nil {
		return w, nil
	}
	return nil, failure(http.StatusNotFound, "App '%s' does not exist", absolute(id))
}

// list returns the apps or the pods. Marathon keeps them in a hash map, so their order
// is stable and means nothing.
func (s *Sim) list(pods bool) []*workload {
	if s.sorted == nil {
		hash := func(w *workload) uint32 { return crc32.ChecksumIEEE([]byte(w.spec.id)) }
		s.sorted = slices.SortedFunc(maps.Values(s.workloads), func(a, b *workload) int {
			return cmp.Or(cmp.Compare(hash(a), hash(b)), strings.Compare(a.spec.id, b.spec.id))
		})
	}
	return slices.DeleteFunc(slices.Clone(s.sorted), func(w *workload) bool { return w.spec.pod != pods })
}

// reconcile moves a workload's tasks towards its definition. It runs after every change.
func (s *Sim) reconcile(w *workload) {
	w.touch()
	defer s.wake()
	if w.deployment != nil && w.deployment.current < w.step {
		return
	}
	s.resize(w)
	s.retire(w)
	if w.deleted && len(w.tasks) == 0 && (s.workloads[w.spec.id] == nil || s.opts.OldHabits) {
		s.publish("app_terminated_event", func() object { return object{"appId": w.spec.id} })
	}
	if d := w.activeDeployment(); d != nil && d.stepIsDone() {
		s.endStep(d)
	}
}

// resize kills or launches tasks of the newest config until there are as many as it asks for.
func (s *Sim) resize(w *workload) {
	current, _ := w.live()
	for _, t := range slices.Backward(current[min(len(current), w.spec.instances):]) {
		s.kill(t)
	}
	missing := min(w.spec.instances, w.room) - len(current)
	for _, t := range w.tasks {
		if t.relaunch {
			missing--
		}
	}
	for w.launchErr = nil; missing > 0 && w.launchErr == nil; missing-- {
		w.launchErr = s.launch(w)
	}
}

// retire kills a task of an earlier config for each new one that has taken its place.
func (s *Sim) retire(w *workload) {
	current, outdated := w.live()
	up := 0
	for _, t := range current {
		if t.awaitedBy != w.deployment && len(outdated) == 0 || t.isUp() {
			t.awaitedBy = nil
			up++
		}
	}
	for ; len(outdated) > 0 && up+len(outdated) > w.spec.instances; outdated = outdated[1:] {
		s.kill(outdated[0])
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
