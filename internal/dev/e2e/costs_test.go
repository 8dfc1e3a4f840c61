package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// These tests are about work that the balancer puts off or leaves out, and that no request may show.

func TestSparedTaskYieldsItsAddressToAnotherGroup(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonReusingPorts(t, rig.WebApp("/shop", 1), rig.WebApp("/other", 1, "GROUP", "internal"))
	b := rig.Serve(t, sim)
	lost, neighbour := sim.Tasks("/shop")[0], sim.Tasks("/other")[0]
	rig.Must(t, sim.SetReachable(lost.ID, false))
	b.AwaitCaughtUp()
	b.App("/shop").HTTP("/").WantApp("/shop")

	defer sim.Break(marathonsim.ListApps, marathonsim.Hang())()
	unmute := sim.MuteEvents()
	rig.Must(t, sim.Crash(lost.ID))
	unmute()
	rig.Must(t, sim.Crash(neighbour.ID))
	if got := sim.Tasks("/other")[0].Addrs[0]; got != lost.Addrs[0] {
		t.Fatalf("the new task of /other has the address %s, want %s", got, lost.Addrs[0])
	}
	b.App("/shop").HTTP("/").AwaitStatus(503)
}

func TestFilesThatLagBringNoDeadTaskBack(t *testing.T) {
	t.Parallel()
	for name, load := range map[string]func(*testing.T, *rig.Balancer){
		"HAProxy dies": func(t *testing.T, b *rig.Balancer) { rig.Must(t, syscall.Kill(b.Worker(), syscall.SIGKILL)) },
		"SIGUSR1":      func(_ *testing.T, b *rig.Balancer) { b.Signal(syscall.SIGUSR1) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t, rig.WebApp("/shop", 2))
			b := rig.Serve(t, sim)
			shop, worker := b.App("/shop"), b.Worker()
			for _, task := range shop.Tasks() { // the first change is written at once, and the second waits
				rig.Must(t, sim.Crash(task.ID))
				shop.AwaitServed()
				rig.Await(t, "the config is shown without the task", func() bool {
					return !strings.Contains(b.Stats("/_haproxy_getconfig").Get().Body, task.Addrs[0])
				})
			}
			load(t, b)
			rig.Await(t, "there is a new worker", func() bool { return b.Worker() != worker })
			for _, task := range shop.Tasks() {
				rig.WantMatches(t, b.Config(), task.Addrs[0])
			}
			shop.AwaitServed()
		})
	}
}

func TestLargeConfigIsCheckedInPartAndBlameStillFallsRight(t *testing.T) {
	forEachRouting(t, []string{"rules", "map paths"}, func(t *testing.T, flags ...string) {
		sim := rig.Marathon(t, rig.WebApp("/shop", 1), rig.WebApp("/hsts", 1, "0_USE_HSTS", "true"))
		for i := range 110 {
			app := rig.WebApp(fmt.Sprint("/filler", i), 1)
			app.Behaviour.Listeners = marathonsim.SharedListeners
			rig.Must(t, sim.Load(app))
		}
		wholeChecks := rig.NewScript(t, `[ "$1" = -c ] && grep -q '^backend shop_' "$3" && echo >> $d/runs
exec `+testbed.HAProxy(t)+` "$@"
`)
		b := rig.New(t, sim)
		b.Env = []string{"HAPROXY_BACKEND_HSTS_OPTIONS=backend only_once"}
		b.Serve(append(flags, "--haproxy-bin", wholeChecks.Path)...)
		load := b.App("/shop").HTTP("/").Load(2)
		wholeChecks.ResetRuns()
		b.AddApp("/new")
		if runs := wholeChecks.Runs(); runs > 0 {
			t.Errorf("a new app took %d checks of the whole config", runs)
		}

		wantUnwritten := b.WatchConfig()
		b.Deploy(rig.WebApp("/bad", 1, "0_BALANCE", "fastest"))
		b.AwaitError("/bad", "HAPROXY_0_BALANCE", "balance only supports")
		wantUnwritten()

		// Its clash with /hsts shows only when HAProxy loads the whole config.
		b.Deploy(rig.WebApp("/second-hsts", 1, "0_USE_HSTS", "true"))
		b.AwaitError("/second-hsts", "", "only_once")
		if n := strings.Count(b.Config(), "backend only_once"); n != 1 {
			t.Errorf("the file has the backend %d times", n)
		}
		b.AddApp("/later")
		load.Stop()
		b.WantMetric(rig.Failures("reload"), 0)
	})
}
