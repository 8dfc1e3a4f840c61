package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestSlowListIsWaitedFor(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{ListDelay: 9 * time.Second}, rig.WebApp("/shop", 1))
	output, status := rig.Run(t, "--dry", "-m", sim.URL(), "--group", rig.Group)
	if status != 0 || !strings.Contains(output, sim.Tasks("/shop")[0].Addrs[0]) {
		t.Errorf("exit status %d:\n%s", status, output)
	}
}

func TestLateDeletionEventSparesAnAppThatWasCreatedAgain(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{OldHabits: true, KillGrace: rig.UntilEndGrace}, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim)
	old := sim.Tasks("/shop")[0]
	rig.Must(t, sim.Delete("/shop"))
	b.Deploy(rig.WebApp("/shop", 1))
	b.AwaitCaughtUp()
	load := b.App("/shop").HTTP("/").Load(2)

	// With no list to correct it, a wrong deletion would last.
	list := sim.HoldAnswers(marathonsim.ListApps)
	b.AwaitTaskEnd(old)
	rig.Must(t, list.Wait(t.Context(), 1))
	b.App("/shop").AddTask()
	list.Release()
	b.AwaitCaughtUp()
	b.App("/shop").HTTP("/").WantTasks(sim.Tasks("/shop")...)
	load.Stop()
}

func TestOldFollowerPassesOnTheStreamWithoutWaitingForAHeartbeat(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{OldHabits: true, Heartbeat: time.Hour}, rig.WebApp("/shop", 1))
	b := rig.New(t, sim)
	b.Hosts = []string{addMarathonNode(t, sim, "127.0.0.1").URL()}
	b.Serve().App("/shop").AddTask()
	b.WantMetric(rig.Failures("stream"), 0)
}

// There is no load here: with no warning of a kill, a request that reaches the task as it closes is lost.
func TestEndedTasksLeaveWithoutTaskKilling(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonWith(t, marathonsim.Options{NoTaskKilling: true, ListEndedTasks: true}, rig.WebApp("/shop", 3))
	b := rig.Serve(t, sim)
	shop, worker := b.App("/shop"), b.Worker()
	for _, change := range []func() error{
		func() error { return sim.Restart("/shop") },
		func() error { return sim.Scale("/shop", 2) },
	} {
		rig.Must(t, change())
		rig.Must(t, sim.Settle(t.Context()))
		shop.AwaitServed()
		shop.AwaitServers()
	}
	if b.Worker() != worker || sim.Requests(marathonsim.GetVersions) > 0 {
		t.Error("tasks that had ended cost a reload, or a fetch of their version")
	}
}

// reversedList answers with Marathon's apps in the opposite order.
func reversedList(w http.ResponseWriter, r *http.Request, marathon http.HandlerFunc) {
	r.Header.Del("Accept-Encoding")
	answer := httptest.NewRecorder()
	marathon(answer, r)
	var list map[string][]json.RawMessage
	if err := json.Unmarshal(answer.Body.Bytes(), &list); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	slices.Reverse(list["apps"])
	_ = json.NewEncoder(w).Encode(list)
}

func TestOrderOfTheListChangesNothing(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2), rig.WebApp("/blog", 2), rig.WebApp("/wiki", 2))
	b := rig.Serve(t, sim)
	b.AwaitCaughtUp()
	wantUnchanged := b.Watch()
	sim.Break(marathonsim.ListApps, reversedList)
	for range 2 { // the second list starts only after the first was taken in
		b.AwaitIncrease(rig.LastSync, func() { sim.Emit(1, "deployment_success", nil) })
	}
	wantUnchanged()
}
