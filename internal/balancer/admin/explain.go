package admin

import (
	"net/http"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
)

// explain answers `explain -l`. It reads only what the tracker holds, and so needs no Marathon.
func (o Options) explain(w http.ResponseWriter, r *http.Request) {
	target, err := inspect.ParseTarget(r.URL.Query().Get("target"))
	if err != nil {
		http.Error(w, "the parameter target: "+err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set(inspect.ExplanationHeader, "1")
	plain(func(*http.Request) (string, error) {
		var text strings.Builder
		err := o.running(o.Tracker.Snapshot()).Explain(target).WriteText(&text)
		return text.String(), err
	}).ServeHTTP(w, r)
}

func (o Options) running(s status.Snapshot) *inspect.Running {
	tasks := map[string][]inspect.Task{}
	for _, service := range s.Services() {
		if service.InConfig {
			tasks[service.Backend] = make([]inspect.Task, len(service.Tasks))
			for i, task := range service.Tasks {
				tasks[service.Backend][i] = task.Task
			}
		}
	}
	return &inspect.Running{
		Document: s.Document, Build: s.Running, Wanted: s.Build, Waiting: s.Waiting,
		Tasks: tasks, Servers: s.Servers, Certs: s.Certs, Problems: s.Problems, Redact: o.Redact,
	}
}
