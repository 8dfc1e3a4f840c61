package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestUntrustedMarathonStartsNoHAProxy(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{TLS: true}, rig.WebApp("/shop", 1))
	b := rig.New(t, sim).Start("sse")
	b.AwaitLog("--marathon-ca-cert", "--marathon-insecure")
	b.Stats("/_haproxy_health_check").WantNoAnswer()
	if n := sim.Requests(marathonsim.All); n > 0 {
		t.Errorf("%d requests went to a Marathon that is not trusted", n)
	}
	rig.Serve(t, sim, "--marathon-insecure").HTTP("shop.test", "/").WantApp("/shop")
}

func TestHealthCheckPassesOnlyOnceMarathonHasAnswered(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	heal := sim.Break(marathonsim.Fetches, marathonsim.Status(503))
	b := rig.New(t, sim).Start("sse", "--max-backoff", "1")
	b.AwaitLog("503 Service Unavailable")
	b.Stats("/_haproxy_health_check").WantNoAnswer()
	heal()
	b.Stats("/_haproxy_health_check").AwaitStatus(200)
	b.HTTP("shop.test", "/").WantApp("/shop")
}

func TestOldHAProxyGetsAWarning(t *testing.T) {
	t.Parallel()
	// The app has no frontend: the real HAProxy behind the script may refuse the name that an old one would get.
	sim := rig.Marathon(t, rig.App("/shop", 1, "0_FRONTEND_HEAD", ""))
	b := rig.New(t, sim)
	old := rig.NewScript(t, fmt.Sprintf("[ \"$1\" = -vv ] && exec echo 'HA-Proxy version 2.2.9'\nexec '%s' \"$@\"\n", testbed.HAProxy(t)))
	b.Start("--haproxy-bin", old.Path, "--dont-bind-http-https", "--command", "true").AwaitExit(0)
	b.AwaitLogLines(1, "HAProxy 2.2", "2.6")
	rig.WantMatches(t, b.Config(), "^backend shop_")
}

func TestRestartServesTheLastGoodConfigWhileMarathonIsDown(t *testing.T) {
	t.Parallel()
	// A task is killed while Marathon is down, and the balancer cannot know until its next retry.
	sim := rig.MarathonWith(t, marathonsim.Options{KillGrace: rig.UntilEndGrace}, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim, "--haproxy-map")
	b.App("/shop").Scale(3)
	b.App("/shop").AwaitServers()
	heal := sim.Break(marathonsim.All, marathonsim.Status(503))
	b.Signal(syscall.SIGKILL)
	b.Wait()

	awaitNotice := b.FakeSystemd()
	b.Start("sse", "--haproxy-map")
	awaitNotice("READY=1")
	b.App("/shop").HTTP("/").WantTasks(sim.Tasks("/shop")...)
	b.WantMetric(rig.LastSync, 0)
	b.WantMetric("marathon_lb_ready", 0)
	load, worker := b.App("/shop").HTTP("/").Load(4), b.Worker()

	second := rig.New(t, sim)
	second.Dir = b.Dir
	second.Start("sse").AwaitExit(1)
	second.AwaitLogLines(1, "another instance")

	rig.Must(t, sim.Scale("/shop", 2))
	heal()
	b.App("/shop").AwaitServed()
	b.App("/shop").EndGrace()
	b.AwaitReady()
	if load.Stop(); b.Worker() != worker {
		t.Error("Marathon's return cost a reload")
	}
}

func TestSystemdIsToldReadyOnceTrafficFlows(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.New(t, sim)
	awaitNotice := b.FakeSystemd()
	b.Start("sse")
	awaitNotice("READY=1")
	b.App("/shop").HTTP("/").WantApp("/shop")
	b.AddApp("/blog")
	b.Signal(syscall.SIGTERM)
	awaitNotice("STOPPING=1")
}
