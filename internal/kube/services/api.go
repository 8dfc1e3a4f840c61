package services

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	heartbeat = 10 * time.Second // as Marathon's
	// trustPoll is how soon a stream ends once a watch has failed.
	trustPoll    = 100 * time.Millisecond
	writeTimeout = 30 * time.Second
)

// An api is the part of Marathon's API that the balancer reads.
type api struct {
	catalog *catalog
	// doubt says why the catalog may be incomplete or out of date, or returns nil.
	doubt func() error
}

func (a api) server() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/v2/apps", a.listApps)
	mux.HandleFunc("/v2/apps/{namespace}/{name}", a.getApp)
	mux.HandleFunc("/v2/apps/{namespace}/{name}/versions/{version}", a.getVersion)
	mux.HandleFunc("/v2/pods/::status", none) // Marathon's pods, which are another thing than ours
	mux.HandleFunc("/v2/deployments", none)
	mux.HandleFunc("/v2/events", a.stream)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusNotFound, "kube-sync serves only /v2/apps, /v2/apps/NAMESPACE/NAME and /v2/events")
	})
	return &http.Server{Handler: a.guard(mux), ReadHeaderTimeout: 10 * time.Second, WriteTimeout: writeTimeout, IdleTimeout: 2 * time.Minute}
}

func (a api) guard(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			refuse(w, http.StatusMethodNotAllowed, "kube-sync only reads: make the change in Kubernetes")
		} else if err := a.doubt(); err != nil {
			refuse(w, http.StatusServiceUnavailable, err.Error())
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

// refuse gives a message, by which the balancer tells our 404 from a proxy's.
func refuse(w http.ResponseWriter, status int, message string) {
	answer(w, status, map[string]string{"message": message})
}

func none(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, []struct{}{}) }

func (a api) listApps(w http.ResponseWriter, _ *http.Request) {
	answer(w, http.StatusOK, map[string][]*app{"apps": a.catalog.list()})
}

// find answers 404 if there is no such app.
func (a api) find(w http.ResponseWriter, r *http.Request) *app {
	key := r.PathValue("namespace") + "/" + r.PathValue("name")
	found := a.catalog.get("/" + key)
	if found == nil {
		refuse(w, http.StatusNotFound, fmt.Sprintf("no Service %s is served", key))
	}
	return found
}

func (a api) getApp(w http.ResponseWriter, r *http.Request) {
	if found := a.find(w, r); found != nil {
		answer(w, http.StatusOK, map[string]*app{"app": found})
	}
}

// getVersion knows only the present one, since no task runs another.
func (a api) getVersion(w http.ResponseWriter, r *http.Request) {
	found := a.find(w, r)
	if found == nil {
		return
	}
	if version, _ := time.Parse(time.RFC3339, r.PathValue("version")); !version.Equal(found.Version) {
		refuse(w, http.StatusNotFound, "only the present version of "+found.ID+" is kept")
		return
	}
	definition := *found
	definition.Tasks = nil
	answer(w, http.StatusOK, definition)
}

// stream sends events until the client leaves or falls behind, or events may be missed.
func (a api) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	if r.Method == http.MethodHead {
		return
	}
	ctx, drop := context.WithCancel(r.Context())
	defer drop()
	s := &subscriber{types: r.URL.Query()["event_type"], backlog: schedule.NewMailbox[[]byte](), drop: drop}
	defer a.catalog.subscribe(s)()
	beat, poll := time.Tick(heartbeat), time.Tick(trustPoll)
	for err := error(nil); err == nil; {
		select {
		case <-ctx.Done():
			return
		case <-poll:
			err = a.doubt()
		case <-beat:
			err = write(w, []byte("\r\n"))
		case <-s.backlog.Ready():
			err = write(w, s.backlog.Take())
		}
	}
}

func write(w http.ResponseWriter, data []byte) error {
	response := http.NewResponseController(w)
	if err := response.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	if _, err := w.Write(data); err != nil {
		return err
	}
	return response.Flush()
}
