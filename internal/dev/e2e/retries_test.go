package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// crashHolder sends a request, and crashes the task that holds it. It returns the
// client's status, and how often the request has reached a task.
func crashHolder(t *testing.T, app rig.AppHandle, method string, r rig.Request) (status, runs int) {
	t.Helper()
	app.AwaitServers()
	app.Port(0).AwaitTasks(app.Tasks()...) // under http-reuse, this also leaves an idle connection to each task
	sim, before := app.Balancer.Sim, map[string]int{}
	for _, task := range app.Tasks() {
		before[task.ID] = task.Requests
	}
	gate := sim.HoldRequests()
	defer gate.Release()
	r.URL += "?" + gate.Query()
	answer := make(chan rig.Response, 1)
	go func() {
		response, _ := r.DoWith(method) // no answer shows as status 0
		answer <- response
	}()
	rig.Must(t, gate.Wait(t.Context(), 1))
	for _, task := range app.Tasks() {
		if task.Requests > before[task.ID] {
			runs += task.Requests - before[task.ID]
			rig.Must(t, sim.Crash(task.ID))
			break
		}
	}
	gate.Release()
	status = (<-answer).Status
	for _, task := range app.Tasks() {
		runs += task.Requests - before[task.ID]
	}
	return status, runs
}

func wantRetried(t *testing.T, app rig.AppHandle, method string, r rig.Request) {
	t.Helper()
	if status, runs := crashHolder(t, app, method, r); status != http.StatusOK || runs != 2 {
		t.Errorf("%s %s: got status %d after %d runs, want 200 after 2", method, r, status, runs)
	}
}

func wantRunOnce(t *testing.T, app rig.AppHandle, method string, r rig.Request) {
	t.Helper()
	if status, runs := crashHolder(t, app, method, r); status != http.StatusBadGateway || runs != 1 {
		t.Errorf("%s %s: got status %d after %d runs, want 502 after 1", method, r, status, runs)
	}
}

func TestSafeRequestOutlivesItsTaskInEveryRouting(t *testing.T) {
	forEachRouting(t, []string{"rules", "maps", "map paths", "grouped", "by host"}, func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		b.Load(rig.WebApp("/shop", 2, "0_VHOST", "shop~"))
		b.Serve(append([]string{"--retry-safe-requests"}, flags...)...)
		shop, worker := b.App("/shop"), b.Worker()
		wantRetried(t, shop, http.MethodGet, b.HTTPS("shop~", "/"))
		wantRetried(t, shop, http.MethodHead, b.HTTP("shop~", "/"))
		wantRetried(t, shop, http.MethodOptions, shop.Port(0))
		wantRunOnce(t, shop, http.MethodPost, b.HTTPS("shop~", "/"))
		wantRunOnce(t, shop, http.MethodDelete, b.AppID("/shop", "/"))
		wantWorker(t, b, worker)
		explanation := explainAt(t, b, "/shop")
		if rig.WantMatches(t, explanation, `retries +a GET`); strings.Contains(explainAt(t, b, b.Expand("http://shop~/")), "unsure") {
			t.Error("explain is unsure")
		}
	})
}

func TestNoRequestIsRetriedWithoutTheFlag(t *testing.T) {
	t.Parallel()
	shop := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 2))).App("/shop")
	wantRunOnce(t, shop, http.MethodGet, shop.HTTP("/"))
}

func TestPostRunsOnceWhateverTheTemplatesSay(t *testing.T) {
	t.Parallel()
	const timeouts = "  timeout connect 3s\n  timeout client 30s\n  timeout server 30s\n"
	const head = "global\n  maxconn 100\ndefaults base\n" + timeouts + "  http-request allow if { path / }\ndefaults\n" + timeouts + "  %s\n" +
		"listen stats\n  bind %s:%d\n  mode http\n  stats enable\n  monitor-uri /_haproxy_health_check\n  use_backend marathon_lb_control if { path_beg /_haproxy_get /_mlb }"
	apps := map[string][]string{
		"/allowing":   {"0_BACKEND_HEAD", "http-request allow\nno option redispatch"},
		"/own-causes": {"0_BACKEND_HEAD", "backend {backend}\n  mode http\n  retry-on all-retryable-errors"},
		"/made-http":  {"0_MODE", "tcp", "0_BACKEND_HEAD", "mode http"},
	}
	for name, c := range map[string]struct{ backendHead, lines string }{
		"keep-alive to tasks": {"timeout queue 5s", "option http-keep-alive\n  http-reuse always\n  retry-on all-retryable-errors"},
		"named defaults":      {"backend {backend} from base\n  mode {mode}", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t))
			for id, labels := range apps {
				b.Load(rig.App(id, 2, append([]string{"0_MODE", "http"}, labels...)...))
			}
			b.Load(rig.App("/rewriting", 2, "0_MODE", "http", "0_BACKEND_HEAD", "http-request set-method POST if {{ path /order }}"))
			b.Env = []string{"HAPROXY_HEAD=" + fmt.Sprintf(head, c.lines, b.Addr, b.StatsPort), "HAPROXY_BACKEND_HEAD=" + c.backendHead}
			b.Serve("--retry-safe-requests")
			// These templates make HAProxy reuse connections to tasks. If such a one breaks, 3.4 closes the client's in place of a 502.
			binary, err := process.Find(t.Context(), testbed.HAProxy(t))
			rig.Must(t, err)
			wantFailedOnce := func(app rig.AppHandle, method string, r rig.Request) {
				t.Helper()
				status, runs := crashHolder(t, app, method, r)
				closed := status == 0 && binary.Version.AtLeast(3, 0)
				if status != http.StatusBadGateway && !closed || runs != 1 {
					t.Errorf("%s %s: got status %d after %d runs, want 502 after 1", method, r, status, runs)
				}
			}
			for id := range apps {
				wantRetried(t, b.App(id), http.MethodGet, b.App(id).Port(0))
				wantFailedOnce(b.App(id), http.MethodPost, b.App(id).Port(0))
			}
			rewriting := b.App("/rewriting")
			wantFailedOnce(rewriting, http.MethodGet, b.Port(rewriting.ServicePort(0), "/order"))
		})
	}
}

func TestRetriesThatTheHeadTurnsOffAreReported(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	b.Env = []string{"MARATHON_LB_RETRY_SAFE_REQUESTS=true", "HAPROXY_DEFAULTS_EXTRA=retries 0"}
	b.Serve().AwaitWarning("", "", "--retry-safe-requests", "retries 0")
	if explanation := explainAt(t, b, "/shop"); strings.Contains(explanation, "a GET") {
		t.Errorf("explain promises retries:\n%s", explanation)
	}
}
