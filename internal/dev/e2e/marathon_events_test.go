package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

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

// awaitReconnect waits until the event stream has failed and is open again.
func awaitReconnect(b *rig.Balancer) {
	b.AwaitMetric(rig.Failures("stream"), rig.AtLeast(1))
	b.AwaitMetric(rig.StreamUp, rig.Is(1))
	b.AwaitNoError("")
}

func TestHugeAndBrokenEventsCostAtMostAResync(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2))
	b := rig.Serve(t, sim)
	load := b.HTTP("shop.test", "/").Load(2)
	for _, emit := range []func(){
		func() { sim.EmitRaw("event: status_update_event\r\ndata: {\"appId\":\r\n\r\n") },
		func() { sim.EmitRaw("event: status_update_event\r\ndata: {\"appId\":7}\r\n\r\n") },
		func() { sim.EmitRaw("data: \x00\xff<html>\r\n\r\n") },
		func() { sim.EmitHuge("deployment_success", 3<<20) },
		func() { sim.EmitHuge("deployment_success", 20<<20) },
	} {
		addTaskUnannounced(t, sim, "/shop")
		emit()
		b.App("/shop").AwaitServed()
	}
	b.WantMetric(rig.Failures("stream"), 0)
	load.Stop()
}

func TestSilentStreamIsReplaced(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{Heartbeat: rig.ShortHeartbeat}, rig.WebApp("/shop", 2))
	b := rig.New(t, sim).WithShortWaits().Serve()
	load := b.HTTP("shop.test", "/").Load(1)
	sim.FreezeStreams()
	rig.Must(t, sim.Scale("/shop", 3))
	awaitReconnect(b)
	b.WantMetric(rig.Failures("stream"), 1)
	b.AwaitLogLines(1, "nothing received for 5s")
	b.App("/shop").AwaitServed()
	load.Stop()
}

func TestChangeWhileDisconnectedIsPickedUp(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2))
	b := rig.Serve(t, sim)
	load := b.HTTP("shop.test", "/").Load(2)
	heal := sim.Break(marathonsim.Events, marathonsim.Status(503))
	sim.CloseStreams()
	rig.AwaitRequests(t, sim, marathonsim.Events, 3)
	b.AwaitError("", "", "503 Service")
	b.WantMetric(rig.StreamUp, 0)
	rig.Must(t, sim.Scale("/shop", 3))
	heal()
	b.App("/shop").AwaitServed()
	awaitReconnect(b)
	b.AwaitLogLines(1, "503 Service")
	load.Stop()
}
