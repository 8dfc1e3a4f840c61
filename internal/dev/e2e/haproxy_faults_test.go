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
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim)
	for deaths, victim := range []int{1, 0} { // the worker, then the master
		pids := b.HAProxyPIDs()
		rig.Must(t, syscall.Kill(pids[victim], syscall.SIGKILL))
		rig.Must(t, sim.Scale("/shop", 2+deaths))
		b.AwaitMetric(rig.Failures("haproxy"), rig.AtLeast(float64(1+deaths)))
		b.AwaitNoError("")
		b.App("/shop").AwaitServed()
		b.AwaitReady()
		b.WantMetric(rig.Failures("haproxy"), float64(1+deaths))
	}
	b.AddApp("/blog")
	b.AwaitCaughtUp()
	b.WantMetric(rig.Errors, 0)
}

func TestHAProxyKilledDuringACheckLeavesNoProblemBehind(t *testing.T) {
	t.Parallel()
	sim, checks := rig.Marathon(t, rig.WebApp("/shop", 1)), rig.CheckScript(t)
	b := rig.Serve(t, sim, "--haproxy-bin", checks.Path)
	master := b.HAProxyPIDs()[0]
	checks.On("hold")
	checks.ResetRuns()
	b.Deploy(rig.WebApp("/blog", 1))
	rig.Await(t, "a check begins", func() bool { return checks.Runs() > 0 })
	rig.Must(t, syscall.Kill(master, syscall.SIGKILL))
	b.App("/shop").HTTP("/").AwaitApp("/shop") // while the check is still held up
	checks.Off("hold")
	b.App("/blog").HTTP("/").AwaitApp("/blog")
	b.WantMetric(rig.Failures("haproxy"), 1)
	b.AwaitCaughtUp()
	b.WantMetric(rig.Errors, 0)
}

func TestBusyServicePortCostsOnlyItsFrontendUntilItIsFree(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T, *marathonsim.Sim) *rig.Balancer{
		"our HAProxy": func(t *testing.T, sim *marathonsim.Sim) *rig.Balancer { return rig.Serve(t, sim) },
		"an external one": func(t *testing.T, sim *marathonsim.Sim) *rig.Balancer {
			b, _ := rig.NewExternal(t, sim)
			rig.Must(t, os.Remove(b.ConfigPath())) // so that only the kernel can tell whose the ports are
			return b.Start("--sse").AwaitFollowing()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			port := testbed.Port(t)
			sim := rig.Marathon(t, rig.WebApp("/shop", 1))
			b := start(t, sim)
			load := b.App("/shop").Port(0).Load(4)
			other, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
			rig.Must(t, err)
			defer other.Close()
			b.Deploy(rig.WebApp("/blog", 1, "0_PORT", strconv.Itoa(port)))
			b.App("/blog").HTTP("/").AwaitApp("/blog")
			b.AwaitWarning("/blog", "HAPROXY_0_PORT", strconv.Itoa(port), "another program")
			rig.Must(t, other.Close())
			b.Port(port, "/").AwaitApp("/blog")

			// The port passes to another app while HAProxy holds it.
			unmute := sim.MuteEvents()
			rig.Must(t, sim.Delete("/blog"))
			b.Deploy(rig.WebApp("/next", 1, "0_PORT", strconv.Itoa(port)))
			unmute()
			b.Signal(syscall.SIGHUP)
			b.Port(port, "/").AwaitApp("/next")
			load.Stop()
			b.AwaitLogLines(1, "another program")
			b.WantMetric(rig.Failures("reload"), 0)
		})
	}
}

func TestFailedReloadIsRetriedAndLeavesFilesThatStart(t *testing.T) {
	t.Parallel()
	sim, checks, cert := rig.Marathon(t, rig.WebApp("/shop", 1)), rig.CheckScript(t), filepath.Join(testbed.Dir(t), "late.pem")
	b := rig.Serve(t, sim, "--skip-validation", "--haproxy-bin", checks.Path, "--reload-interval", "1", "--max-reload-retries", "-1")
	load := b.App("/shop").HTTP("/").Load(4)
	b.Deploy(rig.WebApp("/late", 1, "0_SSL_CERT", cert))
	b.AwaitMetric(rig.Failures("reload"), rig.AtLeast(2))
	failure := b.AwaitError("", "", "late.pem")
	b.App("/shop").Scale(2)
	rig.Await(t, "the file is what runs", func() bool {
		config := b.Config()
		return !strings.Contains(config, cert) && strings.Contains(config, sim.Tasks("/shop")[1].Addrs[0])
	})
	rig.WriteCert(t, cert, "late.test")
	b.App("/late").HTTP("/").AwaitApp("/late")
	load.Stop()
	b.AwaitNoError("")
	b.AwaitLogLines(1, failure.Message)
	b.AwaitLogLines(1, b.AwaitReloads(2)[0]) // retries do not repeat the reason
	if checks.Runs() > 0 {
		t.Errorf("%d checks under --skip-validation", checks.Runs())
	}
}

func TestFailedCommandIsRetriedThoughTheFileIsInPlace(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b, command := rig.NewExternal(t, sim)
	load := b.App("/shop").HTTP("/").Load(4)

	command.On("fail")
	b.Deploy(rig.WebApp("/blog", 1))
	b.Start("--max-reload-retries", "0").AwaitExit(1)
	command.Off("fail")
	wantUnwritten := b.WatchConfig()
	b.Start().AwaitExit(0)
	wantUnwritten()
	b.App("/blog").HTTP("/").WantApp("/blog")

	b.Start("--sse", "--reload-interval", "0.2", "--max-reload-retries", "-1").AwaitFollowing()
	command.On("fail")
	b.Deploy(rig.WebApp("/wiki", 1))
	b.AwaitMetric(rig.Failures("reload"), rig.AtLeast(3))
	command.Off("fail")
	b.App("/wiki").HTTP("/").AwaitApp("/wiki")
	load.Stop()
	b.AwaitLogLines(1, "out of order")
}

func TestReloadThatWasGivenUpIsTriedAgainOnSIGHUP(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b, command := rig.NewExternal(t, sim)
	b.Start("--sse", "--max-reload-retries", "0").AwaitFollowing()
	command.On("fail")
	b.AwaitIncrease(rig.LastSync, func() { rig.Must(t, sim.Deploy(rig.WebApp("/blog", 1))) })
	b.AwaitError("", "", "out of order")
	b.AwaitLog("SIGHUP") // the operator is told how to have it tried again
	command.Off("fail")
	b.Signal(syscall.SIGHUP)
	b.App("/blog").HTTP("/").AwaitApp("/blog")
}
