package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestKilledHAProxyIsRestartedAndUpdatesResume(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.Serve(t, sim)
	for deaths, victim := range []int{1, 0} { // the worker, then the master
		pids := proxyPIDs(t, b)
		rig.Must(t, syscall.Kill(pids[victim], syscall.SIGKILL))
		rig.Must(t, sim.Scale("/shop", 2+deaths))
		awaitTrue(t, "HAProxy runs again", func() bool { return b.Logged("HAProxy is running again") > deaths })
		viaHost(b, "/shop").AwaitTasks(sim.Tasks("/shop")...)
		b.AwaitReady()
		wantLogLines(t, b, 1+deaths, "HAProxy has died")
	}
	addHostedApp(t, sim, b, "/blog")
	b.AwaitMetric(`marathon_lb_problems{severity="error"}`, func(n float64) bool { return n == 0 })
}

func TestHAProxyKilledDuringACheckLeavesNoProblemBehind(t *testing.T) {
	t.Parallel()
	sim, checks := rig.Marathon(t, hostedApp("/shop", 1)), countedChecks(t)
	b := rig.Serve(t, sim, "--haproxy-bin", checks.path)
	master := proxyPIDs(t, b)[0]
	checks.set("hold", "")
	checks.unset("runs")
	rig.Must(t, sim.Deploy(hostedApp("/blog", 1)))
	awaitTrue(t, "a check begins", func() bool { return checks.runs() > 0 })
	rig.Must(t, syscall.Kill(master, syscall.SIGKILL))
	viaHost(b, "/shop").AwaitApp("/shop") // while the check is still held up
	checks.unset("hold")
	viaHost(b, "/blog").AwaitApp("/blog")
	wantLogLines(t, b, 1, "HAProxy has died")
	b.AwaitMetric(`marathon_lb_problems{severity="error"}`, func(n float64) bool { return n == 0 })
}

func TestBusyServicePortCostsOnlyItsFrontendUntilItIsFree(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T, *marathonsim.Sim) *rig.Balancer{
		"our HAProxy": func(t *testing.T, sim *marathonsim.Sim) *rig.Balancer { return rig.Serve(t, sim) },
		"an outside one": func(t *testing.T, sim *marathonsim.Sim) *rig.Balancer {
			o := newOutsider(t, sim)
			rig.Must(t, os.Remove(o.ConfigPath())) // so that only the kernel can tell whose the ports are
			return o.follow()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			port := testbed.Port(t)
			sim := rig.Marathon(t, hostedApp("/shop", 1))
			b := start(t, sim)
			load := b.Port(rig.ServicePort(t, sim, "/shop", 0), "/").Load(4)
			squatter, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
			rig.Must(t, err)
			defer squatter.Close()
			rig.Must(t, sim.Deploy(hostedApp("/blog", 1, "0_PORT", strconv.Itoa(port))))
			viaHost(b, "/blog").AwaitApp("/blog")
			rig.Must(t, squatter.Close())
			b.Port(port, "/").AwaitApp("/blog")

			// The port passes to another app while HAProxy holds it.
			unmute := sim.MuteEvents()
			rig.Must(t, sim.Delete("/blog"))
			rig.Must(t, sim.Deploy(hostedApp("/heir", 1, "0_PORT", strconv.Itoa(port))))
			unmute()
			b.Signal(syscall.SIGHUP)
			b.Port(port, "/").AwaitApp("/heir")
			load.Stop()
			wantLogLines(t, b, 1, "in use by another program")
			wantLogLines(t, b, 1, "/blog: ", "in use by another program")
			b.AwaitMetric(`marathon_lb_failures_total{kind="reload"}`, func(n float64) bool { return n == 0 })
		})
	}
}

