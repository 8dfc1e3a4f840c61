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
		rig.Await(t, "the instance is launched again", func() bool { return len(sim.Tasks(id)) == 2 })
		vhost.AwaitTasks(sim.Tasks(id)...)
		load.Stop()
		rig.Must(t, sim.Delete(id))
		vhost.AwaitStatus(503)
	}
}

func TestRelaunchedInstanceIsJudgedAfresh(t *testing.T) {
	t.Parallel()
	pod := podOnPort("pod", marathonsim.Host, testbed.Port(t))
	pod.Behaviour.Health = marathonsim.ManualHealth
	sim := rig.Marathon(t, pod)
	before := sim.Tasks("/pod")
	for _, instance := range before {
		rig.Must(t, sim.SetHealth(instance.ID, true))
	}
	b := rig.Serve(t, sim, "--health-check")
	vhost := b.HTTP("pod.test", "/")

	rig.Must(t, sim.Crash(before[0].ID))
	b.AwaitCaughtUp()
	vhost.WantTasks(before[1])
	rig.Must(t, sim.SetHealth(before[0].ID, true))
	vhost.AwaitTasks(sim.Tasks("/pod")...)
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
