package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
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
	for status, isError := range map[int]bool{404: false, 403: false, 500: true} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t, podOnPort("pod", marathonsim.Host, testbed.Port(t)), rig.WebApp("/shop", 2))
			heal := sim.Break(marathonsim.GetPods, marathonsim.Status(status))
			b := rig.Serve(t, sim)
			b.App("/shop").AddTask()
			cause := fmt.Sprint(status, " ", http.StatusText(status))
			b.AwaitLogLines(1, "pods", cause)
			if isError {
				b.AwaitError("", "", "pods", cause)
			} else {
				b.WantMetric(rig.Failures("fetch_pods"), 0)
			}
			heal()
			sim.Emit(1, "deployment_success", nil)
			b.HTTP("pod.test", "/").AwaitApp("/pod")
		})
	}
}
