package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func addMarathonNode(t *testing.T, sim *marathonsim.Sim, address string) *marathonsim.Node {
	t.Helper()
	node, err := sim.AddNode(address)
	rig.Must(t, err)
	return node
}

func TestFailsOverPastADeadAndALeaderlessHost(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{BasePath: "/service/marathon"}, rig.WebApp("/shop", 2))
	first, leaderless, second := sim.Leader(), addMarathonNode(t, sim, "127.0.0.1"), addMarathonNode(t, sim, "127.0.0.1")
	leaderless.SetLeaderless(true)
	b := rig.New(t, sim)
	b.Hosts = []string{fmt.Sprintf("http://127.0.0.1:%d/service/marathon", testbed.Port(t)), leaderless.URL(), first.URL() + "/", second.URL()}
	load := b.Serve().HTTP("shop.test", "/").Load(2)

	b.AwaitCaughtUp()
	asked := leaderless.Requests(marathonsim.Fetches)
	b.App("/shop").AddTask()
	if now := leaderless.Requests(marathonsim.Fetches); asked == 0 || now != asked {
		t.Errorf("the leaderless host had %d fetches at the start and has %d now, want some and then no more", asked, now)
	}

	sim.Elect(second)
	first.Stop()
	b.App("/shop").AddTask()
	load.Stop()
}

func TestFollowsTheLeaderToAnotherHostWithItsCredentials(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{User: "lb", Password: "open-sesame"}, rig.WebApp("/shop", 2))
	b := rig.New(t, sim)
	b.Hosts = []string{addMarathonNode(t, sim, "127.0.0.2").URL()}
	b.Serve("--auth-credentials", "lb:open-sesame")
	b.App("/shop").AddTask()
	if sim.Leader().Requests(marathonsim.Events) == 0 {
		t.Error("the leader has had no subscriber")
	}
	b.WantMetric(rig.Failures("stream"), 0)
	b.WantNotLogged("open-sesame")
}

func TestLogsInToDCOSAgainOnceItsTokenIsRevoked(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{DCOS: true}, rig.WebApp("/shop", 2))
	b := rig.New(t, sim)
	b.Env = []string{"DCOS_SERVICE_ACCOUNT_CREDENTIAL=" + string(sim.DCOSCredential())}
	load := b.Serve().HTTP("shop.test", "/").Load(2)
	sim.RevokeTokens()
	b.App("/shop").AddTask()
	load.Stop()
	if n := sim.Requests(marathonsim.Login); n != 2 {
		t.Errorf("%d logins, want 2", n)
	}
	b.WantMetric(rig.Failures("fetch_apps"), 0)
	b.WantNotLogged("401 Unauthorized")
}

func TestBurstOfEventsCostsFewFetches(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2))
	b := rig.Serve(t, sim)
	var manyApps strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&manyApps, "event: status_update_event\r\ndata: {\"appId\":\"/app-%d\",\"taskId\":\"t\",\"taskStatus\":\"TASK_RUNNING\"}\r\n\r\n", i)
	}
	for name, burst := range map[string]func(){
		"one app": func() {
			sim.Emit(2000, "status_update_event", map[string]any{"appId": "/shop", "taskId": "t", "taskStatus": "TASK_RUNNING"})
		},
		"many apps": func() { sim.EmitRaw(manyApps.String()) },
		"no app":    func() { sim.Emit(2000, "deployment_success", nil) },
	} {
		before := sim.Requests(marathonsim.ListApps | marathonsim.GetApp)
		burst()
		b.App("/shop").AddTask()
		// The count grows with the time that a busy machine needs to read the burst. Exact bounds are in the source's tests.
		n := sim.Requests(marathonsim.ListApps|marathonsim.GetApp) - before
		if t.Logf("%s: %d fetches", name, n); n > 40 {
			t.Errorf("2,000 events about %s cost %d fetches", name, n)
		}
	}
}

func TestStaleListDoesNotUndoAKill(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2))
	b := rig.Serve(t, sim)
	shop, tasks := b.HTTP("shop.test", "/"), sim.Tasks("/shop")
	load := shop.Load(2)

	b.AwaitCaughtUp()

	// Only the stale list ever arrives. Its new app shows when it has been applied.
	sim.Break(marathonsim.GetApp, marathonsim.Hang())
	stale := sim.HoldAnswers(marathonsim.ListApps)
	rig.Must(t, sim.Load(rig.WebApp("/marker", 1)))
	sim.Emit(1, "deployment_success", nil)
	rig.Must(t, stale.Wait(t.Context(), 1))
	sim.Break(marathonsim.ListApps, marathonsim.Hang())

	rig.Must(t, sim.KillAndScale(tasks[0].ID))
	shop.AwaitTasks(tasks[1])
	stale.Release()
	b.HTTP("marker.test", "/").AwaitApp("/marker")
	shop.WantTasks(tasks[1])
	load.Stop()
}

func TestTasksComeAndGoWhileTheWholeListHangs(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2))
	b := rig.Serve(t, sim)
	shop := b.HTTP("shop.test", "/")
	load := shop.Load(2)
	hung := sim.HoldAnswers(marathonsim.ListApps)
	sim.Emit(1, "deployment_success", nil)
	rig.Must(t, hung.Wait(t.Context(), 1))

	rig.Must(t, sim.Kill(sim.Tasks("/shop")[0].ID))
	shop.AwaitTasks(sim.Tasks("/shop")...)
	b.App("/shop").AddTask()
	load.Stop()
}

func TestReplacingAllTasksAtOnceLosesNoRequest(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2))
	b := rig.Serve(t, sim)
	shop := b.HTTP("shop.test", "/")
	load := shop.Load(4)
	for range 5 {
		rig.Must(t, sim.Restart("/shop"))
		shop.AwaitTasks(sim.Tasks("/shop")...)
	}
	load.Stop()
}
