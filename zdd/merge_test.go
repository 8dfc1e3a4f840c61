package zdd

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// colour has running tasks named after it, listed in reverse order of id.
func colour(name, startedAt string, instances int) labels.App {
	app := labels.App{Definition: &marathon.App{ID: "/shop-" + name, Instances: instances, Labels: map[string]string{
		labels.DeploymentGroup: "shop", labels.DeploymentColour: name, labels.DeploymentStartedAt: startedAt,
	}}}
	for i := instances; i > 0; i-- {
		app.Tasks = append(app.Tasks, labels.Task{
			Task: marathon.Task{ID: fmt.Sprint(name, i), State: "TASK_RUNNING"}, Addr: netip.MustParseAddr("127.0.0.1")})
	}
	return app
}

func TestMergeDrainsOldTasksAsNewOnesCanReplaceThem(t *testing.T) {
	type app = labels.App
	checked := func(green app) { green.Definition.HealthChecks = []marathon.HealthCheck{{}} }
	target := func(value string) func(_, _ app) {
		return func(_, green app) { green.Definition.Labels[labels.DeploymentTargetInstances] = value }
	}
	for name, c := range map[string]struct {
		change                 func(blue, green app)
		old, draining, problem string
	}{
		"the old count is the target": {func(_, _ app) {}, "blue", "blue1 blue2", ""},
		"a higher target":             {target("4"), "blue", "blue1", ""},
		"a target out of reach":       {target("9"), "blue", "", ""},
		"no more than new ones":       {target("1"), "blue", "blue1 blue2", ""},
		"an unreadable target":        {target("many"), "blue", "blue1 blue2", labels.DeploymentTargetInstances},
		"without checks only running tasks count": {
			func(_, green app) { green.Tasks[0].State = "TASK_UNREACHABLE" }, "blue", "blue1", ""},
		"an old task that has ended is passed over": {func(blue, _ app) { blue.Tasks[2].State = "TASK_KILLED" }, "blue", "blue2 blue3", ""},
		"a task that is not served does not count":  {func(_, green app) { green.Tasks[0].Out = "not ready" }, "blue", "blue1", ""},
		"with health checks their result counts": {func(_, green app) {
			checked(green)
			green.Tasks[0].Healthy, green.Tasks[0].State = marathon.Yes, "TASK_UNREACHABLE"
		}, "blue", "blue1", ""},
		"an unreadable start is oldest": {func(_, green app) {
			green.Definition.Labels[labels.DeploymentStartedAt] = "today"
		}, "green", "green1 green2", labels.DeploymentStartedAt},
		"scaling alone swaps nothing": {func(blue, _ app) { blue.Definition.ScaledAt = time.Unix(1, 0) }, "blue", "blue1 blue2", ""},
		"a canary that is rolled back drains": {func(blue, green app) {
			blue.Definition.ScaledAt, green.Definition.Labels[labels.DeploymentNewInstances] = time.Unix(1, 0), "2"
		}, "green", "green1 green2", ""},
	} {
		t.Run(name, func(t *testing.T) {
			blue, green := colour("blue", "2026-01-01T12:00:00", 3), colour("green", "2026-01-02T12:00:00", 2)
			c.change(blue, green)
			for _, colours := range [][]app{{blue, green}, {green, blue}} {
				merged, problems := Merge(colours)
				var draining, blamed []string
				for _, task := range merged.Tasks {
					if task.Draining {
						draining = append(draining, task.ID)
					}
				}
				for _, p := range problems {
					blamed = append(blamed, p.Label)
				}
				if def := merged.Definition; def.ID != "/shop" || def.Labels[labels.DeploymentColour] != c.old || len(merged.Tasks) != 5 {
					t.Errorf("%d tasks and the definition %+v, want 5 and that of %s", len(merged.Tasks), def, c.old)
				}
				if strings.Join(draining, " ") != c.draining || strings.Join(blamed, " ") != c.problem {
					t.Errorf("%v drain with problems %v, want %q and %q", draining, problems, c.draining, c.problem)
				}
			}
			if blue.Definition.ID != "/shop-blue" || slices.ContainsFunc(blue.Tasks, func(t labels.Task) bool { return t.Draining }) {
				t.Error("Merge changed its input")
			}
		})
	}
}

func TestUnreadableColourLeavesTheOtherServed(t *testing.T) {
	green := colour("green", "2026-01-02", 0)
	green.Definition.Malformed = "ports"
	merged, problems := Merge([]labels.App{green, colour("blue", "2026-01-01", 2)})
	if merged.Definition.Malformed != "" || len(merged.Tasks) != 2 || len(problems) != 1 || problems[0].App != "/shop-green" {
		t.Errorf("got %+v with %v", merged, problems)
	}
}

func TestStartedAtReadsISO8601(t *testing.T) {
	want := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2026-01-31T12:00:00", " 2026-01-31 12:00:00.000000 ", "2026-01-31T12:00Z", "2026-01-31T14:00:00+02:00", "20260131T070000-0500",
	} {
		if got := StartedAt(map[string]string{labels.DeploymentStartedAt: text}); !got.Equal(want) {
			t.Errorf("%q reads as %v", text, got)
		}
	}
}
