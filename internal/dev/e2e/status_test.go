package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A statusDocument is /_mlb/status as a user's script would read it.
type statusDocument struct {
	Marathon         string
	Ready, Streaming bool
	LastSync         time.Time
	Problems         []statusProblem
	Changes          []struct{ Kind, Reason string }
	Certificates     []struct{ NotAfter time.Time }
	Services         []struct {
		App      string
		InConfig bool
		VHosts   []string
		Tasks    []struct{ ID, Address, State, Reason string }
	}
}

type statusProblem struct{ App, Label, Severity, Message string }

func awaitStatusDocument(t *testing.T, b *rig.Balancer, acceptable func(statusDocument) bool) (doc statusDocument) {
	t.Helper()
	testbed.Eventually(t, func() error {
		body := b.Stats("/_mlb/status").Get().Body
		doc = statusDocument{}
		if err := json.Unmarshal([]byte(body), &doc); err != nil || !acceptable(doc) {
			return fmt.Errorf("%s (%w)", body, err)
		}
		return nil
	})
	return doc
}

func problemsOfApps(problems []statusProblem) []statusProblem {
	return slices.DeleteFunc(slices.Clone(problems), func(p statusProblem) bool { return p.App == "" })
}

func TestStatusTellsOfServicesChangesAndProblems(t *testing.T) {
	t.Parallel()
	shop := rig.App("/shop", 2, "0_VHOST", "shop.test", "0_AUTH", "staff:ops:"+answersHash)
	shop.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	sim := rig.MarathonWith(t, marathonsim.Options{User: "lb", Password: "hunter2"}, shop, rig.App("/idle", 0))
	b := rig.New(t, sim)
	b.Hosts = []string{strings.Replace(sim.URL(), "://", "://lb:hunter2@", 1)}
	b.Serve("--health-check")

	doc := awaitStatusDocument(t, b, func(doc statusDocument) bool { return doc.Ready && doc.Streaming && len(doc.Services) == 2 })
	if !strings.HasSuffix(doc.Marathon, strings.TrimPrefix(sim.URL(), "http://")) || doc.LastSync.IsZero() ||
		len(doc.Certificates) != 1 || !doc.Certificates[0].NotAfter.After(doc.LastSync) {
		t.Errorf("got %+v", doc)
	}
	if idle, shop := doc.Services[0], doc.Services[1]; idle.InConfig || !shop.InConfig || !slices.Equal(shop.VHosts, []string{"shop.test"}) {
		t.Errorf("got the services %+v", doc.Services)
	}

	sick := sim.Tasks("/shop")[0]
	rig.Must(t, sim.SetHealth(sick.ID, false))
	doc = awaitStatusDocument(t, b, func(doc statusDocument) bool {
		return doc.Changes[0].Kind == "runtime" && doc.Services[1].Tasks[1].State == "out"
	})
	if in, out := doc.Services[1].Tasks[0], doc.Services[1].Tasks[1]; in.State != "in" ||
		out.ID != sick.ID || out.Address != sick.Addrs[0] || !strings.Contains(out.Reason, "unhealthy") {
		t.Errorf("got the tasks %+v", doc.Services[1].Tasks)
	}

	rig.Must(t, sim.Deploy(rig.App("/typo", 1, "0_VHOTS", "typo.test")))
	doc = awaitStatusDocument(t, b, func(doc statusDocument) bool {
		return doc.Changes[0].Kind == "reload" && strings.Contains(doc.Changes[0].Reason, "typo")
	})
	want := []statusProblem{{"/typo", "HAPROXY_0_VHOTS", "warning", "no such label; did you mean HAPROXY_0_VHOST?"}}
	if diff := cmp.Diff(want, problemsOfApps(doc.Problems)); diff != "" {
		t.Error(diff)
	}

	body := b.Stats("/_mlb/status").Get().Body
	for _, unwanted := range []string{"hunter2", answersHash, "null"} {
		if strings.Contains(body, unwanted) {
			t.Errorf("%q is in %s", unwanted, body)
		}
	}
}

func TestCheckOfALiveClusterFindsTheBalancersProblems(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t,
		rig.App("/shop", 1, "0_VHOST", "shop.test"), rig.App("/twin", 1, "0_VHOST", "shop.test"),
		rig.App("/typo", 1, "0_VHOTS", "typo.test"), rig.App("/port", 1, "0_PORT", "80a"),
		rig.App("/refused", 1, "0_BALANCE", "fastest"), rig.App("/idle", 0, "0_VHOST", "idle.test"),
		rig.App("/wiki", 1, "GROUP", "internal", "0_STICKY", "1"))
	b := rig.Serve(t, sim)
	live := awaitStatusDocument(t, b, func(doc statusDocument) bool { return len(problemsOfApps(doc.Problems)) == 4 })

	output, status := runInspection(t, "check", "--json", "--group", rig.Group, "-m", sim.URL())
	var report struct{ Problems []statusProblem }
	rig.Must(t, json.Unmarshal([]byte(output), &report))
	if diff := cmp.Diff(problemsOfApps(live.Problems), report.Problems); diff != "" || status != 1 {
		t.Errorf("exit status %d, want 1\n%s", status, diff)
	}

	output, _ = runInspection(t, "check", "-m", sim.URL())
	wantAnswerLines(t, output, `^/wiki: served\n.*\n  warning +HAPROXY_0_STICKY`, `^/idle: served\n.*idle.test.*\n  note .*no task in service`)

	sim.Break(marathonsim.Fetches, marathonsim.Status(403))
	if output, status = runInspection(t, "check", "-m", sim.URL()); status != 2 || !strings.Contains(output, "403") {
		t.Errorf("exit status %d, want 2 and Marathon's answer:\n%s", status, output)
	}
}

func TestAlertsAndDocsNameOnlyMetricsThatExist(t *testing.T) {
	t.Parallel()
	exposed := rig.Serve(t, rig.Marathon(t, rig.App("/shop", 1))).Stats("/_mlb/metrics").Get().Body
	text, err := os.ReadFile("../../../examples/prometheus/alerts.yml")
	rig.Must(t, err)
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	rig.Must(t, yaml.Unmarshal(text, &file))
	selector := regexp.MustCompile(`\b(marathon_lb_\w+)(?:\{(\w+)=~?"([^"]+)"\})?`)
	for _, rule := range file.Groups[0].Rules {
		found := selector.FindAllStringSubmatch(rule.Expr, -1)
		if found == nil && !strings.HasPrefix(rule.Expr, "up{") {
			t.Errorf("%s names no metric of ours", rule.Alert)
		}
		for _, m := range found {
			for value := range strings.SplitSeq(m[3], "|") {
				if m[2] == "" {
					wantAnswerLines(t, exposed, "^"+m[1]+"[ {]")
				} else {
					wantAnswerLines(t, exposed, fmt.Sprintf(`^%s\{.*\b%s=%q`, m[1], m[2], value))
				}
			}
		}
	}

	manual, err := os.ReadFile("../../../docs/monitoring.md")
	rig.Must(t, err)
	names := func(text, before string) (all []string) {
		for _, m := range regexp.MustCompile(before+`(marathon_lb_\w+)`).FindAllStringSubmatch(text, -1) {
			all = append(all, m[1])
		}
		return slices.Compact(slices.Sorted(slices.Values(all)))
	}
	if diff := cmp.Diff(names(exposed, "# TYPE "), names(string(manual), "`")); diff != "" {
		t.Errorf("docs/monitoring.md lists other metrics than the balancer has:\n%s", diff)
	}
}
