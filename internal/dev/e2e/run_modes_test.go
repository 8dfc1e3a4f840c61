package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestOneSyncReloadsAnExternalHAProxyOnlyForAChange(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2))
	b, command := rig.NewExternal(t, sim)
	b.App("/shop").HTTP("/").WantTasks(sim.Tasks("/shop")...)

	wantUnwritten := b.WatchConfig()
	b.Start().AwaitExit(0)
	if wantUnwritten(); command.Runs() != 0 {
		t.Error("the command ran although nothing had changed")
	}

	b.Deploy(rig.WebApp("/blog", 1), rig.WebApp("/bad", 1, "0_BALANCE", "fastest"))
	b.Start().AwaitExit(0)
	b.App("/blog").HTTP("/").WantApp("/blog")
	b.AwaitLogLines(1, "/bad: HAPROXY_0_BALANCE")

	worker := b.Worker()
	rig.Must(t, sim.Scale("/shop", 3))
	b.Start("--runtime-api").AwaitExit(0)
	b.App("/shop").HTTP("/").WantTasks(sim.Tasks("/shop")...)
	if b.Worker() != worker || !strings.Contains(b.Config(), sim.Tasks("/shop")[2].Addrs[0]) {
		t.Error("with --runtime-api, a new task must reach the worker and the file without a reload")
	}
}

func TestFollowingWithACommandUsesTheSocketOnlyIfAsked(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"command alone": nil, "runtime API": {"--runtime-api"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t, rig.WebApp("/shop", 2))
			b, command := rig.NewExternal(t, sim)
			b.Start(append(flags, "--sse")...).AwaitFollowing()
			load := b.App("/shop").HTTP("/").Load(4)
			b.App("/shop").Scale(3)
			if ran := command.Runs() > 0; ran != (flags == nil) {
				t.Errorf("the command ran %d times for a new task", command.Runs())
			}
			b.AddApp("/blog")
			b.Signal(syscall.SIGTERM)
			b.AwaitExit(0)
			load.Stop() // HAProxy is not ours to stop
		})
	}
}

func TestPollFollowsWithoutEventsAndLeavesAnUnchangedConfigAlone(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.New(t, sim)
	b.Env = []string{"POLL_INTERVAL=0.2"}
	b.Start("poll").AwaitReady()
	wantUnchanged := b.Watch()
	for range 3 {
		b.AwaitIncrease(rig.LastSync, func() {})
	}
	wantUnchanged()
	b.App("/shop").Scale(3)
	b.WantMetric(rig.Reloads, 1)
	b.AddApp("/blog")
	if n := sim.Requests(marathonsim.Events); n > 0 {
		t.Errorf("%d requests for events", n)
	}
}

func TestDryPrintsOnlyTheConfigAndNeedsNoHAProxy(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1), rig.WebApp("/bad", 1, "0_PORT", "80a"))
	for _, mode := range [][]string{nil, {"--sse"}, {"sse"}} {
		b := rig.New(t, sim)
		b.Start(append(mode, "--dry", "--haproxy-map", "--haproxy-bin", filepath.Join(b.Dir, "absent"))...)
		b.AwaitExit(0)
		if out := b.Stdout(); !strings.HasPrefix(out, "global\n") || !strings.Contains(out, sim.Tasks("/shop")[0].Addrs[0]) || strings.Contains(out, "80a") {
			t.Errorf("%q printed:\n%s", mode, out)
		}
		b.AwaitLogLines(1, "/bad: HAPROXY_0_PORT")
		if entries, _ := os.ReadDir(b.Dir); len(entries) > 0 {
			t.Errorf("%q wrote %v", mode, entries)
		}
	}
}

func TestFailingSyncExitsNonZeroAndSaysWhyOnce(t *testing.T) {
	t.Parallel()
	sim, down := rig.Marathon(t, rig.WebApp("/shop", 1), rig.WebApp("/bad", 1, "0_BALANCE", "fastest")), rig.Marathon(t)
	down.Break(marathonsim.Fetches, marathonsim.Status(403))
	failing, killed := rig.ReloadScript(t), rig.CheckScript(t)
	failing.On("fail")
	killed.On("kill")
	for name, c := range map[string]struct {
		sim        *marathonsim.Sim
		env, flags []string
		why        string
	}{
		"Marathon refuses": {sim: down, why: "403"},
		"no HAProxy":       {sim: sim, flags: []string{"--haproxy-bin", "/nonexistent/haproxy"}, why: "/nonexistent/haproxy"},
		"global template":  {sim: sim, env: []string{`HAPROXY_HTTP_FRONTEND_APPID_HEAD=  frobnicate on\n`}, why: "unknown keyword 'frobnicate'"},
		"no cleanup":       {sim: sim, flags: []string{"--skip-config-cleanup"}, why: "balance only supports"},
		"killed check":     {sim: sim, flags: []string{"--haproxy-bin", killed.Path}, why: "signal: killed"},
		"command":          {sim: sim, flags: []string{"--command", failing.Path, "--max-reload-retries", "2", "--reload-interval", "0"}, why: "out of order"},
	} {
		t.Run(name, func(t *testing.T) {
			b := rig.New(t, c.sim)
			b.Env = c.env
			b.Start(append([]string{"--command", "true", "--dont-bind-http-https"}, c.flags...)...).AwaitExit(1)
			b.AwaitLogLines(1, c.why)
			b.WantNotLogged("SIGHUP")
		})
	}
	if failing.Runs() != 3 {
		t.Errorf("the command ran %d times, want once and two retries", failing.Runs())
	}
}

func TestHAProxyOutOfReachDrawsNoWarningOnEachReload(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b, command := rig.New(t, sim), rig.ReloadScript(t)
	file := testbed.WriteFile(t, testbed.Dir(t), "file", "") // no folder can be made under it, as under /var without root
	b.Env = []string{`HAPROXY_HEAD=global\n  server-state-file ` + file + `/state/global\ndefaults\n  timeout client 1s\n`}
	b.Start("--sse", "--command", command.Path, "--skip-validation")
	for reloads := 1; reloads <= 3; reloads++ {
		rig.Await(t, "the command runs", func() bool { return command.Runs() >= reloads })
		rig.Must(t, sim.Scale("/shop", 1+reloads))
	}
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	b.WantNotLogged("server", " state")
}

func TestDryPrintsWithoutHAProxyAndTouchesNoFile(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1), rig.App("/bad", 1, "0_PORT", "none"))
	for _, args := range [][]string{{"--dry"}, {"--dry", "--haproxy-map", "--sse"}, {"sse", "--dry"}} {
		b := rig.New(t, sim)
		b.Env = []string{"HAPROXY_SSL_CERT=" + rig.NewCert(t, "shop.test").PEM()}
		if status := b.Start(append(args, "--haproxy-bin", "./absent")...).Wait(); status != 0 || !strings.Contains(b.Stdout(), "\nbackend shop_") {
			t.Errorf("%q: status %d, and printed:\n%s", args, status, b.Stdout())
		}
		if files, err := os.ReadDir(b.Dir); err != nil || len(files) > 0 {
			t.Errorf("%q left %v (%v)", args, files, err)
		}
	}
}
