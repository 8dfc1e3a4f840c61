package source

import (
	"errors"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/marathon"
)

// inPlan returns /a in a deployment that has added tasks to 1 and 2.
func inPlan(added ...string) marathon.App {
	a := app("/a", append([]string{"1", "2"}, added...)...)
	a.AwaitsReadiness, a.Tasks[0].Ready, a.Tasks[1].Ready = true, marathon.Yes, marathon.Yes
	return a
}

func TestTaskIsHeldOnlyWhileItsAppIsInTheCurrentStep(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		equal(t, "fetches while no task waits", len(w.calls(&w.deployments)), 0)
		w.put(inPlan("3"))
		w.tell(marathon.TaskChanged, "/a", "3")
		w.pass(time.Minute)
		w.serves("/a[1 2]")

		w.set(&w.deployments, 0, errors.New("503"))
		w.with(func() { w.inStep = []string{"/b"} })
		w.pass(time.Minute)
		w.serves("/a[1 2]")

		w.set(&w.deployments, 0, nil)
		w.pass(3 * time.Second)
		w.serves("/a[1 2 3]")
		fetches := len(w.calls(&w.deployments))
		w.pass(time.Hour)
		equal(t, "fetches once all are in", len(w.calls(&w.deployments)), fetches)
	})
}

func TestSlowStepAdmitsNoTaskOfALaterOne(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.start()
		w.set(&w.deployments, time.Second, nil)
		w.with(func() { w.inStep = nil })
		w.put(inPlan("3"))
		w.tell(marathon.TaskChanged, "/a", "3")
		w.with(func() { w.inStep = []string{"/a"} })
		w.put(inPlan("3", "4"))
		w.tell(marathon.TaskChanged, "/a", "4")
		w.pass(time.Minute)
		w.serves("/a[1 2 3]")
	})
}

func TestFirstSnapshotAndSingleFetchKnowTheCurrentStep(t *testing.T) {
	for inStep, want := range map[string]string{"/a": "/a[1 2]", "/b": "/a[1 2 3]"} {
		inWorld(t, func(t *testing.T, w *world) {
			w.put(inPlan("3"))
			w.inStep, w.deployments.delay = []string{inStep}, 100*time.Millisecond
			equal(t, "single fetch", served(&Snapshot{Apps: w.fetchOnce()}), want)
			w.launch(Options{})
			w.pass(time.Second)
			w.with(func() { equal(t, "first snapshot", served(&w.snapshots[0]), want) })
		})
	}
}
