package marathonsim

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"time"
)

// HealthPath is the usual path of health checks. [Sim.FailHealthPath] makes a task answer
// 503 there, and on the paths that its checks name.
const HealthPath = "/health"

// An Echo is a task's JSON answer to any request. The query can change the answer:
//
//	sleep=200ms   answer after that time
//	hold=…        answer when a [Gate] is released; see [Sim.HoldRequests]
//	redirect=URL  answer 302 with that Location
//
// A task does not know the health checks of its app's other versions, or of the other
// apps in its HAPROXY_DEPLOYMENT_GROUP. It answers 404 to their paths, unless that is /.
type Echo struct {
	AppID     string      `json:"appId"`
	TaskID    string      `json:"taskId"`
	PortIndex int         `json:"portIndex"`
	Method    string      `json:"method"`
	URI       string      `json:"uri"`
	Host      string      `json:"host"`
	Header    http.Header `json:"header"`
	// SNI is the name that the client asked for, if the task's port speaks TLS.
	SNI string `json:"sni,omitempty"`
}

func (s *Sim) echo(t *task, index int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		t.requests.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		if status := t.status(r, index); status != http.StatusOK {
			http.Error(w, http.StatusText(status), status)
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
		if r.TLS != nil {
			echo.SNI = r.TLS.ServerName
		}
		_, _ = w.Write(append(encode(echo), '\n'))
	}
}

// status returns what the task answers to a request at one of its ports.
func (t *task) status(r *http.Request, index int) int {
	b, path := t.spec.behaviour, r.URL.Path
	switch {
	case b.RefuseHTTP10 && !r.ProtoAtLeast(1, 1):
		return http.StatusUpgradeRequired
	case b.Host != "" && b.Host != (&url.URL{Host: r.Host}).Hostname():
		return http.StatusMisdirectedRequest
	case t.program.checksOnlyOthersAt(t.spec, index, path):
		return http.StatusNotFound
	case t.healthPathFails.Load() && (path == HealthPath || hasPath(t.spec.checks, path)):
		return http.StatusServiceUnavailable
	}
	return http.StatusOK
}

// delay obeys the sleep and hold switches, and reports whether an echo is still due.
func (s *Sim) delay(w http.ResponseWriter, r *http.Request) bool {
	query := r.URL.Query()
	pause, err := time.ParseDuration(cmp.Or(query.Get("sleep"), "0"))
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
	sleep(r.Context(), pause)
	return true
}
