package e2e

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestKnownBadAppCostsNoCheckAndComesBackOnSIGHUP(t *testing.T) {
	t.Parallel()
	cert, checks, began := filepath.Join(testbed.Dir(t), "late.pem"), rig.CheckScript(t), time.Now()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1), rig.WebApp("/late", 1, "0_SSL_CERT", cert))
	b := rig.Serve(t, sim, "--haproxy-bin", checks.Path)
	b.App("/late").HTTP("/").WantStatus(503)

	before := checks.Runs()
	b.AwaitIncrease(rig.LastSync, func() { rig.Must(t, sim.Scale("/late", 2)) })
	b.AwaitIncrease(rig.LastSync, func() { b.App("/shop").Scale(2) })
	b.AddApp("/blog")
	if got, rechecks := checks.Runs()-before, int(time.Since(began)/time.Minute); got < 1 || got > 1+rechecks {
		t.Errorf("%d checks, want one for the new app", got)
	}
	b.AwaitError("/late", "HAPROXY_0_SSL_CERT", "late.pem")
	b.AwaitLogLines(1, "/late: ", "late.pem", "refuses")

	rig.WriteCert(t, cert, "late.test")
	b.Signal(syscall.SIGHUP)
	b.App("/late").AwaitServed()
	b.AwaitNoError("/late")
	b.AwaitLogLines(3, "/late: ") // the error, that it is gone, and that the vhost has another certificate
}

func TestKilledCheckBlamesNoApp(t *testing.T) {
	t.Parallel()
	sim, checks := rig.Marathon(t, rig.WebApp("/shop", 1)), rig.CheckScript(t)
	b := rig.Serve(t, sim, "--haproxy-bin", checks.Path)
	load := b.App("/shop").HTTP("/").Load(2)
	checks.On("kill")
	b.Deploy(rig.WebApp("/blog", 1))
	b.AwaitMetric(rig.Failures("validate"), rig.AtLeast(2))
	failure := b.AwaitError("", "", "signal: killed")
	checks.Off("kill")
	b.App("/blog").HTTP("/").AwaitApp("/blog")
	load.Stop()
	b.AwaitLogLines(1, failure.Message)
	b.WantNotLogged("/blog: ")
}

func TestKillDoesNotWaitForACheck(t *testing.T) {
	t.Parallel()
	// The killed task stays alive to count the requests that reach it.
	sim, checks := rig.MarathonWith(t, marathonsim.Options{KillGrace: rig.UntilEndGrace}, rig.WebApp("/shop", 3)), rig.CheckScript(t)
	b := rig.Serve(t, sim, "--haproxy-bin", checks.Path)
	checks.On("hold")
	checks.ResetRuns()
	b.Deploy(rig.WebApp("/blog", 1))
	rig.Await(t, "a check begins", func() bool { return checks.Runs() > 0 })

	rig.Must(t, sim.Deploy(rig.WebApp("/wiki", 1))) // so that the checked config is stale in more than servers
	tasks := sim.Tasks("/shop")
	rig.Must(t, sim.KillAndScale(tasks[0].ID))
	b.App("/shop").HTTP("/").AwaitTasks(tasks[1:]...)
	b.App("/blog").HTTP("/").WantStatus(503)

	requestsToKilled := func() int {
		info, _ := sim.Info("/shop")
		return info.Tasks[0].Requests
	}
	before, load := requestsToKilled(), b.App("/shop").HTTP("/").Load(4)
	checks.Off("hold")
	b.App("/wiki").HTTP("/").AwaitApp("/wiki")
	if load.Stop(); requestsToKilled() != before {
		t.Error("the reload brought the killed task back")
	}
}

func TestSkipConfigCleanupRefusesTheConfigWholeWhileTasksGoOn(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim, "--skip-config-cleanup")
	b.Deploy(rig.WebApp("/bad", 1, "0_BALANCE", "fastest"))
	b.AwaitError("", "", "--skip-config-cleanup", "balance only supports")
	b.Deploy(rig.WebApp("/blog", 1))
	b.AwaitMetric(rig.Failures("validate"), rig.AtLeast(2))
	b.App("/shop").Scale(2)
	rig.Await(t, "the file has the new task", func() bool { return strings.Contains(b.Config(), sim.Tasks("/shop")[1].Addrs[0]) })
	b.App("/blog").HTTP("/").WantStatus(503)

	rig.Must(t, sim.Delete("/bad"))
	b.App("/blog").HTTP("/").AwaitApp("/blog")
	b.AwaitLogLines(1, "balance only supports")
	b.AwaitNoError("")
}
