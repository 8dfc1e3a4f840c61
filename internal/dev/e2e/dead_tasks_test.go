package e2e

import (
	"slices"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// takeAddress starts one more task of the app /other, which gets the address of a task that has ended.
func takeAddress(t *testing.T, sim *marathonsim.Sim, ended marathonsim.Task) {
	t.Helper()
	rig.Must(t, sim.Scale("/other", len(sim.Tasks("/other"))+1))
	if !slices.ContainsFunc(sim.Tasks("/other"), func(task marathonsim.Task) bool { return task.Addrs[0] == ended.Addrs[0] }) {
		t.Fatalf("no task of /other has the address %s", ended.Addrs[0])
	}
}

// wantOnly503 waits for the first 503, and then wants that on every way to the app.
func wantOnly503(b *rig.Balancer, id string, port rig.Request) {
	b.App(id).HTTP("/").AwaitStatus(503)
	for range 5 {
		for _, r := range []rig.Request{b.App(id).HTTP("/"), b.App(id).HTTPS("/"), b.AppID(id, "/"), port} {
			r.WantStatus(503)
		}
	}
}

func TestDeadTasksAddressGetsNoRequestWhileNoReloadCanLand(t *testing.T) {
	t.Parallel()
	static := []string{"0_BALANCE", "static-rr"} // its servers cannot be added at run time
	for name, c := range map[string]struct {
		labels []string
		end    func(sim *marathonsim.Sim, task string) error
	}{
		"the last task is killed":       {nil, func(sim *marathonsim.Sim, task string) error { return sim.KillAndScale(task) }},
		"the app is deleted":            {nil, func(sim *marathonsim.Sim, _ string) error { return sim.Delete("/shop") }},
		"a static app is deleted":       {static, func(sim *marathonsim.Sim, _ string) error { return sim.Delete("/shop") }},
		"its successor cannot be added": {static, func(sim *marathonsim.Sim, _ string) error { return sim.Restart("/shop") }},
		"its successor has other settings": {nil, func(sim *marathonsim.Sim, _ string) error {
			return sim.Deploy(rig.WebApp("/shop", 1, "0_BALANCE", "leastconn"))
		}},
		"its successor has another service port": {nil, func(sim *marathonsim.Sim, _ string) error {
			return sim.Deploy(rig.WebApp("/shop", 1, "0_PORT", "1")) // the check never ends, so nothing binds it
		}},
		"the app is excluded": {nil, func(sim *marathonsim.Sim, _ string) error {
			return sim.Deploy(rig.WebApp("/shop", 1, "0_AUTH", "broken"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim, checks := rig.MarathonReusingPorts(t, rig.WebApp("/shop", 1, c.labels...), rig.WebApp("/other", 1)), rig.CheckScript(t)
			b := rig.Serve(t, sim, "--haproxy-bin", checks.Path)
			task, port := sim.Tasks("/shop")[0], b.App("/shop").Port(0)
			checks.On("hold")
			rig.Must(t, c.end(sim, task.ID))
			b.AwaitTaskEnd(task)
			takeAddress(t, sim, task)
			b.App("/other").AwaitServed()
			wantOnly503(b, "/shop", port)
			checks.Off("hold")
		})
	}
}

func TestDyingTaskServesUntilAReloadBringsItsSuccessor(t *testing.T) {
	t.Parallel()
	sim, checks := rig.MarathonReusingPorts(t, rig.WebApp("/shop", 1, "0_BALANCE", "static-rr")), rig.CheckScript(t)
	b := rig.Serve(t, sim, "--haproxy-bin", checks.Path)
	load := b.App("/shop").HTTP("/").Load(2)
	checks.On("hold")
	checks.ResetRuns()
	b.AwaitIncrease(rig.LastSync, func() { rig.Must(t, sim.Restart("/shop")) })
	rig.Await(t, "a check begins", func() bool { return checks.Runs() > 0 })
	load.Progress()
	checks.Off("hold")
	b.App("/shop").AwaitServed()
	load.Stop()
}

func TestRetryDoesNotGoBackToADeadTasksAddress(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonReusingPorts(t, rig.WebApp("/shop", 1), rig.WebApp("/other", 1))
	b := rig.Serve(t, sim)
	shop, task := b.App("/shop"), sim.Tasks("/shop")[0]
	rig.Must(t, sim.Unplug(task.ID))
	answer := make(chan rig.Response, 1)
	go func() {
		response, _ := shop.HTTP("/").Do()
		answer <- response
	}()
	rig.Await(t, "the task refuses the request", func() bool { return shop.ServerStats("stot")[rig.ServerName(task)] != "0" })

	b.AwaitIncrease(rig.RuntimeUpdates, func() { rig.Must(t, sim.KillAndScale(task.ID)) })
	b.AwaitTaskEnd(task)
	takeAddress(t, sim, task)
	if got := <-answer; got.Status != 503 {
		t.Errorf("got status %d from %q, want 503", got.Status, got.Echo.AppID)
	}
}

func TestRestartDoesNotServeATaskThatDiedMeanwhile(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonReusingPorts(t, rig.WebApp("/shop", 1), rig.WebApp("/other", 1))
	b := rig.New(t, sim).WithShortWaits().Serve()
	task := sim.Tasks("/shop")[0]
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	rig.Must(t, sim.Delete("/shop"))
	b.AwaitTaskEnd(task)
	takeAddress(t, sim, task)

	watcher := b.App("/shop").HTTP("/").OnlyFrom("/shop")
	slow := sim.HoldAnswers(marathonsim.ListApps)
	b.Start("sse")
	for range 10 {
		watcher.Progress()
	}
	slow.Release()
	b.AwaitFollowing().App("/other").AwaitServed()
	watcher.Stop()
}
