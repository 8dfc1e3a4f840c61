package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

const (
	loggedListFailure  = "the apps stay as they are"
	loggedListRecovery = "list of apps is in use again"
)

// growShopUnannounced is growShop without events.
func growShopUnannounced(t *testing.T, sim *marathonsim.Sim, b *rig.Balancer) (await func()) {
	t.Helper()
	defer sim.MuteEvents()()
	return growShop(t, sim, b)
}

func TestElectionAndColdStartKeepTasksServed(t *testing.T) {
	t.Parallel()
	app := rig.App("/shop", 3, "0_VHOST", "shop.test")
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "MESOS_HTTP", Path: marathonsim.HealthPath, GracePeriodSeconds: 600}}
	sim := rig.Marathon(t, app)
	tasks := sim.Tasks("/shop")
	rig.Must(t, sim.SetHealth(tasks[0].ID, false))
	b := rig.Serve(t, sim, "--health-check")
	shop := b.HTTP("shop.test", "/")
	load := shop.Load(2)

	sim.Elect(sim.Leader())
	awaitLoggedTimes(t, b, 1, "the event stream is open again")
	rig.Must(t, sim.Deploy(rig.App("/marker", 1, "0_VHOST", "marker.test")))
	b.HTTP("marker.test", "/").AwaitApp("/marker")
	awaitMarathonRequests(t, sim, marathonsim.ListApps, 1)
	shop.AwaitTasks(tasks[1:]...)
	awaitLoggedTimes(t, b, 1, "no event stream")

	for _, task := range tasks[:2] {
		rig.Must(t, sim.Backdate(task.ID, time.Hour))
	}
	cold := rig.Serve(t, sim, "--health-check", "--service-addr", "127.0.0.2").HTTP("shop.test", "/")
	coldLoad := cold.Load(2)
	cold.AwaitTasks(tasks[:2]...)

	sim.RestoreResults()
	cold.AwaitTasks(tasks[1:]...)
	coldLoad.Stop()
	load.Stop()
}

// endlessReply answers with a start and then repeats a text, up to a gibibyte.
func endlessReply(start, repeated string) marathonsim.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		_, err := io.WriteString(w, start)
		for sent := 0; err == nil && sent < 1<<30; sent += len(repeated) {
			_, err = io.WriteString(w, repeated)
		}
	}
}

func TestBadAnswersChangeNothing(t *testing.T) {
	t.Parallel()
	type answer struct {
		name  string
		fault marathonsim.Fault
		words string
	}
	for group, answers := range map[string][]answer{
		"bodies": {
			{"HTML", marathonsim.HTML(), "not JSON"},
			{"empty object", marathonsim.Body(`{}`), "is missing"},
			{"null", marathonsim.Body(`{"apps":null}`), "want a list"},
			{"cut short", marathonsim.CutShort(), "cut short"},
			{"endless app", endlessReply(`{"apps":[{"id":"`, strings.Repeat("x", 1<<16)), "limit of 16 MiB"},
		},
		"statuses": {
			{"401", marathonsim.Status(401), "401 Unauthorized"},
			{"403", marathonsim.Status(403), "403 Forbidden"},
			{"500", marathonsim.Status(500), "500 Internal"},
			{"retry after an hour", marathonsim.RetryAfter(time.Hour), "503 Service"},
		},
		"silence": {{"none", marathonsim.Hang(), "nothing received"}},
	} {
		t.Run(group, func(t *testing.T) {
			t.Parallel()
			sim := shopCluster(t, marathonsim.Options{})
			b := rig.Serve(t, sim)
			awaitCaughtUp(t, sim, b)
			shop, worker := b.HTTP("shop.test", "/"), b.Worker()
			load := shop.Load(2)
			for i, a := range answers {
				t.Log(a.name)
				before, heal := sim.Tasks("/shop"), sim.Break(marathonsim.Fetches, a.fault)
				sim.Emit(1, "deployment_success", nil)
				b.AwaitLog(loggedListFailure, a.words)
				await := growShopUnannounced(t, sim, b)
				awaitMarathonRequests(t, sim, marathonsim.ListApps, 1)
				shop.AwaitTasks(before...)
				heal()
				await()
				awaitLoggedTimes(t, b, 1, loggedListFailure, a.words)
				awaitLoggedTimes(t, b, i+1, loggedListRecovery)
			}
			load.Stop()
			if b.Worker() != worker {
				t.Error("HAProxy was reloaded")
			}
		})
	}
}

func TestSuddenlyEmptyListIsDoubted(t *testing.T) {
	t.Parallel()
	const doubt = "suddenly lists no apps"
	sim := shopCluster(t, marathonsim.Options{})
	b := rig.Serve(t, sim)
	shop := b.HTTP("shop.test", "/")
	caughtUp := growShopUnannounced(t, sim, b)
	sim.Emit(1, "deployment_success", nil)
	caughtUp()
	load := shop.Load(2)

	sim.BreakOnce(marathonsim.ListApps, marathonsim.EmptyList())
	sim.Emit(1, "deployment_success", nil)
	awaitLoggedTimes(t, b, 1, loggedListRecovery)
	shop.AwaitTasks(sim.Tasks("/shop")...)
	load.Stop()

	heal := sim.Break(marathonsim.ListApps, marathonsim.EmptyList())
	sim.Emit(1, "deployment_success", nil)
	shop.AwaitStatus(503)
	awaitLoggedTimes(t, b, 2, doubt)

	heal()
	sim.Emit(1, "deployment_success", nil)
	shop.AwaitApp("/shop")
	rig.Must(t, sim.Delete("/shop"))
	shop.AwaitStatus(503)
	awaitLoggedTimes(t, b, 2, doubt)
}