func TestFailedReloadIsRetriedAndLeavesFilesThatStart(t *testing.T) {
	t.Parallel()
	sim, checks, cert := rig.Marathon(t, hostedApp("/shop", 1)), countedChecks(t), filepath.Join(testbed.Dir(t), "late.pem")
	b := rig.Serve(t, sim, "--skip-validation", "--haproxy-bin", checks.path, "--reload-interval", "1", "--max-reload-retries", "-1")
	load := viaHost(b, "/shop").Load(4)
	rig.Must(t, sim.Deploy(hostedApp("/late", 1, "0_SSL_CERT", cert)))
	awaitFailures(b, "reload", 2)
	scaleHostedApp(t, sim, b, "/shop", 2)
	awaitTrue(t, "the file is what runs", func() bool {
		config := b.Config()
		return !strings.Contains(config, cert) && strings.Contains(config, sim.Tasks("/shop")[1].Addrs[0])
	})
	issueCertFile(t, cert, "late.test")
	viaHost(b, "/late").AwaitApp("/late")
	load.Stop()
	wantLogLines(t, b, 1, "reload HAProxy: ", "late.pem")
	wantLogLines(t, b, 2, "reloading: ")
	wantLogLines(t, b, 1, "HAProxy has loaded the config")
	if checks.runs() > 0 {
		t.Errorf("%d checks under --skip-validation", checks.runs())
	}
}

func TestFailedCommandIsRetriedThoughTheFileIsInPlace(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	o := newOutsider(t, sim)
	load := viaHost(o.Balancer, "/shop").Load(4)

	o.command.set("fail", "")
	rig.Must(t, sim.Deploy(hostedApp("/blog", 1)))
	wantExitStatus(t, o.run("--max-reload-retries", "0"), 1)
	o.command.unset("fail")
	wantUnwritten := o.WatchConfig()
	wantExitStatus(t, o.run(), 0)
	wantUnwritten()
	rig.Must(t, viaHost(o.Balancer, "/blog").Reaches("/blog"))

	b := o.follow("--reload-interval", "0.2", "--max-reload-retries", "-1")
	o.command.set("fail", "")
	rig.Must(t, sim.Deploy(hostedApp("/wiki", 1)))
	awaitFailures(b, "reload", 3)
	o.command.unset("fail")
	viaHost(b, "/wiki").AwaitApp("/wiki")
	load.Stop()
	wantLogLines(t, b, 1, "out of order")
}

func TestReloadThatWasGivenUpIsTriedAgainOnSIGHUP(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	o := newOutsider(t, sim)
	b := o.follow("--max-reload-retries", "0")
	o.command.set("fail", "")
	awaitResyncAfter(b, func() { rig.Must(t, sim.Deploy(hostedApp("/blog", 1))) })
	b.AwaitLog("giving up on this reload")
	o.command.unset("fail")
	b.Signal(syscall.SIGHUP)
	viaHost(b, "/blog").AwaitApp("/blog")
}

func TestRestartServesTheLastGoodConfigWhileMarathonIsDown(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.Serve(t, sim, "--haproxy-map")
	scaleHostedApp(t, sim, b, "/shop", 3)
	awaitServers(t, sim, b, "/shop")
	heal := sim.Break(marathonsim.All, marathonsim.Status(503))
	b.Signal(syscall.SIGKILL)
	b.Wait()

	wantState := fakeSystemd(t, b)
	b.Start("sse", "--haproxy-map")
	wantState("READY=1")
	rig.Must(t, viaHost(b, "/shop").Spreads(sim.Tasks("/shop")...))
	wantLogLines(t, b, 1, "started from the last good config")
	load, worker := viaHost(b, "/shop").Load(4), b.Worker()

	second := rig.New(t, sim)
	second.Dir = b.Dir
	wantExitStatus(t, second.Start("sse"), 1)
	wantLogLines(t, second, 1, "another instance is using it")

	rig.Must(t, sim.Scale("/shop", 2))
	heal()
	viaHost(b, "/shop").AwaitTasks(sim.Tasks("/shop")...)
	b.AwaitReady()
	if load.Stop(); b.Worker() != worker {
		t.Error("Marathon's return cost a reload")
	}
}
