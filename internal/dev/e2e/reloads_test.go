package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestTenNewAppsUnderLoadFailNoRequest(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		sim := rig.Marathon(t, rig.WebApp("/shop", 2))
		b := rig.Serve(t, sim, flags...)
		loads := []*rig.Load{b.App("/shop").HTTP("/").Load(4), b.App("/shop").Port(0).Load(2)}
		for i := range 10 {
			b.AddApp(fmt.Sprint("/new", i))
		}
		for _, load := range loads {
			load.Stop()
		}
	})
}

// drainingPair returns two colours of the group /pair. Each green task drains a blue one.
func drainingPair(port, blues, greens int) (blue, green marathonsim.App) {
	colour := func(name string, instances int, startedAt string) marathonsim.App {
		return rig.App("/pair-"+name, instances, "0_VHOST", "pair.test", "0_PORT", strconv.Itoa(port), "DEPLOYMENT_GROUP", "pair",
			"DEPLOYMENT_STARTED_AT", startedAt, "DEPLOYMENT_TARGET_INSTANCES", strconv.Itoa(blues))
	}
	return colour("blue", blues, "2020-01-01T00:00:00"), colour("green", greens, "2020-01-02T00:00:00")
}

func TestReloadKeepsFailedChecksAndMaintenanceButNotOurDrains(t *testing.T) {
	t.Parallel()
	app := rig.WebApp("/shop", 3)
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath, IntervalSeconds: 1}}
	blue, green := drainingPair(testbed.Port(t), 2, 1)
	sim := rig.Marathon(t, app, blue)
	b := rig.Serve(t, sim)
	backend, tasks := b.App("/shop").Backend(), sim.Tasks("/shop")
	sick, paused := rig.ServerName(tasks[0]), rig.ServerName(tasks[1])
	rig.Must(t, sim.FailHealthPath(tasks[0].ID, true))
	b.Admin("set server " + backend + "/" + paused + " state maint")
	rig.Must(t, sim.Deploy(green))
	b.App("/pair").HTTP("/").AwaitTasks(slices.Concat(sortedByTaskID(sim.Tasks(blue.ID))[1:], sim.Tasks(green.ID))...)
	rig.Await(t, "the check fails", func() bool { return b.App("/shop").ServerStats("status")[sick] == "DOWN" })

	load := b.App("/shop").HTTP("/").Load(4)
	for _, id := range []string{"/a", "/b"} {
		b.AddApp(id)
		load.Progress()
		if sessions := b.App("/shop").ServerStats("stot"); sessions[sick] != "0" || sessions[paused] != "0" {
			t.Errorf("the new worker sent requests to %s or %s: %v", sick, paused, sessions)
		}
	}
	load.Stop()

	rig.Must(t, sim.Delete(green.ID))
	b.App("/pair").HTTP("/").AwaitTasks(sim.Tasks(blue.ID)...)
	b.AddApp("/c")
	b.App("/pair").HTTP("/").WantTasks(sim.Tasks(blue.ID)...)
	rig.Must(t, sim.FailHealthPath(tasks[0].ID, false))
	b.App("/shop").HTTP("/").AwaitTasks(tasks[0], tasks[2])
}

func sortedByTaskID(tasks []marathonsim.Task) []marathonsim.Task {
	slices.SortFunc(tasks, func(a, b marathonsim.Task) int { return strings.Compare(a.ID, b.ID) })
	return tasks
}

func TestOurOwnLinesDrawNoWarningFromHAProxy(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/a", 1), rig.WebApp("/b", 1, "0_REDIRECT_TO_HTTPS", "true"),
		rig.WebApp("/c", 1, "0_AUTH", "realm:alice:$6$salt$hash"), rig.App("/tcp", 1))
	b := rig.Serve(t, sim)
	b.App("/a").Scale(2) // from here on, 2.6 words its messages otherwise
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	b.WantNotLogged("haproxy: ", "stopped")
	b.WantNotLogged("haproxy: ", "exited")
	b.WantNotLogged("haproxy: ", "rule placed after")
	b.WantNotLogged("haproxy: ", "ignored")
}

func TestHardStopAfterEndsAnOldWorker(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1, "0_BACKEND_HEAD", "backend {backend}\n  mode http\n  timeout server 1h\n"))
	b := rig.Serve(t, sim, "--hard-stop-after", "1")
	old, finish := b.Worker(), b.App("/shop").HTTP("/").Hold()
	b.AddApp("/blog")
	rig.Await(t, "the old worker ends", func() bool { return rig.ProcessIsGone(old) })
	if finish() == nil {
		t.Error("the request outlived its worker")
	}
	b.App("/shop").HTTP("/").WantApp("/shop")
}

func TestReloadLogsAShortDiffAndKeepsArchives(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim, "--archive-versions", "2")
	var configs []string
	for _, id := range []string{"/a", "/b", "/c"} {
		configs = append(configs, b.Config())
		b.AddApp(id)
	}
	b.AwaitLogLines(1, "+ backend "+b.App("/a").Backend(), "server ")
	b.WantNotLogged("backend "+b.App("/shop").Backend(), "server ")
	archives, _ := filepath.Glob(filepath.Join(b.Dir, "archive", "*", "haproxy.cfg"))
	if len(archives) != 2 {
		t.Fatalf("archives %q, want 2", archives)
	}
	for i, path := range archives {
		if text, _ := os.ReadFile(path); string(text) != configs[1+i] {
			t.Errorf("%s is not the config that was replaced", path)
		}
	}

	b.Deploy(rig.WebApp("/wide", 60))
	b.App("/wide").HTTP("/").AwaitApp("/wide")
	b.AwaitLog("… and more")

	b.Deploy(rig.WebApp("/bad", 1, "0_BALANCE", "fastest"))
	b.AwaitError("/bad", "HAPROXY_0_BALANCE")
	if text, err := os.ReadFile(filepath.Join(b.Dir, "refused", "haproxy.cfg")); !strings.Contains(string(text), "balance fastest") {
		t.Errorf("the refused config was not kept: %v", err)
	}
}
