package marathonsim

import (
	"fmt"
	"net/http"
	"strings"
)

// CredentialsInClear counts the requests that have brought credentials to the plain
// HTTP port of a cluster with [Options.TLS].
func (s *Sim) CredentialsInClear() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inClear
}

func (n *Node) servePlain(w http.ResponseWriter, r *http.Request) {
	n.sim.mu.Lock()
	if r.Header.Get("Authorization") != "" {
		n.sim.inClear++
	}
	stopped := n.server == nil
	n.sim.mu.Unlock()
	if stopped {
		panic(http.ErrAbortHandler)
	}
	n.serve(w, r)
}

func (n *Node) serve(w http.ResponseWriter, r *http.Request) {
	s := n.sim
	s.mu.Lock()
	path, ok := strings.CutPrefix(r.URL.Path, s.opts.BasePath+"/")
	path = "/" + path
	// A follower's redirect lacks the base path, which belongs to a router in front.
	if !ok && r.URL.Path == "/v2/events" && len(s.nodes) > 1 {
		path, ok = r.URL.Path, true
	}
	s.mu.Unlock()
	if !ok {
		errorPage(w, http.StatusNotFound)
		return
	}
	r = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = path, ""
	s.intercept(n, classify(r), w, r, n.answer)
}

func (n *Node) answer(w http.ResponseWriter, r *http.Request) {
	s := n.sim
	if !s.authorize(w, r) {
		return
	}
	s.mu.Lock()
	leader, stale := s.leader, n.stale
	lost := n.leaderless || leader.leaderless || leader.server == nil
	s.mu.Unlock()
	if lost {
		status := http.StatusBadGateway
		if s.opts.OldHabits {
			status = http.StatusServiceUnavailable
		}
		errorPage(w, status)
		return
	}
	w.Header().Set("X-Marathon-Leader", leader.advertised().String())
	switch events := r.URL.Path == "/v2/events"; {
	case events && (n == leader || s.opts.OldHabits):
		n.serveEvents(w, r, leader)
	case events:
		http.Redirect(w, r, leader.advertised().String()+r.URL.RequestURI(), http.StatusFound)
	case stale != nil && r.Method == http.MethodGet:
		stale.api.ServeHTTP(w, r)
	default:
		s.api.ServeHTTP(w, r)
	}
}

// errorPage answers as Jetty and Admin Router do: not in JSON.
func errorPage(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "text/html;charset=iso-8859-1")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<html>\n<head><title>Error %d %s</title></head>\n<body><h2>HTTP ERROR %[1]d</h2></body>\n</html>\n", status, http.StatusText(status))
}
