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

// addTaskUnannounced scales an app up by one task, and sends no event.
func addTaskUnannounced(t *testing.T, sim *marathonsim.Sim, id string) {
	t.Helper()
	defer sim.MuteEvents()()
	rig.Must(t, sim.Scale(id, len(sim.Tasks(id))+1))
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
		"silence": {{"none", marathonsim.Hang(), "nothing received for 4s"}},
	} {
		t.Run(group, func(t *testing.T) {
			t.Parallel()
			sim := rig.MarathonWith(t, marathonsim.Options{Heartbeat: rig.ShortHeartbeat}, rig.WebApp("/shop", 2))
			b := rig.New(t, sim)
			if group == "silence" {
				b.WithShortWaits()
			}
			b.Serve().AwaitCaughtUp()
			shop, worker := b.App("/shop"), b.Worker()
			load := shop.HTTP("/").Load(2)
			for _, a := range answers {
				t.Log(a.name)
				wantUnchanged, heal := b.Watch(), sim.Break(marathonsim.Fetches, a.fault)
				sim.Emit(1, "deployment_success", nil)
				b.AwaitError("", "", "fetch apps", a.words)
				// The next bad answers may hold a new task, which must not be taken from them.
				addTaskUnannounced(t, sim, shop.ID)
				rig.AwaitRequests(t, sim, marathonsim.ListApps, 1)
				b.AwaitIncrease(rig.Failures("fetch_apps"), func() {})
				wantUnchanged()

				b.AwaitIncrease(rig.RuntimeUpdates, heal)
				shop.AwaitServed()
				shop.AwaitServers()
				b.AwaitNoError("")
				b.AwaitLogLines(1, "fetch apps", a.words)
			}
			load.Stop()
			if b.Worker() != worker {
				t.Error("HAProxy was reloaded")
			}
		})
	}
}

func TestSuddenlyEmptyListIsAcceptedOnlyIfItLasts(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{Heartbeat: rig.ShortHeartbeat}, rig.WebApp("/shop", 2))
	b := rig.New(t, sim).WithShortWaits().Serve()
	shop := b.HTTP("shop.test", "/")
	// Get past the lists that follow a start, so that the empty one answers the event below.
	b.AwaitIncrease(rig.RuntimeUpdates, func() {
		addTaskUnannounced(t, sim, "/shop")
		sim.Emit(1, "deployment_success", nil)
	})
	b.App("/shop").AwaitServers()
	load, wantUnchanged := shop.Load(2), b.Watch()

	b.AwaitIncrease(rig.Failures("removal"), func() {
		sim.BreakOnce(marathonsim.ListApps, marathonsim.EmptyList())
		sim.Emit(1, "deployment_success", nil)
	})
	b.AwaitNoError("")
	wantUnchanged()
	load.Stop()

	heal := sim.Break(marathonsim.ListApps, marathonsim.EmptyList())
	sim.Emit(1, "deployment_success", nil)
	emptyList := b.AwaitError("", "")
	shop.AwaitStatus(503)
	b.AwaitLogLines(2, emptyList.Message)

	heal()
	sim.Emit(1, "deployment_success", nil)
	shop.AwaitApp("/shop")
	rig.Must(t, sim.Delete("/shop")) // an event explains this empty list, so it is no error
	shop.AwaitStatus(503)
	b.AwaitLogLines(2, emptyList.Message)
}

func TestUnreadableAppCostsOnlyItself(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/odd", 1), rig.WebApp("/shop", 2))
	b := rig.Serve(t, sim)
	load, odd := b.HTTP("shop.test", "/").Load(2), b.HTTP("odd.test", "/")

	rig.Must(t, sim.Corrupt("/odd", "instances", `"many"`))
	b.Deploy(rig.WebApp("/wordy", 1, "0_PATH", strings.Repeat("/x", 1<<20)))
	odd.AwaitStatus(503)
	b.App("/shop").AddTask()
	b.AwaitError("/odd", "", "instances", "whole number")
	b.AwaitLogLines(1, "/odd", "instances", "whole number")
	b.AwaitError("/wordy", "HAPROXY_0_PATH", "65536")
	b.AwaitLogLines(1, "/wordy", "HAPROXY_0_PATH", "65536")
	if size := len(b.Log()); size > 1<<20 {
		t.Errorf("the log holds %d bytes", size)
	}

	rig.Must(t, sim.Corrupt("/odd", "instances", ""))
	sim.Emit(1, "deployment_success", nil)
	odd.AwaitApp("/odd")
	load.Stop()
}

func TestEndlessRepliesAndEventsAreRefusedInBoundedMemory(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2))
	b := rig.Serve(t, sim)
	load := b.HTTP("shop.test", "/").Load(2)
	heal := sim.Break(marathonsim.ListApps, endlessReply(`{"apps":[`, strings.Repeat(`{"id":"/a"},`, 1<<10)))
	sim.Emit(1, "deployment_success", nil)
	b.AwaitError("", "", "fetch apps", "limit of 100000 entries")
	heal()
	b.AwaitNoError("")

	sim.BreakOnce(marathonsim.Events, func(w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
		w.Header().Set("Content-Type", "text/event-stream")
		endlessReply("data: ", strings.Repeat("x", 1<<20))(w, r, marathon)
	})
	sim.CloseStreams()
	b.AwaitLogLines(1, "limit of 256 MiB")
	awaitReconnect(b)
	b.App("/shop").AddTask()
	load.Stop()
	// Go never gives address space back, so this is the peak.
	peak, err := b.Metric("go_memstats_heap_sys_bytes")
	rig.Must(t, err)
	if t.Logf("the heap reached %.0f MiB", peak/(1<<20)); peak > 200<<20 {
		t.Error("that is more than 200 MiB")
	}
}
