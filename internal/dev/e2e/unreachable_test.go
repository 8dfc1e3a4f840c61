package e2e

import (
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// checkedEachSecond gives an app a health check that HAProxy soon acts on.
func checkedEachSecond(app marathonsim.App) marathonsim.App {
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath, IntervalSeconds: 1, MaxConsecutiveFailures: 1}}
	return app
}

func TestAppThatCannotBeReachedIsAnErrorThatSaysWhy(t *testing.T) {
	t.Parallel()
	outages := map[string]struct {
		cause func(marathonsim.Task, rig.AppHandle) error
		why   []string
	}{
		"/failing": {why: []string{"HAProxy's health check", "Layer7 wrong status: 5"},
			cause: func(task marathonsim.Task, a rig.AppHandle) error {
				return a.Balancer.Sim.FailHealthPath(task.ID, true)
			}},
		"/unplugged": {why: []string{"HAProxy's health check", "Connection refused"},
			cause: func(task marathonsim.Task, a rig.AppHandle) error { return a.Balancer.Sim.Unplug(task.ID) }},
		"/unhealthy": {why: []string{"Marathon reports it as unhealthy"},
			cause: func(task marathonsim.Task, a rig.AppHandle) error { return a.Balancer.Sim.SetHealth(task.ID, false) }},
		"/taskless": {why: []string{"no task"}, cause: func(task marathonsim.Task, a rig.AppHandle) error {
			if _, err := a.Balancer.Sim.Stall(a.ID, 0); err != nil {
				return err
			}
			return a.Balancer.Sim.Crash(task.ID)
		}},
		"/maintained": {why: []string{"MAINT"}, cause: func(task marathonsim.Task, a rig.AppHandle) error {
			a.Balancer.Admin("set server " + a.Backend() + "/" + rig.ServerName(task) + " state maint")
			return nil
		}},
	}
	apps := []marathonsim.Definition{rig.WebApp("/suspended", 0)}
	for id := range outages {
		apps = append(apps, checkedEachSecond(rig.WebApp(id, 1)))
	}
	b := rig.Serve(t, rig.Marathon(t, apps...), "--health-check")
	for id, outage := range outages {
		b.App(id).AwaitVerdicts("UP")
		rig.Must(t, outage.cause(b.App(id).Tasks()[0], b.App(id)))
	}

	for id, outage := range outages {
		b.AwaitLog(append([]string{id, "cannot be reached"}, outage.why...)...) // while nobody reads the status
	}
	for id, outage := range outages {
		b.AwaitError(id, "", outage.why...)
		b.App(id).HTTP("/").WantStatus(503)
		b.WantMetric(`marathon_lb_app_unreachable{app="`+id+`"}`, 1)
		if state := b.StatusJSON().Service(id).State; state != "down" {
			t.Errorf("%s is %s", id, state)
		}
	}
	b.Deploy(awaited(rig.WebApp("/starting", 1)))
	status := b.AwaitStatusJSON("the new app", func(s rig.StatusJSON) bool { return s.Service("/starting").InConfig })
	b.WantMetric(rig.Errors, float64(len(outages)))
	b.WantMetric(rig.ExcludedApps, 0)
	for _, id := range []string{"/suspended", "/starting"} {
		if state := status.Service(id).State; state != id[1:] {
			t.Errorf("%s is %s", id, state)
		}
	}
	if task := status.Service("/unplugged").Tasks[0]; task.State != "in" || task.HAProxy.Status != "DOWN" || !strings.Contains(task.HAProxy.Check, "refused") {
		t.Errorf("got the task %+v", task)
	}

	rig.Must(t, b.Sim.FailHealthPath(b.App("/failing").Tasks()[0].ID, false))
	b.AwaitNoError("/failing")
	b.App("/failing").HTTP("/").WantApp("/failing")
	b.AwaitLogLines(1, "/failing", "cannot be reached")
}

func TestAppWithoutOurGroupIsReportedUnlessItIsAnotherBalancers(t *testing.T) {
	t.Parallel()
	missing := rig.WebApp("/missing", 1)
	delete(missing.Labels, "HAPROXY_GROUP")
	b := rig.Serve(t, rig.Marathon(t, missing, rig.WebApp("/misspelt", 1, "GROUP", "extrenal"),
		rig.WebApp("/theirs", 1, "GROUP", "internal"), marathonsim.App{ID: "/batch", Instances: 1}))
	b.AwaitWarning("/missing", "HAPROXY_GROUP", "no group")
	b.AwaitWarning("/misspelt", "HAPROXY_GROUP", "extrenal", rig.Group)
	if problems := problemsOfApps(b.StatusJSON().Problems); len(problems) != 2 {
		t.Errorf("got %+v", problems)
	}
	b.App("/missing").HTTP("/").WantStatus(503)
	b.App("/misspelt").HTTP("/").WantStatus(503)
}
