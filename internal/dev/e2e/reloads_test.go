package e2e

import (
	"fmt"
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
		sim := rig.Marathon(t, hostedApp("/shop", 2))
		b := rig.Serve(t, sim, flags...)
		loads := []*rig.Load{viaHost(b, "/shop").Load(4), b.Port(rig.ServicePort(t, sim, "/shop", 0), "/").Load(2)}
		for i := range 10 {
			addHostedApp(t, sim, b, fmt.Sprint("/new", i))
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
	app := hostedApp("/shop", 3)
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath, IntervalSeconds: 1}}
	blue, green := drainingPair(testbed.Port(t), 2, 1)
	sim := rig.Marathon(t, app, blue)
	b := rig.Serve(t, sim)
	backend, tasks := backendOfApp(t, sim, "/shop"), sim.Tasks("/shop")
	sick, resting := serverOfTask(tasks[0]), serverOfTask(tasks[1])
	rig.Must(t, sim.FailHealthPath(tasks[0].ID, true))
	b.Admin("set server " + backend + "/" + resting + " state maint")
	rig.Must(t, sim.Deploy(green))
	viaHost(b, "/pair").AwaitTasks(slices.Concat(sortedByTaskID(sim.Tasks(blue.ID))[1:], sim.Tasks(green.ID))...)
	awaitTrue(t, "the check fails", func() bool { return serverStats(t, b, backend, "status")[sick] == "DOWN" })

	load := viaHost(b, "/shop").Load(4)
	for _, id := range []string{"/a", "/b"} {
		addHostedApp(t, sim, b, id)
		load.Progress()
		if sessions := serverStats(t, b, backend, "stot"); sessions[sick] != "0" || sessions[resting] != "0" {
			t.Errorf("the new worker sent requests to %s or %s: %v", sick, resting, sessions)
		}
	}
	load.Stop()

	rig.Must(t, sim.Delete(green.ID))
	viaHost(b, "/pair").AwaitTasks(sim.Tasks(blue.ID)...)
	addHostedApp(t, sim, b, "/c")
	rig.Must(t, viaHost(b, "/pair").Spreads(sim.Tasks(blue.ID)...))
	rig.Must(t, sim.FailHealthPath(tasks[0].ID, false))
	viaHost(b, "/shop").AwaitTasks(tasks[0], tasks[2])
}

func sortedByTaskID(tasks []marathonsim.Task) []marathonsim.Task {
	slices.SortFunc(tasks, func(a, b marathonsim.Task) int { return strings.Compare(a.ID, b.ID) })
	return tasks
}

func TestOurOwnLinesDrawNoWarningFromHAProxy(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/a", 1), hostedApp("/b", 1, "0_REDIRECT_TO_HTTPS", "true"),
		hostedApp("/c", 1, "0_AUTH", "realm:alice:$6$salt$hash"), rig.App("/tcp", 1))
	b := rig.Serve(t, sim)
	scaleHostedApp(t, sim, b, "/a", 2) // from here on, 2.6 words its messages otherwise
	b.Signal(syscall.SIGTERM)
	wantExitStatus(t, b, 0)
	wantLogLines(t, b, 0, "haproxy: ", "stopped")
	wantLogLines(t, b, 0, "haproxy: ", "exited")
	wantLogLines(t, b, 0, "haproxy: ", "rule placed after")
	wantLogLines(t, b, 0, "haproxy: ", "ignored")
}

func TestHardStopAfterEndsAnOldWorker(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1, "0_BACKEND_HEAD", "backend {backend}\n  mode http\n  timeout server 1h\n"))
	b := rig.Serve(t, sim, "--hard-stop-after", "1")
	old, finish := b.Worker(), requestInFlight(t, sim, viaHost(b, "/shop"))
	addHostedApp(t, sim, b, "/blog")
	awaitTrue(t, "the old worker ends", func() bool { return processIsGone(old) })
	if finish() == nil {
		t.Error("the request outlived its worker")
	}
	rig.Must(t, viaHost(b, "/shop").Reaches("/shop"))
}
