package e2e

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

func TestTasksChangeWithoutAReload(t *testing.T) {
	t.Parallel()
	rolling := hostedApp("/rolling", 3)
	rolling.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	sim := rig.Marathon(t, rolling, hostedApp("/slow", 1), hostedApp("/drift", 2), hostedApp("/zero", 0),
		hostedApp("/custom", 1, "0_BACKEND_SERVER_OPTIONS", "  server {serverName} {host_ipv4}:{port} maxconn 77\n"))
	b := rig.Serve(t, sim, "--keep-empty-backends", "--health-check")
	worker := b.Worker()

	t.Run("rolling replacement under load", func(t *testing.T) {
		load := viaHost(b, "/rolling").Load(6)
		for range 6 {
			oldest := sim.Tasks("/rolling")[0]
			rig.Must(t, sim.Kill(oldest.ID))
			viaHost(b, "/rolling").AwaitTasks(sim.Tasks("/rolling")...)
		}
		rig.Must(t, sim.Restart("/rolling"))
		awaitServers(t, sim, b, "/rolling")
		load.Stop()
	})
	t.Run("custom server template", func(t *testing.T) {
		scaleHostedApp(t, sim, b, "/custom", 3)
		limits := slices.Collect(maps.Values(serverStats(t, b, backendOfApp(t, sim, "/custom"), "slim")))
		if !slices.Equal(limits, []string{"77", "77", "77"}) {
			t.Errorf("the servers' maxconn is %q", limits)
		}
	})
	t.Run("removed server finishes its request and is then deleted", func(t *testing.T) {
		leaving, finish := sim.Tasks("/slow")[0], requestInFlight(t, sim, viaHost(b, "/slow"))
		rig.Must(t, sim.Kill(leaving.ID))
		viaHost(b, "/slow").AwaitTasks(sim.Tasks("/slow")...)
		// Another server is removed and deleted meanwhile, so there has been a chance to delete this one.
		scaleHostedApp(t, sim, b, "/custom", 1)
		awaitServers(t, sim, b, "/custom")
		if status := serverStats(t, b, backendOfApp(t, sim, "/slow"), "status")[serverOfTask(leaving)]; status != "MAINT" {
			t.Errorf("the busy server is %q, want MAINT", status)
		}
		rig.Must(t, finish())
		awaitServers(t, sim, b, "/slow")
	})
	t.Run("drift is mended", func(t *testing.T) {
		backend, tasks := backendOfApp(t, sim, "/drift"), sim.Tasks("/drift")
		lost := backend + "/" + serverOfTask(tasks[0])
		b.Admin("set server " + lost + " state maint")
		if reply := b.Admin("del server "+lost) + b.Admin("add server "+backend+"/stray "+tasks[1].Addrs[0]); !strings.Contains(reply, "deleted") || !strings.Contains(reply, "registered") {
			t.Fatal(reply)
		}
		b.Signal(syscall.SIGHUP)
		awaitServers(t, sim, b, "/drift")
		viaHost(b, "/drift").AwaitTasks(tasks...)
		b.AwaitLog("drifted")
	})
	t.Run("from and to zero", func(t *testing.T) {
		scaleHostedApp(t, sim, b, "/zero", 2)
		rig.Must(t, sim.Scale("/zero", 0))
		awaitServers(t, sim, b, "/zero")
		rig.Must(t, b.Port(rig.ServicePort(t, sim, "/zero", 0), "/").HasStatus(503))
	})
	if b.Worker() != worker {
		t.Error("HAProxy was reloaded")
	}
}

func TestWhatTheSocketCannotDoFallsBackToAReload(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/static", 1, "0_BALANCE", "static-rr"), hostedApp("/sticky", 1, "0_STICKY", "true"),
		hostedApp("/defaults", 1, "0_BACKEND_HEAD", "backend {backend}\n  mode http\n  balance roundrobin\n  default-server maxconn 9\n"),
		hostedApp("/fixed", 1, "0_BACKEND_SERVER_OPTIONS", "  server only {host_ipv4}:{port}\n"))
	b := rig.Serve(t, sim)
	for id, reason := range map[string]string{"/static": "balance static-rr", "/defaults": "default-server"} {
		load := viaHost(b, id).Load(2)
		scaleHostedApp(t, sim, b, id, 2)
		load.Stop()
		wantLogLines(t, b, 1, "reloading: backend "+backendOfApp(t, sim, id), reason)
	}

	rig.Must(t, sim.Restart("/fixed"))
	viaHost(b, "/fixed").AwaitTasks(sim.Tasks("/fixed")...)
	b.AwaitLog("reloading: ", "backend "+backendOfApp(t, sim, "/fixed"))

	scaleHostedApp(t, sim, b, "/sticky", 2)
	binary, err := process.Find(t.Context(), testbed.HAProxy(t))
	rig.Must(t, err)
	if reloaded := b.Logged("reloading: backend "+backendOfApp(t, sim, "/sticky"), "cookie") > 0; reloaded == binary.Version.AtLeast(3, 0) {
		t.Errorf("reloaded for a cookie on HAProxy %s: %v", binary.Version, reloaded)
	}
	added, cookie := sim.Tasks("/sticky")[1], ""
	awaitTrue(t, "the new task sets a cookie", func() bool {
		response := viaHost(b, "/sticky").Get()
		cookie, _, _ = strings.Cut(response.Header.Get("Set-Cookie"), ";")
		return response.Echo.TaskID == added.ID
	})
	rig.Must(t, viaHost(b, "/sticky").With("Cookie", cookie).Spreads(added))
}

func TestUnexpectedReplyFallsBackToAReload(t *testing.T) {
	t.Parallel()
	app := hostedApp("/shop", 2)
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	sim := rig.Marathon(t, app)
	b := rig.Serve(t, sim, "--health-check")
	backend, tasks := backendOfApp(t, sim, "/shop"), sim.Tasks("/shop")
	id, load := serverStats(t, b, backend, "sid")[serverOfTask(tasks[0])], viaHost(b, "/shop").Load(2)

	lists := sim.HoldAnswers(marathonsim.ListApps) // a resync would mend the drift first
	defer lists.Release()
	rig.Must(t, sim.SetHealth(tasks[0].ID, false))
	rig.Must(t, lists.Wait(t.Context(), 1))
	awaitTrue(t, "the server is deleted", func() bool { return len(serverStats(t, b, backend, "sid")) == 1 })
	b.Admin("add server " + backend + "/squatter " + tasks[1].Addrs[0] + " id " + id)
	rig.Must(t, sim.SetHealth(tasks[0].ID, true))
	viaHost(b, "/shop").AwaitTasks(tasks...)
	load.Stop()
	wantLogLines(t, b, 1, "reloading: ", "HAProxy answered add server")
}
