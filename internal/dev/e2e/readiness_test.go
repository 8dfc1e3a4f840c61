package e2e

import (
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func appWithReadiness(name string, instances int) marathonsim.App {
	app := rig.WebApp("/"+name, instances)
	app.Readiness = true
	return app
}

func TestReadinessDelaysOnlyATasksFirstAdmission(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, appWithReadiness("shop", 1))
	b := rig.Serve(t, sim)
	shop := b.HTTP("shop.test", "/")
	load := shop.Load(2)

	t.Log("new tasks wait, unprobed or failing, and the old one serves")
	rig.Must(t, sim.Scale("/shop", 3))
	tasks := sim.Tasks("/shop")
	rig.Must(t, sim.SetReady(tasks[2].ID, false))
	b.AwaitCaughtUp()
	shop.WantTasks(tasks[0])

	t.Log("a task that passes is noticed without an event")
	rig.Must(t, sim.SetReady(tasks[1].ID, true))
	shop.AwaitTasks(tasks[:2]...)

	t.Log("results that vanish withdraw no task, and admit none")
	sim.Elect(sim.Leader())
	b.AwaitCaughtUp()
	shop.WantTasks(tasks[:2]...)
	if n := sim.Tasks("/shop")[2].Requests; n > 0 {
		t.Errorf("the task that is not ready has had %d requests", n)
	}
	load.Stop()
}

func TestOnlyTaskHandsOverOnceItsSuccessorIsReady(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, appWithReadiness("shop", 1))
	b := rig.Serve(t, sim)
	shop := b.HTTP("shop.test", "/")
	load := shop.Load(4)
	rig.Must(t, sim.Restart("/shop"))
	tasks := sim.Tasks("/shop")
	b.AwaitCaughtUp()
	shop.WantTasks(tasks[0])
	rig.Must(t, sim.SetReady(tasks[1].ID, true))
	shop.AwaitTasks(tasks[1])
	load.Stop()
}

func TestTaskIsHeldOnlyWhileItsAppIsInTheCurrentStep(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t)
	b := rig.Serve(t, sim)
	db, web := appWithReadiness("db", 1), appWithReadiness("web", 1)
	web.Dependencies = []string{"/db"}
	rig.Must(t, sim.DeployGroup(db, web))
	b.AwaitCaughtUp()
	b.App("/db").HTTP("/").WantStatus(503)

	// The pass ends the first step, and the second never ends.
	rig.Must(t, sim.SetReady(sim.Tasks("/db")[0].ID, true))
	b.App("/db").AwaitServed()
	b.AwaitCaughtUp()
	b.App("/web").HTTP("/").WantStatus(503)
}

func TestReadinessLeavesNoBackendEmptyOnAColdStart(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, appWithReadiness("shop", 1))
	rig.Must(t, sim.Scale("/shop", 2))
	rig.Must(t, sim.Deploy(appWithReadiness("blog", 2)))
	b := rig.Serve(t, sim)
	b.HTTP("shop.test", "/").WantTasks(sim.Tasks("/shop")[0])
	b.HTTP("blog.test", "/").WantTasks(sim.Tasks("/blog")...)

	rig.Must(t, sim.Deploy(appWithReadiness("wiki", 1)))
	b.AwaitCaughtUp()
	b.HTTP("wiki.test", "/").WantStatus(503)
}

func TestIgnoreReadinessServesTasksThatAreNotReady(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, appWithReadiness("shop", 1))
	b := rig.Serve(t, sim, "--ignore-readiness")
	rig.Must(t, sim.Scale("/shop", 2))
	rig.Must(t, sim.SetReady(sim.Tasks("/shop")[1].ID, false))
	b.HTTP("shop.test", "/").AwaitTasks(sim.Tasks("/shop")...)
}
