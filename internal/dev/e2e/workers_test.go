package e2e

import (
	"slices"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestLostWorkerIsReplacedWhileAnOldOneDrains(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
			shop := b.App("/shop")
			finish := shop.HTTP("/").Hold()
			b.AddApp("/blog")
			b.AwaitCaughtUp()
			if signal == syscall.SIGUSR1 { // with a request of its own, the worker stays but listens no more
				finishToo := shop.HTTP("/").Hold()
				defer func() { rig.Must(t, finishToo()) }()
			}
			rig.Must(t, syscall.Kill(b.Worker(), signal))

			b.AwaitMetric(rig.Failures("haproxy"), rig.Is(1))
			b.AwaitNoError("")
			b.AwaitReady()
			shop.AddTask()
			b.AddApp("/wiki")
			rig.Must(t, finish())
			b.WantMetric(rig.Failures("haproxy"), 1)
		})
	}
}

func TestHungWorkerIsReplacedWithNoChangeInMarathon(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1))).WithShortWaits().Serve()
	shop := b.App("/shop")
	finish := shop.HTTP("/").Hold()
	b.AddApp("/blog")
	b.AwaitCaughtUp()
	worker := b.Worker()
	b.Hang(worker)
	b.AwaitGone(worker)
	b.AwaitReady()
	shop.AwaitServed()
	rig.Must(t, finish()) // the old worker was spared
	shop.AddTask()
}

func TestHungWorkerIsEndedWhileAReloadWaitsForIt(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1))).WithShortWaits().Serve("--reload-interval", "1")
	worker := b.Worker()
	b.Hang(worker)
	b.Deploy(rig.WebApp("/blog", 1))
	b.AwaitGone(worker)
	b.App("/blog").AwaitServed()
	b.AwaitReady()
	b.App("/shop").HTTP("/").Load(4).Stop()
}

func TestHungMasterIsReplaced(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1))).WithShortWaits().Serve("--reload-interval", "1")
	pids := b.HAProxyPIDs()
	b.Hang(pids[0])
	b.Deploy(rig.WebApp("/blog", 1)) // its reload waits for the master
	b.AwaitGone(pids[0])
	b.App("/blog").AwaitServed()
	b.AwaitReady()
}

func TestPausedHAProxyIsNotReadyAndIsKeptIfItGoesOn(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	load, pids := b.App("/shop").HTTP("/").Load(4), b.HAProxyPIDs()
	resume := b.Hang(pids[0]) // the master, so that the worker can still carry the answer
	b.Stats("/_mlb/ready").AwaitStatus(503)
	b.WantMetric("marathon_lb_ready", 0)
	resume()
	b.AwaitReady()
	if load.Stop(); !slices.Equal(b.HAProxyPIDs(), pids) {
		t.Errorf("the processes were %v and are %v", pids, b.HAProxyPIDs())
	}
}

func TestOldWorkersAreCounted(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *rig.Balancer{
		"our HAProxy": func(t *testing.T) *rig.Balancer { return rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1))) },
		"an external one": func(t *testing.T) *rig.Balancer {
			b, _ := rig.NewExternal(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
			return b.Start("--sse").AwaitFollowing()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := start(t)
			b.AwaitMetric(rig.OldWorkers, rig.Is(0))
			var held []func() error
			for _, app := range []string{"/blog", "/wiki"} {
				held = append(held, b.App("/shop").HTTP("/").Hold())
				b.AddApp(app)
				b.AwaitCaughtUp()
				b.AwaitMetric(rig.OldWorkers, rig.Is(float64(len(held))))
			}
			for _, finish := range held {
				rig.Must(t, finish())
			}
			b.AwaitMetric(rig.OldWorkers, rig.Is(0))
		})
	}
}