func TestUnreadableAppCostsOnlyItself(t *testing.T) {
	t.Parallel()
	sim := shopCluster(t, marathonsim.Options{}, rig.App("/odd", 1, "0_VHOST", "odd.test"))
	b := rig.Serve(t, sim)
	load, odd := b.HTTP("shop.test", "/").Load(2), b.HTTP("odd.test", "/")

	rig.Must(t, sim.Corrupt("/odd", "instances", `"many"`))
	rig.Must(t, sim.Deploy(rig.App("/wordy", 1, "0_VHOST", "wordy.test", "0_PATH", strings.Repeat("/x", 1<<20))))
	odd.AwaitStatus(503)
	growShop(t, sim, b)()
	awaitLoggedTimes(t, b, 1, "/odd", "instances: want a whole number")
	awaitLoggedTimes(t, b, 1, "/wordy", "HAPROXY_0_PATH", "the limit is 65536")
	if size := len(b.Log()); size > 1<<20 {
		t.Errorf("the log holds %d bytes", size)
	}

	rig.Must(t, sim.Corrupt("/odd", "instances", ""))
	sim.Emit(1, "deployment_success", nil)
	odd.AwaitApp("/odd")
	load.Stop()
}

func TestHugeAndBrokenEventsCostAtMostAResync(t *testing.T) {
	t.Parallel()
	sim := shopCluster(t, marathonsim.Options{})
	b := rig.Serve(t, sim)
	load := b.HTTP("shop.test", "/").Load(2)
	for _, emit := range []func(){
		func() { sim.EmitRaw("event: status_update_event\r\ndata: {\"appId\":\r\n\r\n") },
		func() { sim.EmitRaw("event: status_update_event\r\ndata: {\"appId\":7}\r\n\r\n") },
		func() { sim.EmitRaw("data: \x00\xff<html>\r\n\r\n") },
		func() { sim.EmitHuge("deployment_success", 3<<20) },
		func() { sim.EmitHuge("deployment_success", 20<<20) },
	} {
		await := growShopUnannounced(t, sim, b)
		emit()
		await()
	}
	awaitLoggedTimes(t, b, 1, "no event stream", "limit of 16 MiB")
	awaitLoggedTimes(t, b, 1, "the event stream is open again")
	load.Stop()
}

func TestEndlessRepliesAndEventsAreRefusedInBoundedMemory(t *testing.T) {
	t.Parallel()
	sim := shopCluster(t, marathonsim.Options{})
	b := rig.Serve(t, sim)
	load := b.HTTP("shop.test", "/").Load(2)
	heal := sim.Break(marathonsim.ListApps, endlessReply(`{"apps":[`, strings.Repeat(`{"id":"/a"},`, 1<<10)))
	sim.Emit(1, "deployment_success", nil)
	b.AwaitLog(loggedListFailure, "limit of 100000 entries")
	heal()
	b.AwaitLog(loggedListRecovery)

	sim.BreakOnce(marathonsim.Events, func(w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
		w.Header().Set("Content-Type", "text/event-stream")
		endlessReply("data: ", strings.Repeat("x", 1<<20))(w, r, marathon)
	})
	sim.CloseStreams()
	awaitLoggedTimes(t, b, 1, "no event stream", "limit of 16 MiB")
	growShop(t, sim, b)()
	load.Stop()
	// Go never gives address space back, so this is the peak.
	peak, err := b.Metric("go_memstats_heap_sys_bytes")
	rig.Must(t, err)
	if t.Logf("the heap reached %.0f MiB", peak/(1<<20)); peak > 200<<20 {
		t.Error("that is more than 200 MiB")
	}
}

func TestSilentStreamIsReplaced(t *testing.T) {
	t.Parallel()
	sim := shopCluster(t, marathonsim.Options{})
	b := rig.Serve(t, sim)
	load := b.HTTP("shop.test", "/").Load(1)
	sim.FreezeStreams()
	await := growShop(t, sim, b)
	awaitLoggedTimes(t, b, 1, "no event stream", "nothing received for 30s")
	awaitLoggedTimes(t, b, 1, "the event stream is open again")
	await()
	load.Stop()
}

func TestChangeWhileDisconnectedIsPickedUp(t *testing.T) {
	t.Parallel()
	sim := shopCluster(t, marathonsim.Options{})
	b := rig.Serve(t, sim)
	load := b.HTTP("shop.test", "/").Load(2)
	heal := sim.Break(marathonsim.Events, marathonsim.Status(503))
	sim.CloseStreams()
	awaitMarathonRequests(t, sim, marathonsim.Events, 3)
	await := growShop(t, sim, b)
	heal()
	await()
	awaitLoggedTimes(t, b, 1, "no event stream", "503 Service")
	awaitLoggedTimes(t, b, 1, "the event stream is open again")
	load.Stop()
}
