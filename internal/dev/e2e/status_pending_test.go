package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestStatusShowsWhatRunsWhileAReloadWaits(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1), rig.WebApp("/moved", 1), rig.WebApp("/gone", 1), rig.WebApp("/hashed", 1, "0_BALANCE", "source"))
	check := rig.CheckScript(t)
	b := rig.Serve(t, sim, "--haproxy-bin", check.Path)

	check.On("hold")
	b.Deploy(rig.WebApp("/new", 1), rig.WebApp("/moved", 1, "0_VHOST", "elsewhere.test"))
	rig.Must(t, sim.Delete("/gone"))
	rig.Must(t, sim.Scale("/hashed", 2))
	b.App("/shop").AddTask()
	b.App("/shop").AwaitVerdicts("no check", "no check")
	b.App("/hashed").AwaitVerdicts("no check", "")
	status := b.AwaitStatusJSON("three changes that wait", func(s rig.StatusJSON) bool {
		return s.Service("/new").Pending == "added" && s.Service("/moved").Pending == "changed" && s.Service("/gone").Pending == "removed"
	})
	if !strings.Contains(status.Waiting, "reload") || status.Service("/shop").Pending != "" || status.Service("/new").InConfig ||
		!slices.Equal(status.Service("/moved").VHosts, []string{"moved.test"}) {
		t.Errorf("got %+v", status)
	}
	b.App("/new").HTTP("/").WantStatus(503)
	b.HTTP("elsewhere.test", "/").WantStatus(503)
	old := sim.Tasks("/hashed")[0]
	b.App("/hashed").HTTP("/").WantTasks(old)
	for _, task := range status.Service("/hashed").Tasks {
		if isOld := task.ID == old.ID; (task.State == "in") != isOld || task.Pending == isOld {
			t.Errorf("got %+v, while only %s is served", task, old.ID)
		}
	}

	check.Off("hold")
	b.AwaitStatusJSON("that nothing waits", func(s rig.StatusJSON) bool {
		return s.Waiting == "" && len(s.Services) == 4 && s.Service("/new").State == "up" && slices.Equal(s.Service("/moved").VHosts, []string{"elsewhere.test"})
	})
	b.App("/new").HTTP("/").AwaitApp("/new")
}

func TestStatusShowsWhatRunsWhileAConfigIsRefused(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)), "--skip-config-cleanup")
	b.Deploy(rig.WebApp("/bad", 1, "0_BALANCE", "fastest"))
	b.AwaitStatusJSON("the refusal", func(s rig.StatusJSON) bool {
		return strings.Contains(s.Waiting, "not valid") && s.Service("/bad").Pending == "added"
	})
	b.App("/shop").AddTask()
	if shop := b.App("/shop").AwaitVerdicts("no check", "no check"); shop.State != "up" || shop.Pending != "" {
		t.Errorf("got %+v", shop)
	}
	rig.Must(t, b.Sim.Delete("/bad"))
	b.AwaitStatusJSON("that nothing waits", func(s rig.StatusJSON) bool { return s.Waiting == "" && len(s.Services) == 1 })
}

func TestStatusSaysThatAReloadHasFailed(t *testing.T) {
	t.Parallel()
	b, command := rig.NewExternal(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	b.Start("--sse").AwaitFollowing()
	command.On("fail")
	b.Deploy(rig.WebApp("/new", 1))
	status := b.AwaitStatusJSON("the failure", func(s rig.StatusJSON) bool { return strings.Contains(s.Waiting, "failed") })
	if added := status.Service("/new"); added.InConfig || added.Pending != "added" || added.Tasks[0].State != "out" {
		t.Errorf("got %+v", added)
	}
	b.WantMetric("marathon_lb_services", 1)
	b.App("/shop").AwaitVerdicts("no check")
}

func TestStatusShowsTheLastGoodConfigUntilMarathonAnswers(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, checkedEachSecond(rig.WebApp("/team/shop", 1, "0_VHOST", "shop.test")))
	b := rig.Serve(t, sim)
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	sim.Break(marathonsim.Fetches, marathonsim.Status(503))

	b.Start("sse")
	shop, task := b.App("/team/shop").AwaitVerdicts("UP"), sim.Tasks("/team/shop")[0]
	b.HTTP("shop.test", "/").WantTasks(task)
	if waiting := b.StatusJSON().Waiting; !strings.Contains(waiting, "last good config") || shop.Pending != "unconfirmed" || shop.Tasks[0].Address != task.Addrs[0] {
		t.Errorf("waiting for %q, with %+v", waiting, shop)
	}
	rig.Must(t, sim.Unplug(task.ID))
	b.AwaitError("/team/shop", "", "Connection refused")
}
