package marathonsim

import (
	"net/http"
	"slices"
)

// steerPath is where a person steers tasks, as a test does through [Sim]. Marathon has no such route.
const steerPath = "/sim/tasks/"

// A mishap is something that can be made to happen to a task.
type mishap struct {
	name, doc string
	apply     func(s *Sim, taskID string) error
}

var mishaps = []mishap{
	{"sick", "fail its health checks, in Marathon and on its own ports", func(s *Sim, id string) error { return s.setSick(id, true) }},
	{"well", "pass them again", func(s *Sim, id string) error { return s.setSick(id, false) }},
	{"ready", "pass its readiness check", func(s *Sim, id string) error { return s.SetReady(id, true) }},
	{"crash", "cut its connections, and start another", (*Sim).Crash},
	{"unplug", "close its ports, without Marathon noticing", (*Sim).Unplug},
	{"unreachable", "read as TASK_UNREACHABLE, and keep serving", func(s *Sim, id string) error { return s.SetReachable(id, false) }},
	{"reachable", "read as running again", func(s *Sim, id string) error { return s.SetReachable(id, true) }},
}

func (s *Sim) setSick(taskID string, sick bool) error {
	if err := s.SetHealth(taskID, !sick); err != nil {
		return err
	}
	return s.FailHealthPath(taskID, sick)
}

func (s *Sim) steer(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("mishap")
	err := failure(http.StatusNotFound, "a task cannot be made %q; see marathon-sim --help", name)
	if i := slices.IndexFunc(mishaps, func(m mishap) bool { return m.name == name }); i >= 0 {
		err = mishaps[i].apply(s, r.PathValue("id"))
	}
	if err != nil {
		s.write(w, r, errorReply(err))
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
