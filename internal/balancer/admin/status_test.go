package admin

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/source"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

func newTracker() (*status.Tracker, http.Handler) {
	log := logrus.New()
	log.SetOutput(io.Discard)
	tracker := status.NewTracker(log, nil)
	return tracker, Handler(Options{Tracker: tracker, Redact: logging.Redactor([]string{"hunter2"}), Version: "1.2.3"})
}

func get(handler http.Handler, path, tag string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", tag)
	handler.ServeHTTP(response, request)
	return response
}

// buildOf returns a build of apps with three tasks each.
func buildOf(t testing.TB, apps int) *pipeline.Result {
	renderer, err := haproxy.NewRenderer(haproxy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var in pipeline.Input
	for i := range apps {
		app := &labels.App{Definition: &marathon.App{ID: fmt.Sprint("/app-", i), Ports: []marathon.Port{{Service: 10000 + i}},
			Labels: map[string]string{"HAPROXY_0_VHOST": fmt.Sprintf("app-%d.test", i)}}}
		for port := 31000; port < 31003; port++ {
			app.Tasks = append(app.Tasks, labels.Task{Addr: netip.IPv6Loopback(),
				Task: marathon.Task{ID: fmt.Sprint("app-", i, ".", port), Host: "agent", Ports: []int{port}}})
		}
		in.Apps = append(in.Apps, app)
	}
	return pipeline.New(pipeline.Options{Renderer: renderer, Labels: labels.Options{Groups: []string{"*"}}}).Build(in)
}

func TestBeforeTheFirstSyncListsAreEmptyAndNothingIsReady(t *testing.T) {
	_, handler := newTracker()
	const want = `{"version":"1.2.3","marathon":"","ready":false,"streaming":false,"lastSync":null,"clusters":[],"waiting":"",` +
		`"problems":[],"changes":[],"certificates":[],` +
		`"orders":{"frozen":false,"frozenUntil":null,"frozenClusters":[],"drainedTasks":[],"drainedAgents":[],"shifts":[]},"services":[]}` + "\n"
	if got := get(handler, "/_mlb/status", "").Body.String(); got != want {
		t.Errorf("got %s", got)
	}
	if code := get(handler, "/_mlb/ready", "").Code; code != http.StatusServiceUnavailable {
		t.Errorf("/_mlb/ready answers %d", code)
	}
}

func TestStatusIsSentAgainOnlyWhenItHasChanged(t *testing.T) {
	tracker, handler := newTracker()
	for want, change := range map[string]func(){
		`"app":"/app-1"`:   func() { tracker.SetBuild(buildOf(t, 2)) },
		`"streaming":true`: func() { tracker.AddSource("").SetStreaming(true) },
	} {
		tag := get(handler, "/_mlb/status", "").Header().Get("ETag")
		if same := get(handler, "/_mlb/status", tag); same.Code != http.StatusNotModified || same.Body.Len() > 0 {
			t.Errorf("unchanged: status %d with %q", same.Code, same.Body)
		}
		change()
		if got := get(handler, "/_mlb/status", tag).Body.String(); !strings.Contains(got, want) {
			t.Errorf("no %s in %q", want, got)
		}
	}
}

func TestStatusHidesSecretsAndSurvivesBadBytes(t *testing.T) {
	tracker, handler := newTracker()
	tracker.SetError(source.TopicApps, "refused hunter2 \xff")
	tracker.Changed(apply.Change{Kind: apply.Reloaded, Reason: "changed hunter2"})
	if got := get(handler, "/_mlb/status", "").Body.String(); strings.Contains(got, "hunter2") || !strings.Contains(got, "refused") {
		t.Errorf("got %s", got)
	}
}

func BenchmarkStatusOf5000Services(b *testing.B) {
	builds := []*pipeline.Result{buildOf(b, 5000), buildOf(b, 5000)}
	for name, different := range map[string]int{"same build": 1, "new build": 2} {
		b.Run(name, func(b *testing.B) {
			tracker, handler := newTracker()
			for i := 0; b.Loop(); i++ {
				tracker.SetBuild(builds[i%different])
				b.ReportMetric(float64(get(handler, "/_mlb/status", "").Body.Len()), "bytes")
			}
		})
	}
}
