package marathonsim

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Kind is a set of kinds of request. Combine them with |.
type Kind uint

// The kinds of request.
const (
	ListApps       Kind = 1 << iota // GET /v2/apps
	GetApp                          // GET /v2/apps/{id}
	GetPods                         // GET /v2/pods…
	Events                          // GET /v2/events
	Create                          // POST of an app, pod or group
	Update                          // PUT, PATCH, restart or rollback
	Remove                          // DELETE of an app, pod or group
	KillTasks                       // POST /v2/tasks/delete
	Login                           // the DC/OS login
	GetVersions                     // GET of an app's or a pod's old versions
	GetDeployments                  // GET /v2/deployments
	Other

	Fetches = ListApps | GetApp | GetPods
	Writes  = Create | Update | Remove | KillTasks
	All     = Fetches | Writes | Events | Login | GetVersions | GetDeployments | Other
)

func classify(r *http.Request) Kind {
	path, get := strings.TrimRight(r.URL.Path, "/"), r.Method == http.MethodGet
	apps, pods := strings.HasPrefix(path, "/v2/apps"), strings.HasPrefix(path, "/v2/pods")
	switch {
	case path == "/v2/events":
		return Events
	case get && path == "/v2/apps":
		return ListApps
	case get && (apps && appVersionsPath.MatchString(strings.TrimPrefix(path, "/v2/apps")) || pods && strings.Contains(path, "::versions")):
		return GetVersions
	case get && path == "/v2/deployments":
		return GetDeployments
	case get && apps:
		return GetApp
	case get && pods:
		return GetPods
	case get || strings.HasPrefix(path, steerPath):
		return Other
	case path == "/v2/tasks/delete":
		return KillTasks
	case r.Method == http.MethodPost && (path == "/v2/apps" || path == "/v2/pods" || path == "/v2/groups"):
		return Create
	case r.Method == http.MethodDelete && (apps || pods || strings.HasPrefix(path, "/v2/groups")):
		return Remove
	}
	return Update
}

// A Fault answers a request in Marathon's place. It may call marathon for the real answer.
type Fault func(w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc)

type rule struct {
	node  *Node // nil for all
	kinds Kind
	fault Fault
	once  bool
}

// Break lets the fault answer requests of these kinds, on every node, until heal is
// called. Of several faults the latest wins. Streams that are open stay open.
func (s *Sim) Break(kinds Kind, fault Fault) (heal func()) {
	return s.addRule(&rule{kinds: kinds, fault: fault})
}

// BreakOnce lets the fault answer only the next request of these kinds.
func (s *Sim) BreakOnce(kinds Kind, fault Fault) {
	s.addRule(&rule{kinds: kinds, fault: fault, once: true})
}

// Break is like [Sim.Break] for this node alone.
func (n *Node) Break(kinds Kind, fault Fault) (heal func()) {
	return n.sim.addRule(&rule{node: n, kinds: kinds, fault: fault})
}

func (s *Sim) addRule(r *rule) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = slices.Insert(s.rules, 0, r)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.rules = slices.DeleteFunc(s.rules, func(other *rule) bool { return other == r })
	}
}

// Requests returns how many requests of these kinds have arrived, answered or not.
func (s *Sim) Requests(kinds Kind) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := 0
	for _, n := range s.nodes {
		total += n.count(kinds)
	}
	if kinds&Login != 0 && s.account != nil {
		total += s.account.logins
	}
	return total
}

// Requests is like [Sim.Requests] for this node alone.
func (n *Node) Requests(kinds Kind) int {
	n.sim.mu.Lock()
	defer n.sim.mu.Unlock()
	return n.count(kinds)
}

func (n *Node) count(kinds Kind) int {
	total := 0
	for kind, count := range n.requests {
		if kinds&kind != 0 {
			total += count
		}
	}
	return total
}

// intercept counts a request and gives it to a fault or to marathon. A login has no node.
func (s *Sim) intercept(n *Node, kind Kind, w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
	s.mu.Lock()
	if n != nil {
		n.requests[kind]++
	} else {
		s.account.logins++
	}
	var fault Fault
	if i := slices.IndexFunc(s.rules, func(r *rule) bool { return r.kinds&kind != 0 && (r.node == nil || r.node == n) }); i >= 0 {
		if fault = s.rules[i].fault; s.rules[i].once {
			s.rules = slices.Delete(s.rules, i, i+1)
		}
	}
	s.mu.Unlock()
	if fault == nil {
		marathon(w, r)
		return
	}
	fault(w, r, marathon)
}

// Status answers with an HTML error page. On [GetPods], 404 is a Marathon without
// pods and 403 one that refuses them.
func Status(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { errorPage(w, code) }
}

// HTML answers 200 with a web page.
func HTML() Fault { return Status(http.StatusOK) }

// RetryAfter answers 503 with a Retry-After header.
func RetryAfter(d time.Duration) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		w.Header().Set("Retry-After", strconv.Itoa(int(d.Seconds())))
		errorPage(w, http.StatusServiceUnavailable)
	}
}

// Body answers 200 with this text as JSON, such as {} or {"apps":null}.
func Body(text string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, text)
	}
}

// EmptyList answers that there are no apps.
func EmptyList() Fault { return Body(`{"apps":[]}`) }

// Hang never answers, even after it is healed.
func Hang() Fault {
	return func(_ http.ResponseWriter, r *http.Request, _ http.HandlerFunc) {
		_, _ = io.Copy(io.Discard, r.Body) // net/http notices a client leaving only after the body
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	}
}

// Delay takes the real answer on arrival, and sends its first byte after that time.
func Delay(d time.Duration) Fault {
	return func(w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
		answer := record(r, marathon)
		sleep(r.Context(), d)
		replay(w, answer)
	}
}

// sleep aborts the handler if ctx ends first.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
		panic(http.ErrAbortHandler)
	}
}

// CutShort sends half of the real answer and hangs up.
func CutShort() Fault {
	return func(w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
		answer := record(r, marathon)
		answer.Body.Truncate(answer.Body.Len() / 2)
		replay(w, answer)
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

// LoseReply lets the request take effect and hangs up without a word.
func LoseReply() Fault {
	return func(_ http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
		record(r, marathon)
		panic(http.ErrAbortHandler)
	}
}

// record takes Marathon's whole answer. A stream never ends, so its answer is an empty one.
func record(r *http.Request, marathon http.HandlerFunc) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	if classify(r) == Events {
		answer.Header().Set("Content-Type", "text/event-stream")
	} else {
		marathon(answer, r)
	}
	return answer
}

func replay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}
