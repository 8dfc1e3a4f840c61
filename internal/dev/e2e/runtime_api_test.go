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
	rolling := rig.WebApp("/rolling", 3)
	rolling.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	sim := rig.Marathon(t, rolling, rig.WebApp("/slow", 1), rig.WebApp("/tampered", 2), rig.WebApp("/zero", 0),
		rig.WebApp("/custom", 1, "0_BACKEND_SERVER_OPTIONS", "  server {serverName} {host_ipv4}:{port} maxconn 77\n"))
	b := rig.Serve(t, sim, "--keep-empty-backends", "--health-check")
	worker := b.Worker()

	t.Run("rolling replacement under load", func(t *testing.T) {
		load := b.App("/rolling").HTTP("/").Load(6)
		for range 6 {
			oldest := sim.Tasks("/rolling")[0]
			rig.Must(t, sim.Kill(oldest.ID))
			b.App("/rolling").AwaitServed()
		}
		rig.Must(t, sim.Restart("/rolling"))
		b.App("/rolling").AwaitServers()
		load.Stop()
	})
	t.Run("custom server template", func(t *testing.T) {
		b.App("/custom").Scale(3)
		limits := slices.Collect(maps.Values(b.App("/custom").ServerStats("slim")))
		if !slices.Equal(limits, []string{"77", "77", "77"}) {
			t.Errorf("the servers' maxconn is %q", limits)
		}
	})
	t.Run("removed server finishes its request and is then deleted", func(t *testing.T) {
		leaving, finish := sim.Tasks("/slow")[0], b.App("/slow").HTTP("/").Hold()
		rig.Must(t, sim.Kill(leaving.ID))
		b.App("/slow").AwaitServed()
		// Another server is removed and deleted meanwhile, so there has been a chance to delete this one.
		b.App("/custom").Scale(1)
		b.App("/custom").AwaitServers()
		if status := b.App("/slow").ServerStats("status")[rig.ServerName(leaving)]; status != "MAINT" {
			t.Errorf("the busy server is %q, want MAINT", status)
		}
		rig.Must(t, finish())
		b.App("/slow").AwaitServers()
	})
	t.Run("servers that were changed by hand are put right", func(t *testing.T) {
		backend, tasks := b.App("/tampered").Backend(), sim.Tasks("/tampered")
		lost := backend + "/" + rig.ServerName(tasks[0])
		b.Admin("set server " + lost + " state maint")
		if reply := b.Admin("del server "+lost) + b.Admin("add server "+backend+"/stray "+tasks[1].Addrs[0]); !strings.Contains(reply, "deleted") || !strings.Contains(reply, "registered") {
			t.Fatal(reply)
		}
		b.Signal(syscall.SIGHUP)
		b.App("/tampered").AwaitServers()
		b.App("/tampered").HTTP("/").AwaitTasks(tasks...)
		b.AwaitLog("drift") // only the log tells an operator that the changes were undone
	})
	t.Run("from and to zero", func(t *testing.T) {
		b.App("/zero").Scale(2)
		rig.Must(t, sim.Scale("/zero", 0))
		b.App("/zero").AwaitServers()
		b.App("/zero").Port(0).WantStatus(503)
	})
	if b.Worker() != worker {
		t.Error("HAProxy was reloaded")
	}
}

func TestWhatTheSocketCannotDoFallsBackToAReload(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/static", 1, "0_BALANCE", "static-rr"), rig.WebApp("/sticky", 1, "0_STICKY", "true"),
		rig.WebApp("/defaults", 1, "0_BACKEND_HEAD", "backend {backend}\n  mode http\n  balance roundrobin\n  default-server on-marked-down shutdown-sessions\n"),
		rig.WebApp("/fixed", 1, "0_BACKEND_SERVER_OPTIONS", "  server only {host_ipv4}:{port}\n"))
	b := rig.Serve(t, sim)
	for id, reason := range map[string]string{"/static": "balance static-rr", "/defaults": "on-marked-down"} {
		load := b.App(id).HTTP("/").Load(2)
		b.App(id).Scale(2)
		load.Stop()
		b.AwaitReloads(1, "backend "+b.App(id).Backend(), reason)
	}

	rig.Must(t, sim.Restart("/fixed"))
	b.App("/fixed").AwaitServed()
	b.AwaitStatusJSON("a reload for /fixed", func(s rig.StatusJSON) bool {
		return len(s.ReloadReasons("backend "+b.App("/fixed").Backend())) > 0
	})

	b.App("/sticky").Scale(2)
	binary, err := process.Find(t.Context(), testbed.HAProxy(t))
	rig.Must(t, err)
	b.AwaitCaughtUp()
	reloads := 1
	if binary.Version.AtLeast(3, 0) { // it can add a server with a cookie
		reloads = 0
	}
	b.AwaitReloads(reloads, "backend "+b.App("/sticky").Backend(), "cookie")
	added, cookie := sim.Tasks("/sticky")[1], ""
	rig.Await(t, "the new task sets a cookie", func() bool {
		response := b.App("/sticky").HTTP("/").Get()
		cookie, _, _ = strings.Cut(response.Header.Get("Set-Cookie"), ";")
		return response.Echo.TaskID == added.ID
	})
	b.App("/sticky").HTTP("/").With("Cookie", cookie).WantTasks(added)
}

func TestUnexpectedReplyFallsBackToAReload(t *testing.T) {
	t.Parallel()
	app := rig.WebApp("/shop", 2)
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	sim := rig.Marathon(t, app)
	b := rig.Serve(t, sim, "--health-check")
	backend, tasks := b.App("/shop").Backend(), sim.Tasks("/shop")
	server, load := backend+"/"+rig.ServerName(tasks[0]), b.App("/shop").HTTP("/").Load(2)

	lists := sim.HoldAnswers(marathonsim.ListApps) // a resync would undo these commands first
	defer lists.Release()
	b.Admin("add server " + backend + "/extra " + tasks[1].Addrs[0] + " track " + server) // so HAProxy will not delete that one
	rig.Must(t, sim.SetHealth(tasks[0].ID, false))
	b.App("/shop").HTTP("/").AwaitTasks(tasks[1])
	b.Admin("set server " + server + " addr 127.0.0.2")
	rig.Must(t, sim.SetHealth(tasks[0].ID, true))
	b.App("/shop").HTTP("/").AwaitTasks(tasks...)
	load.Stop()
	b.AwaitReloads(1, "HAProxy answered del server")
}
