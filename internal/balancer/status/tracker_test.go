package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/source"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// newTracker also returns a check of what has been logged since the last one: a line for each text.
func newTracker(t *testing.T) (*Tracker, func(...string)) {
	log, hook := test.NewNullLogger()
	return NewTracker(log, nil), func(want ...string) {
		t.Helper()
		var got []string
		for _, entry := range hook.AllEntries() {
			got = append(got, entry.Level.String()+" "+entry.Message)
		}
		if hook.Reset(); !slices.EqualFunc(got, want, strings.HasPrefix) {
			t.Errorf("logged %q, want %q", got, want)
		}
	}
}

// built returns a build of the app /shop with a port label.
func built(t *testing.T, port string) *pipeline.Result {
	renderer, err := haproxy.NewRenderer(haproxy.Options{NoSharedFrontends: true, KeepEmptyBackends: true})
	if err != nil {
		t.Fatal(err)
	}
	def := &marathon.App{ID: "/shop", Ports: []marathon.Port{{Service: 10001}}, Labels: map[string]string{"HAPROXY_0_PORT": port}}
	builder := pipeline.New(pipeline.Options{Renderer: renderer, Labels: labels.Options{Groups: []string{"*"}, BindAddr: "*"}})
	return builder.Build(pipeline.Input{Apps: []*labels.App{{Definition: def}}})
}

func TestProblemIsLoggedWhenItComesAndWhenItGoes(t *testing.T) {
	tracker, wantLogged := newTracker(t)
	for range 2 {
		tracker.SetBuild(built(t, "80a"))
		tracker.SetBuild(built(t, "80a"))
		wantLogged("error /shop: HAPROXY_0_PORT")
		tracker.SetBuild(built(t, "10002"))
		wantLogged("info /shop: its error is gone")
	}
	for range 2 {
		tracker.SetCerts(certs.Set{Problems: []problem.Problem{problem.Warn("", "", "no key")}})
	}
	wantLogged("warning no key")
}

func TestErrorIsLoggedOnceForEachText(t *testing.T) {
	tracker, wantLogged := newTracker(t)
	tracker.ClearError(apply.TopicWrite, "nothing was wrong")
	for port := range 3 {
		tracker.SetError(source.TopicApps, "status 503")
		tracker.SetError(source.TopicApps, fmt.Sprintf("read tcp 127.0.0.1:4000%d->127.0.0.1:8080: reset", port))
	}
	wantLogged("error status 503", "error read tcp 127.0.0.1:8080: reset")
	if problems := tracker.Snapshot().Problems; len(problems) != 1 || !strings.Contains(problems[0].Message, "reset") {
		t.Errorf("problems %v, want the latest", problems)
	}
	tracker.ClearError(source.TopicApps, "back")
	if problems := tracker.Snapshot().Problems; len(problems) > 0 {
		t.Errorf("problems %v are left", problems)
	}
	tracker.SetError(source.TopicApps, "status 503")
	wantLogged("info back", "error status 503")
}

func TestServiceManagerHearsOnceAndBeforeMarathonAnswers(t *testing.T) {
	log, _ := test.NewNullLogger()
	calls := 0
	tracker := NewTracker(log, func() { calls++ })
	if tracker.SetServing(false); calls != 0 {
		t.Error("told before HAProxy serves")
	}
	if tracker.SetServing(true); calls != 1 || tracker.Snapshot().Ready {
		t.Errorf("on the last good config: %d calls, ready %v", calls, tracker.Snapshot().Ready)
	}
	if tracker.SetOutcome(built(t, "10002"), apply.Applied); calls != 1 {
		t.Errorf("%d calls", calls)
	}
}

func TestNotReadyWhileHAProxyIsDown(t *testing.T) {
	tracker, _ := newTracker(t)
	tracker.SetOutcome(built(t, "10002"), apply.Applied)
	for _, up := range []bool{true, false, true} {
		if tracker.SetServing(up); tracker.Snapshot().Ready != up {
			t.Errorf("HAProxy is up: %t, and ready says otherwise", up)
		}
	}
}

