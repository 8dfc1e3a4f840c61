package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

const balanceLabel, badBalance = "HAPROXY_0_BALANCE", "leastcon"

func TestZddChecksTheDefinitionFirst(t *testing.T) {
	t.Parallel()
	zddScenarios(t, newZddCluster(t, marathonsim.Options{}), 2, map[string]func(*testing.T, *zddGroup){
		"label that HAProxy refuses": func(_ *testing.T, g *zddGroup) {
			g.launch().app.Labels[balanceLabel] = badBalance
			g.zdd("-f").exits(2, balanceLabel, badBalance, "--skip-check")
			g.zdd("--dry-run").exits(2, balanceLabel)
			g.wrote("")
			g.endsWith(2, -1)
		},
		"machine without HAProxy": func(_ *testing.T, g *zddGroup) {
			const none = "--check-flags=--haproxy-bin no-such-haproxy"
			g.zdd("--dry-run", none).exits(0, "`haproxy -c` was not run")
			g.app.Labels["HAPROXY_0_MODE"] = "htp"
			g.zdd("--dry-run", none).exits(2, "HAPROXY_0_MODE")
		},
		"balancers with other templates": func(t *testing.T, g *zddGroup) {
			g.app.Labels["HAPROXY_0_BACKEND_HTTP_OPTIONS"] = "  errorfiles pages\n"
			g.zdd("--dry-run").exits(2, "pages", "--check-flags")
			dir := t.TempDir()
			testbed.WriteFile(t, dir, "HAPROXY_HEAD", "global\ndefaults\n  timeout connect 1s\n  timeout client 1s\n  timeout server 1s\nhttp-errors pages\n")
			g.zdd("--dry-run", "--check-flags", "--templates-dir '"+dir+"'").exits(0)
			g.zdd("-f", "--skip-check").exits(0)
			g.zdd("--dry-run").exits(0, "pages", g.id("blue")+" has this error too")
			g.zdd("--dry-run", "--check-flags=--no-such-flag").exits(2, "no-such-flag")
		},
	})
}

func TestZddKeepsTheOldColourIfABalancerRefusesTheNewLabels(t *testing.T) {
	t.Parallel()
	// The trial of new labels lasts a tenth of --max-wait, unless a balancer refuses them.
	refuse := func(g *zddGroup, flags ...string) {
		g.app.Labels[balanceLabel] = badBalance
		g.zdd(append(flags, "-f", "--skip-check", "-w", "600")...).exits(2, "the balancer at 127.0.0.", balanceLabel, "rolled back to "+g.id("blue"))
		for _, b := range g.balancers {
			b.AwaitNoError("/" + g.name)
		}
	}
	zddScenarios(t, newZddCluster(t, marathonsim.Options{}), 2, map[string]func(*testing.T, *zddGroup){
		"at the first kill": func(_ *testing.T, g *zddGroup) {
			refuse(g.launch())
			g.wrote("create green 1, kill blue 1, scale blue 2, delete green")
			g.endsWith(2, -1)
		},
		"before a delete that no kill precedes": func(_ *testing.T, g *zddGroup) {
			refuse(g.launch(), "-i", "2")
			g.wrote("create green 2, kill blue 2, scale blue 1, kill green 1, scale blue 2, delete green")
			g.endsWith(2, -1)
		},
		"without last good labels to fall back on": func(_ *testing.T, g *zddGroup) {
			g.zdd("-f").exits(0)
			g.has(2, -1)
			g.app.Labels["HAPROXY_0_BACKEND_NETWORK_ALLOWED_ACL"], g.mayBeExcluded = "127.0.0.0/8", true
			refuse(g)
			g.has(2, -1)
		},
		"but not if they are good": func(_ *testing.T, g *zddGroup) {
			g.launch().app.Labels[balanceLabel] = "random"
			g.zdd("-f", "-w", "20").exits(0, "waiting for the balancers to try the labels of "+g.id("green"))
			g.wrote("create green 1, kill blue 1, scale green 2, delete blue")
			g.endsWith(-1, 2)
		},
	})
}

func TestZddReplacesAColourThatBalancersExclude(t *testing.T) {
	t.Parallel()
	correct := func(g *zddGroup) {
		g.app.Labels[balanceLabel], g.mayBeExcluded = "random", true
		g.zdd("-f", "-w", "20").exits(0, balanceLabel)
		g.wrote("create green 1, kill blue 1, scale green 2, delete blue")
		g.has(-1, 2)
	}
	t.Run("all of them", func(t *testing.T) {
		t.Parallel()
		g := newZddCluster(t, marathonsim.Options{}).group(t, "shop", 2)
		g.app.Labels[balanceLabel] = badBalance
		g.zdd("-f", "--skip-check").exits(0)
		g.wrote("create blue 2")
		for _, b := range g.balancers {
			b.AwaitError("/shop", balanceLabel)
		}
		g.zdd("-f").exits(2, "a balancer would not serve "+g.id("green"))
		correct(g)
	})
	t.Run("one that has lost its last good labels", func(t *testing.T) {
		t.Parallel()
		g := newZddCluster(t, marathonsim.Options{}).group(t, "shop", 2)
		g.zdd("-f").exits(0)
		g.wrote("create blue 2")
		g.has(2, -1)
		blue, _ := g.sim.Info(g.id("blue"))
		blue.Labels[balanceLabel] = badBalance
		broken := g.app
		broken.ID, broken.Labels = blue.ID, blue.Labels
		rig.Must(t, g.sim.Deploy(broken))
		g.balancers[0].AwaitError("/shop", balanceLabel, "last good labels")
		g.has(2, -1)

		restarted := g.balancers[1]
		restarted.Signal(syscall.SIGTERM)
		restarted.AwaitExit(0)
		restarted.EmptyStateFolder()
		if p := restarted.Serve("--health-check").AwaitError("/shop", balanceLabel); strings.Contains(p.Message, "last good") {
			t.Fatalf("the restarted balancer still serves the app: %v", p)
		}
		load := g.balancers[0].HTTP("shop.test", "/?sleep=80ms").Load(4)
		correct(g)
		load.Stop()
	})
}
