package e2e

import (
	"strconv"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func appWithReadiness(name string, instances int) marathonsim.App {
	app := rig.App("/"+name, instances, "0_VHOST", name+".test")
	app.Readiness = true
	return app
}

// awaitCaughtUp waits until all that Marathon has done so far has reached traffic.
// Only a whole list can tell of the app that it adds.
func awaitCaughtUp(t *testing.T, sim *marathonsim.Sim, b *rig.Balancer) {
	t.Helper()
	name := "marker" + strconv.Itoa(len(sim.IDs()))
	rig.Must(t, sim.Load(rig.App("/"+name, 1, "0_VHOST", name+".test")))
	sim.Emit(1, "deployment_success", nil)
	b.HTTP(name+".test", "/").AwaitApp("/" + name)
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
	awaitCaughtUp(t, sim, b)
	rig.Must(t, shop.Spreads(tasks[0]))

	t.Log("a task that passes is noticed without an event")
	rig.Must(t, sim.SetReady(tasks[1].ID, true))
	shop.AwaitTasks(tasks[:2]...)

	t.Log("results that vanish withdraw no task, and admit none")
	sim.Elect(sim.Leader())
	awaitCaughtUp(t, sim, b)
	shop.AwaitTasks(tasks[:2]...)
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
	awaitCaughtUp(t, sim, b)
	rig.Must(t, shop.Spreads(tasks[0]))
	rig.Must(t, sim.SetReady(tasks[1].ID, true))
	shop.AwaitTasks(tasks[1])
	load.Stop()
}

func TestReadinessLeavesNoBackendEmptyOnAColdStart(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, appWithReadiness("shop", 1))
	rig.Must(t, sim.Scale("/shop", 2))
	rig.Must(t, sim.Deploy(appWithReadiness("blog", 2)))
	b := rig.Serve(t, sim)
	rig.Must(t, b.HTTP("shop.test", "/").Spreads(sim.Tasks("/shop")[0]))
	rig.Must(t, b.HTTP("blog.test", "/").Spreads(sim.Tasks("/blog")...))

	rig.Must(t, sim.Deploy(appWithReadiness("wiki", 1)))
	awaitCaughtUp(t, sim, b)
	rig.Must(t, b.HTTP("wiki.test", "/").HasStatus(503))
}

func TestIgnoreReadinessServesTasksThatAreNotReady(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, appWithReadiness("shop", 1))
	b := rig.Serve(t, sim, "--ignore-readiness")
	rig.Must(t, sim.Scale("/shop", 2))
	rig.Must(t, sim.SetReady(sim.Tasks("/shop")[1].ID, false))
	b.HTTP("shop.test", "/").AwaitTasks(sim.Tasks("/shop")...)
}

// podOnPort returns a pod of two containers, of which the second is exposed.
func podOnPort(name string, network marathonsim.Network, port int) marathonsim.Pod {
	pod := marathonsim.Pod(rig.App("/"+name, 2, "1_VHOST", name+".test", "1_PORT", strconv.Itoa(port)))
	pod.Network, pod.Ports = network, []marathonsim.Port{{}, {}}
	pod.HealthChecks = []marathonsim.HealthCheck{{Protocol: "MESOS_HTTP", Path: marathonsim.HealthPath, PortIndex: 1}}
	return pod
}

func TestPodsAreServed(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t)
	b := rig.Serve(t, sim, "--health-check")
	for name, network := range map[string]marathonsim.Network{"host": marathonsim.Host, "container": marathonsim.Container} {
		t.Log(name)
		id, port, vhost := "/"+name, testbed.Port(t), b.HTTP(name+".test", "/")
		rig.Must(t, sim.Deploy(podOnPort(name, network, port)))
		tasks := sim.Tasks(id)
		vhost.AwaitTasks(tasks...)
		if echo := b.Port(port, "/").Get().Echo; echo.AppID != id || echo.PortIndex != 1 {
			t.Errorf("the service port reaches endpoint %d of %q, want 1 of %s", echo.PortIndex, echo.AppID, id)
		}
		load := vhost.Load(2)
		rig.Must(t, sim.SetHealth(tasks[0].ID, false))
		vhost.AwaitTasks(tasks[1])
		rig.Must(t, sim.SetHealth(tasks[0].ID, true))
		vhost.AwaitTasks(tasks...)
		rig.Must(t, sim.Kill(tasks[1].ID))
		vhost.AwaitTasks(sim.Tasks(id)...)
		load.Stop()
		rig.Must(t, sim.Delete(id))
		vhost.AwaitStatus(503)
	}
}

func TestAppsAreServedWithoutThePodsEndpoint(t *testing.T) {
	t.Parallel()
	for status, words := range map[int]string{404: "going on without pods", 403: "going on without pods", 500: "the pods stay as they are"} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			t.Parallel()
			sim := shopCluster(t, marathonsim.Options{}, podOnPort("pod", marathonsim.Host, testbed.Port(t)))
			heal := sim.Break(marathonsim.GetPods, marathonsim.Status(status))
			b := rig.Serve(t, sim)
			growShop(t, sim, b)()
			awaitLoggedTimes(t, b, 1, words)
			heal()
			sim.Emit(1, "deployment_success", nil)
			b.HTTP("pod.test", "/").AwaitApp("/pod")
		})
	}
}
