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

func TestOneSyncReloadsAnOutsideHAProxyOnlyForAChange(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 2))
	o := newOutsider(t, sim)
	rig.Must(t, viaHost(o.Balancer, "/shop").Spreads(sim.Tasks("/shop")...))

	wantUnwritten := o.WatchConfig()
	wantExitStatus(t, o.run(), 0)
	if wantUnwritten(); o.command.runs() != 0 {
		t.Error("the command ran although nothing had changed")
	}

	rig.Must(t, sim.Deploy(hostedApp("/blog", 1), hostedApp("/bad", 1, "0_BALANCE", "fastest")))
	b := o.run()
	wantExitStatus(t, b, 0)
	rig.Must(t, viaHost(b, "/blog").Reaches("/blog"))
	wantLogLines(t, b, 1, "/bad: HAPROXY_0_BALANCE")

	worker := b.Worker()
	rig.Must(t, sim.Scale("/shop", 3))
	wantExitStatus(t, o.run("--runtime-api"), 0)
	rig.Must(t, viaHost(b, "/shop").Spreads(sim.Tasks("/shop")...))
	if b.Worker() != worker || !strings.Contains(b.Config(), sim.Tasks("/shop")[2].Addrs[0]) {
		t.Error("with --runtime-api, a new task must reach the worker and the file without a reload")
	}
}

func TestFollowingWithACommandUsesTheSocketOnlyIfAsked(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"command alone": nil, "runtime API": {"--runtime-api"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t, hostedApp("/shop", 2))
			o := newOutsider(t, sim)
			b := o.follow(flags...)
			load := viaHost(b, "/shop").Load(4)
			scaleHostedApp(t, sim, b, "/shop", 3)
			if ran := o.command.runs() > 0; ran != (flags == nil) {
				t.Errorf("the command ran %d times for a new task", o.command.runs())
			}
			addHostedApp(t, sim, b, "/blog")
			b.Signal(syscall.SIGTERM)
			wantExitStatus(t, b, 0)
			load.Stop() // HAProxy is not ours to stop
		})
	}
}

func TestPollFollowsWithoutEventsAndLeavesAnUnchangedConfigAlone(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.New(t, sim)
	b.Env = []string{"POLL_INTERVAL=0.2"}
	b.Start("poll").AwaitReady()
	wantUnwritten := b.WatchConfig()
	for range 3 {
		awaitResyncAfter(b, func() {})
	}
	wantUnwritten()
	scaleHostedApp(t, sim, b, "/shop", 3)
	wantLogLines(t, b, 1, "reloading: ")
	addHostedApp(t, sim, b, "/blog")
	if n := sim.Requests(marathonsim.Events); n > 0 {
		t.Errorf("%d requests for events", n)
	}
}

func TestReloadLogsAShortDiffAndKeepsArchives(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.Serve(t, sim, "--archive-versions", "2")
	var configs []string
	for _, id := range []string{"/a", "/b", "/c"} {
		configs = append(configs, b.Config())
		addHostedApp(t, sim, b, id)
	}
	wantLogLines(t, b, 1, "+ backend "+backendOfApp(t, sim, "/a"), "server ")
	wantLogLines(t, b, 0, "backend "+backendOfApp(t, sim, "/shop"), "server ")
	archives, _ := filepath.Glob(filepath.Join(b.Dir, "archive", "*", "haproxy.cfg"))
	if len(archives) != 2 {
		t.Fatalf("archives %q, want 2", archives)
	}
	for i, path := range archives {
		if text, _ := os.ReadFile(path); string(text) != configs[1+i] {
			t.Errorf("%s is not the config that was replaced", path)
		}
	}

	rig.Must(t, sim.Deploy(hostedApp("/wide", 60)))
	viaHost(b, "/wide").AwaitApp("/wide")
	b.AwaitLog("… and more")

	rig.Must(t, sim.Deploy(hostedApp("/bad", 1, "0_BALANCE", "fastest")))
	b.AwaitLog("/bad: HAPROXY_0_BALANCE")
	if text, err := os.ReadFile(filepath.Join(b.Dir, "refused", "haproxy.cfg")); !strings.Contains(string(text), "balance fastest") {
		t.Errorf("the refused config was not kept: %v", err)
	}
}