func TestOneSourceDoesNotHideTheFailureOfAnother(t *testing.T) {
	tracker, _ := newTracker(t)
	behind, fine := tracker.AddSource(""), tracker.AddSource("east")
	behind.Synced("http://behind.test", time.Unix(1, 0))
	behind.SetError(source.TopicStream, "refused")
	fine.Synced("http://fine.test", time.Unix(2, 0))
	fine.SetStreaming(true)
	fine.ClearError(source.TopicStream, "open again")
	if s := tracker.Snapshot(); len(s.Problems) != 1 || s.Streaming || s.LastSync.Unix() != 1 || s.Marathon != "http://behind.test" ||
		!slices.Equal(s.Others, []Cluster{{Name: "east", Marathon: "http://fine.test", Up: true, Streaming: true, LastSync: time.Unix(2, 0)}}) {
		t.Errorf("got %+v", s)
	}
}

func TestChangesAreBoundedAndSnapshotsDoNotChange(t *testing.T) {
	tracker, _ := newTracker(t)
	var early Snapshot
	for i := range 2 * keptChanges {
		if tracker.Changed(apply.Change{Kind: apply.Reloaded, Reason: fmt.Sprint(i)}); i == keptChanges-1 {
			early = tracker.Snapshot()
		}
	}
	if late := tracker.Snapshot().Changes; len(late) != keptChanges || late[0].Reason != fmt.Sprint(keptChanges) || early.Changes[0].Reason != "0" {
		t.Errorf("%d changes from %v; the early snapshot starts at %v", len(late), late[0], early.Changes[0])
	}
}

func TestMetricsFollowTheTracker(t *testing.T) {
	tracker, _ := newTracker(t)
	wantMetrics(t, tracker, map[string]float64{"last_sync_timestamp_seconds": 0, "ready": 0, "updates_total reload": 0, "failures_total write": 0})

	cert := certs.Cert{Path: "/a.pem", NotAfter: time.Unix(2000, 0)}
	tracker.SetCerts(certs.Set{Certs: []certs.Cert{cert, cert, {Path: "/\xff.pem", NotAfter: cert.NotAfter}}})
	cluster := tracker.AddSource("")
	cluster.Synced("http://marathon.test", time.UnixMilli(1500))
	cluster.SetStreaming(true)
	tracker.SetOutcome(built(t, "10002"), apply.Applied)
	tracker.SetBuild(built(t, "80a"))
	tracker.Changed(apply.Change{Kind: apply.ServersChanged, Delay: 250 * time.Millisecond})
	tracker.Changed(apply.Change{Kind: apply.ServersChanged})
	tracker.SetError(apply.TopicWrite, "full")
	tracker.SetError(apply.TopicWrite, "full")
	wantMetrics(t, tracker, map[string]float64{
		"last_sync_timestamp_seconds": 1.5, "event_stream_up": 1, "ready": 1, "services": 0, "excluded_apps": 1, "problems error": 2,
		"updates_total runtime": 2, "event_to_applied_seconds runtime": 0.25, "failures_total write": 2,
		"certificate_expiry_timestamp_seconds /a.pem": 2000,
	})
	fixed := built(t, "10002")
	tracker.SetBuild(fixed)
	tracker.SetHAProxy(nil, func() *conf.Document { return fixed.Config.Document })
	wantMetrics(t, tracker, map[string]float64{"services": 1, "backend_info /shop shop_10002 ": 1, "excluded_apps": 0, "problems error": 1})
}

// wantMetrics names a series by its name without the prefix, and its label's value.
func wantMetrics(t *testing.T, tracker *Tracker, want map[string]float64) {
	t.Helper()
	families, err := tracker.Metrics().Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "marathon_lb_")
			for _, label := range m.GetLabel() {
				name += " " + label.GetValue()
			}
			if _, wanted := want[name]; wanted {
				got[name] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetHistogram().GetSampleSum()
			}
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("metrics %v, want %v", got, want)
	}
}
