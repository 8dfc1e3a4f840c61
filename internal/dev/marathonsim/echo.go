package marathonsim

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"time"
)

// HealthPath is where every task answers health checks, besides the paths that its
// app's checks name. [Sim.FailHealthPath] makes them all answer 503.
const HealthPath = "/health"

// An Echo is a task's JSON answer to any request. The query can change the answer:
//
//	sleep=200ms   answer after that time
//	hold=…        answer when a [Gate] is released; see [Sim.HoldRequests]
//	redirect=URL  answer 302 with that Location
type Echo struct {
	AppID     string      `json:"appId"`
	TaskID    string      `json:"taskId"`
	PortIndex int         `json:"portIndex"`
	Method    string      `json:"method"`
	URI       string      `json:"uri"`
	Host      string      `json:"host"`
	Header    http.Header `json:"header"`
}

func (s *Sim) echo(t *task, index int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		t.requests.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		if t.healthPathFails.Load() && (r.URL.Path == HealthPath || slices.Contains(t.spec.healthPaths, r.URL.Path)) {
			http.Error(w, "unhealthy", http.StatusServiceUnavailable)
			return
		}
		if r.URL.RawQuery != "" && !s.delay(w, r) {
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if location := r.URL.Query().Get("redirect"); location != "" {
			w.Header().Set("Location", location)
			w.WriteHeader(http.StatusFound)
		}
		echo := Echo{AppID: t.spec.id, TaskID: t.id, PortIndex: index, Method: r.Method, URI: r.RequestURI, Host: r.Host, Header: r.Header}
		_, _ = w.Write(append(encode(echo), '\n'))
	}
}

// delay obeys the sleep and hold switches, and reports whether an echo is still due.
func (s *Sim) delay(w http.ResponseWriter, r *http.Request) bool {
	query := r.URL.Query()
	sleep, err := time.ParseDuration(cmp.Or(query.Get("sleep"), "0"))
	if err != nil {
		http.Error(w, "sleep: want a duration such as 200ms", http.StatusBadRequest)
		return false
	}
	if query.Has("hold") {
		s.mu.Lock()
		gate := s.gates[query.Get("hold")]
		s.mu.Unlock()
		if gate == nil {
			http.Error(w, "hold: no such gate", http.StatusBadRequest)
			return false
		}
		gate.pass(r.Context())
	}
	select {
	case <-time.After(sleep):
		return true
	case <-r.Context().Done():
		panic(http.ErrAbortHandler)
	}
}