func TestDryPrintsOnlyTheConfigAndNeedsNoHAProxy(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1), hostedApp("/bad", 1, "0_PORT", "80a"))
	for _, mode := range [][]string{nil, {"--sse"}, {"sse"}} {
		b := rig.New(t, sim)
		b.Start(append(mode, "--dry", "--haproxy-map", "--haproxy-bin", filepath.Join(b.Dir, "absent"))...)
		wantExitStatus(t, b, 0)
		if out := b.Stdout(); !strings.HasPrefix(out, "global\n") || !strings.Contains(out, sim.Tasks("/shop")[0].Addrs[0]) || strings.Contains(out, "80a") {
			t.Errorf("%q printed:\n%s", mode, out)
		}
		wantLogLines(t, b, 1, "/bad: HAPROXY_0_PORT")
		if entries, _ := os.ReadDir(b.Dir); len(entries) > 0 {
			t.Errorf("%q wrote %v", mode, entries)
		}
	}
}

func TestFailingSyncExitsNonZeroAndSaysWhyOnce(t *testing.T) {
	t.Parallel()
	sim, down := rig.Marathon(t, hostedApp("/shop", 1), hostedApp("/bad", 1, "0_BALANCE", "fastest")), rig.Marathon(t)
	down.Break(marathonsim.Fetches, marathonsim.Status(403))
	failing, killed := reloadCommand(t), countedChecks(t)
	failing.set("fail", "")
	killed.set("kill", "")
	for name, c := range map[string]struct {
		sim        *marathonsim.Sim
		env, flags []string
		why        string
	}{
		"Marathon refuses": {sim: down, why: "403"},
		"no HAProxy":       {sim: sim, flags: []string{"--haproxy-bin", "/nonexistent/haproxy"}, why: "find HAProxy"},
		"global template":  {sim: sim, env: []string{`HAPROXY_HTTP_FRONTEND_APPID_HEAD=  frobnicate on\n`}, why: "unknown keyword 'frobnicate'"},
		"no cleanup":       {sim: sim, flags: []string{"--skip-config-cleanup"}, why: "balance only supports"},
		"killed check":     {sim: sim, flags: []string{"--haproxy-bin", killed.path}, why: "signal: killed"},
		"command":          {sim: sim, flags: []string{"--command", failing.path, "--max-reload-retries", "2", "--reload-interval", "0"}, why: "out of order"},
	} {
		t.Run(name, func(t *testing.T) {
			b := rig.New(t, c.sim)
			b.Env = c.env
			wantExitStatus(t, b.Start(append([]string{"--command", "true", "--dont-bind-http-https"}, c.flags...)...), 1)
			wantLogLines(t, b, 1, c.why)
			wantLogLines(t, b, 0, "SIGHUP")
		})
	}
	if failing.runs() != 3 {
		t.Errorf("the command ran %d times, want once and two retries", failing.runs())
	}
}

func TestHAProxyOutOfReachDrawsNoWarningOnEachReload(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b, command := rig.New(t, sim), reloadCommand(t)
	file := filepath.Join(testbed.Dir(t), "file") // no folder can be made under it, as under /var without root
	rig.Must(t, os.WriteFile(file, nil, 0o600))
	b.Env = []string{`HAPROXY_HEAD=global\n  server-state-file ` + file + `/state/global\ndefaults\n  timeout client 1s\n`}
	b.Start("--sse", "--command", command.path, "--skip-validation")
	for reloads := 1; reloads <= 3; reloads++ {
		awaitTrue(t, "the command runs", func() bool { return command.runs() >= reloads })
		rig.Must(t, sim.Scale("/shop", 1+reloads))
	}
	b.Signal(syscall.SIGTERM)
	wantExitStatus(t, b, 0)
	wantLogLines(t, b, 0, "server state")
	wantLogLines(t, b, 0, "servers' state")
}
