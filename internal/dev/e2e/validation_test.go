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
	cert, checks, began := filepath.Join(testbed.Dir(t), "late.pem"), countedChecks(t), time.Now()
	sim := rig.Marathon(t, hostedApp("/shop", 1), hostedApp("/late", 1, "0_SSL_CERT", cert))
	b := rig.Serve(t, sim, "--haproxy-bin", checks.path)
	rig.Must(t, viaHost(b, "/late").HasStatus(503))

	before := checks.runs()
	awaitResyncAfter(b, func() { rig.Must(t, sim.Scale("/late", 2)) })
	awaitResyncAfter(b, func() { scaleHostedApp(t, sim, b, "/shop", 2) })
	addHostedApp(t, sim, b, "/blog")
	if got, retrials := checks.runs()-before, int(time.Since(began)/time.Minute); got < 1 || got > 1+retrials {
		t.Errorf("%d checks, want one for the new app", got)
	}
	wantLogLines(t, b, 1, "/late: ", "late.pem")

	issueCertFile(t, cert, "late.test")
	b.Signal(syscall.SIGHUP)
	viaHost(b, "/late").AwaitTasks(sim.Tasks("/late")...)
	wantLogLines(t, b, 1, "/late: its error is gone")
}

func TestKilledCheckBlamesNoApp(t *testing.T) {
	t.Parallel()
	sim, checks := rig.Marathon(t, hostedApp("/shop", 1)), countedChecks(t)
	b := rig.Serve(t, sim, "--haproxy-bin", checks.path)
	load := viaHost(b, "/shop").Load(2)
	checks.set("kill", "")
	rig.Must(t, sim.Deploy(hostedApp("/blog", 1)))
	awaitFailures(b, "validate", 2)
	checks.unset("kill")
	viaHost(b, "/blog").AwaitApp("/blog")
	load.Stop()
	wantLogLines(t, b, 1, "no app is blamed")
	wantLogLines(t, b, 0, "/blog: ")
}

func TestKillDoesNotWaitForACheck(t *testing.T) {
	t.Parallel()
	// The killed task stays alive to count the requests that reach it.
	sim, checks := rig.MarathonWith(t, marathonsim.Options{KillGrace: rig.UntilEndGrace}, hostedApp("/shop", 3)), countedChecks(t)
	b := rig.Serve(t, sim, "--haproxy-bin", checks.path)
	checks.set("hold", "")
	checks.unset("runs")
	rig.Must(t, sim.Deploy(hostedApp("/blog", 1)))
	awaitTrue(t, "a check begins", func() bool { return checks.runs() > 0 })

	rig.Must(t, sim.Deploy(hostedApp("/wiki", 1))) // so that the checked config is stale in more than servers
	tasks := sim.Tasks("/shop")
	rig.Must(t, sim.KillAndScale(tasks[0].ID))
	viaHost(b, "/shop").AwaitTasks(tasks[1:]...)
	rig.Must(t, viaHost(b, "/blog").HasStatus(503))

	requestsToKilled := func() int {
		info, _ := sim.Info("/shop")
		return info.Tasks[0].Requests
	}
	before, load := requestsToKilled(), viaHost(b, "/shop").Load(4)
	checks.unset("hold")
	viaHost(b, "/wiki").AwaitApp("/wiki")
	if load.Stop(); requestsToKilled() != before {
		t.Error("the reload brought the killed task back")
	}
}

func TestSkipConfigCleanupRefusesTheConfigWholeWhileTasksGoOn(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.Serve(t, sim, "--skip-config-cleanup")
	rig.Must(t, sim.Deploy(hostedApp("/bad", 1, "0_BALANCE", "fastest")))
	b.AwaitLog("--skip-config-cleanup")
	rig.Must(t, sim.Deploy(hostedApp("/blog", 1)))
	awaitFailures(b, "validate", 2)
	scaleHostedApp(t, sim, b, "/shop", 2)
	awaitTrue(t, "the file has the new task", func() bool { return strings.Contains(b.Config(), sim.Tasks("/shop")[1].Addrs[0]) })
	rig.Must(t, viaHost(b, "/blog").HasStatus(503))

	rig.Must(t, sim.Delete("/bad"))
	viaHost(b, "/blog").AwaitApp("/blog")
	wantLogLines(t, b, 1, "balance only supports")
	wantLogLines(t, b, 1, "the config is valid again")
}
