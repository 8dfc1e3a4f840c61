package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func problemsOfApps(problems []rig.Problem) []rig.Problem {
	return slices.DeleteFunc(slices.Clone(problems), func(p rig.Problem) bool { return p.App == "" })
}

func TestStatusTellsOfServicesChangesAndProblems(t *testing.T) {
	t.Parallel()
	shop := rig.WebApp("/shop", 2, "0_AUTH", "staff:ops:"+passwordHash)
	shop.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	sim := rig.MarathonWith(t, marathonsim.Options{User: "lb", Password: "hunter2"}, shop, rig.App("/idle", 0))
	b := rig.New(t, sim)
	b.Hosts = []string{strings.Replace(sim.URL(), "://", "://lb:hunter2@", 1)}
	b.Serve("--health-check")

	doc := b.AwaitStatusJSON("both services", func(doc rig.StatusJSON) bool { return doc.Ready && doc.Streaming && len(doc.Services) == 2 })
	if !strings.HasSuffix(doc.Marathon, strings.TrimPrefix(sim.URL(), "http://")) || doc.LastSync.IsZero() ||
		len(doc.Certificates) != 1 || !doc.Certificates[0].NotAfter.After(doc.LastSync) {
		t.Errorf("got %+v", doc)
	}
	if idle, shop := doc.Services[0], doc.Services[1]; idle.InConfig || !shop.InConfig || !slices.Equal(shop.VHosts, []string{"shop.test"}) {
		t.Errorf("got the services %+v", doc.Services)
	}

	sick := sim.Tasks("/shop")[0]
	rig.Must(t, sim.SetHealth(sick.ID, false))
	doc = b.AwaitStatusJSON("the task that is out", func(doc rig.StatusJSON) bool {
		return doc.Changes[0].Kind == "runtime" && doc.Services[1].Tasks[1].State == "out"
	})
	if in, out := doc.Services[1].Tasks[0], doc.Services[1].Tasks[1]; in.State != "in" ||
		out.ID != sick.ID || out.Address != sick.Addrs[0] || !strings.Contains(out.Reason, "unhealthy") {
		t.Errorf("got the tasks %+v", doc.Services[1].Tasks)
	}

	b.Deploy(rig.App("/typo", 1, "0_VHOTS", "typo.test"))
	doc = b.AwaitStatusJSON("a reload for /typo", func(doc rig.StatusJSON) bool {
		return doc.Changes[0].Kind == "reload" && strings.Contains(doc.Changes[0].Reason, "typo")
	})
	want := []rig.Problem{{App: "/typo", Label: "HAPROXY_0_VHOTS", Severity: "warning", Message: "no such label; did you mean HAPROXY_0_VHOST?"}}
	if diff := cmp.Diff(want, problemsOfApps(doc.Problems)); diff != "" {
		t.Error(diff)
	}

	// These two are optional values, and no lists.
	body := strings.NewReplacer(`"frozenUntil":null`, "", `"trafficPercent":null`, "").Replace(b.Stats("/_mlb/status").Get().Body)
	for _, unwanted := range []string{"hunter2", passwordHash, "null"} {
		if strings.Contains(body, unwanted) {
			t.Errorf("%q is in %s", unwanted, body)
		}
	}
}

func TestCheckOfALiveClusterFindsTheBalancersProblems(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t,
		rig.WebApp("/shop", 1), rig.App("/twin", 1, "0_VHOST", "shop.test"),
		rig.App("/typo", 1, "0_VHOTS", "typo.test"), rig.App("/port", 1, "0_PORT", "80a"),
		rig.App("/refused", 1, "0_BALANCE", "fastest"), rig.WebApp("/idle", 0),
		rig.App("/wiki", 1, "GROUP", "internal", "0_STICKY", "1"))
	b := rig.Serve(t, sim)
	live := b.AwaitStatusJSON("four problems of apps", func(doc rig.StatusJSON) bool { return len(problemsOfApps(doc.Problems)) == 4 })

	output, status := rig.Run(t, "check", "--json", "--group", rig.Group, "-m", sim.URL())
	var report struct{ Problems []rig.Problem }
	rig.Must(t, json.Unmarshal([]byte(output), &report))
	if diff := cmp.Diff(problemsOfApps(live.Problems), report.Problems); diff != "" || status != 1 {
		t.Errorf("exit status %d, want 1\n%s", status, diff)
	}

	output, _ = rig.Run(t, "check", "-m", sim.URL())
	rig.WantMatches(t, output, `^/wiki: served\n.*\n  warning +HAPROXY_0_STICKY`, `^/idle: served\n.*idle.test.*\n  note .*no task in service`)

	sim.Break(marathonsim.Fetches, marathonsim.Status(403))
	if output, status = rig.Run(t, "check", "-m", sim.URL()); status != 2 || !strings.Contains(output, "403") {
		t.Errorf("exit status %d, want 2 and Marathon's answer:\n%s", status, output)
	}
}

func TestRootOfTheStatsPortLeadsToThePageUnlessTheHeadUsesIt(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t)
	if r := rig.Serve(t, sim).Stats("/").Get(); r.Status != 302 || r.Header.Get("Location") != "/_mlb/" {
		t.Errorf("status %d with %v", r.Status, r.Header)
	}
	custom := rig.New(t, sim)
	custom.Env = []string{"HAPROXY_HEAD=  stats uri /\n"}
	custom.Start("sse").Stats("/").AwaitStatus(200)
	rig.WantMatches(t, custom.Stats("/").Get().Body, "Statistics Report")
}
