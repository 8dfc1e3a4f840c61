package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// deployHalfway replaces one of the two tasks of /shop, and leaves the deployment there.
func deployHalfway(t *testing.T, sim *marathonsim.Sim, next marathonsim.Definition) (finish func() error) {
	t.Helper()
	finish, err := sim.Stall("/shop", 1)
	rig.Must(t, err)
	rig.Must(t, sim.Deploy(next))
	rig.Await(t, "an old and a new task run", func() bool {
		tasks := sim.Tasks("/shop")
		return len(tasks) == 2 && tasks[0].Version != tasks[1].Version
	})
	return finish
}

// shopOn returns /shop in a network mode, with a container port of its own.
func shopOn(t *testing.T, network marathonsim.Network, servicePort int, pod bool) marathonsim.Definition {
	app := rig.WebApp("/shop", 2, "0_PORT", strconv.Itoa(servicePort))
	app.Network, app.Ports = network, []marathonsim.Port{{Container: testbed.Port(t)}}
	if pod {
		return marathonsim.Pod(app)
	}
	return app
}

func TestEachTaskIsDialledByItsOwnVersion(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		from, to marathonsim.Network
		pod      bool
	}{
		"host to container":      {marathonsim.Host, marathonsim.Container, false},
		"container to bridge":    {marathonsim.Container, marathonsim.Bridge, false},
		"another container port": {marathonsim.Container, marathonsim.Container, false},
		"pod":                    {marathonsim.Container, marathonsim.Host, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			port := testbed.Port(t)
			sim := rig.Marathon(t, shopOn(t, c.from, port, c.pod))
			b := rig.Serve(t, sim)
			load := b.App("/shop").HTTP("/").Load(2)
			finish := deployHalfway(t, sim, shopOn(t, c.to, port, c.pod))
			b.App("/shop").AwaitServed()
			if n := sim.Requests(marathonsim.GetVersions); n != 0 {
				t.Errorf("%d fetches of a version that was seen", n)
			}

			cold := rig.Serve(t, sim, "--service-addr", "127.0.0.2")
			cold.App("/shop").HTTP("/").WantTasks(sim.Tasks("/shop")...)
			cold.AwaitCaughtUp()
			if n := sim.Requests(marathonsim.GetVersions); n != 1 {
				t.Errorf("a cold start cost %d fetches of versions, want 1", n)
			}

			rig.Must(t, finish())
			rig.Must(t, sim.Settle(t.Context()))
			b.App("/shop").AwaitServed()
			load.Stop()
		})
	}
}

func TestCommandsThatFetchOnceKnowEachTasksVersion(t *testing.T) {
	t.Parallel()
	port := testbed.Port(t)
	sim := rig.Marathon(t, shopOn(t, marathonsim.Container, port, false))
	deployHalfway(t, sim, shopOn(t, marathonsim.Host, port, false))
	for _, command := range [][]string{{"--dry"}, {"explain", "http://shop.test/"}} {
		output, status := rig.Run(t, append(command, "-m", sim.URL(), "--group", rig.Group)...)
		for _, task := range sim.Tasks("/shop") {
			if status != 0 || !strings.Contains(output, task.Addrs[0]) {
				t.Errorf("%s exited with %d, and should name %s:\n%s", command[0], status, task.Addrs[0], output)
			}
		}
	}
	synced, _ := rig.NewExternal(t, sim)
	synced.App("/shop").HTTP("/").AwaitTasks(sim.Tasks("/shop")...)
}

func TestOldTasksAreServedWithoutTheirVersion(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]marathonsim.Fault{"gone": nil, "refused": marathonsim.Status(403), "hanging": marathonsim.Hang()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := rig.MarathonWith(t, marathonsim.Options{KeptVersions: 1}, rig.WebApp("/shop", 2))
			_, err := sim.Stall("/shop", 0)
			rig.Must(t, err)
			for _, balance := range []string{"leastconn", "roundrobin"} { // Marathon spares the version before a deployment
				rig.Must(t, sim.Deploy(rig.WebApp("/shop", 2, "0_BALANCE", balance)))
			}
			if fault != nil {
				sim.Break(marathonsim.GetVersions, fault)
			}
			b := rig.Serve(t, sim)
			b.App("/shop").HTTP("/").WantTasks(sim.Tasks("/shop")...)
			b.AwaitLogLines(1, "/shop", "fetch version")
		})
	}
}

func TestFirstHealthCheckTakesOutNoOldTask(t *testing.T) {
	t.Parallel()
	app := rig.WebApp("/shop", 2)
	sim := rig.Marathon(t, app)
	b := rig.Serve(t, sim, "--health-check")
	shop, old := b.App("/shop").HTTP("/"), sim.Tasks("/shop")
	load := shop.Load(2)

	app.HealthChecks, app.Behaviour.Health = []marathonsim.HealthCheck{{Protocol: "COMMAND"}}, marathonsim.ManualHealth
	b.Deploy(app)
	b.AwaitCaughtUp()
	shop.WantTasks(old...)
	rig.Serve(t, sim, "--health-check", "--service-addr", "127.0.0.2").App("/shop").HTTP("/").WantTasks(old...)

	fresh := sim.Tasks("/shop")[len(old):]
	for _, task := range fresh {
		rig.Must(t, sim.SetHealth(task.ID, true))
	}
	shop.AwaitTasks(fresh...)
	load.Stop()
}

func TestOneFailingCheckTakesATaskOutOnlyWithAllHealthChecks(t *testing.T) {
	t.Parallel()
	app := rig.WebApp("/shop", 2)
	app.HealthChecks = []marathonsim.HealthCheck{{Path: marathonsim.HealthPath}, {Protocol: "COMMAND"}}
	sim := rig.Marathon(t, app)
	tasks := sim.Tasks("/shop")
	lenient := rig.Serve(t, sim, "--health-check")
	strict := rig.Serve(t, sim, "--all-health-checks", "--service-addr", "127.0.0.2").App("/shop").HTTP("/")

	rig.Must(t, sim.SetCheck(tasks[0].ID, 1, false))
	strict.AwaitTasks(tasks[1])
	lenient.AwaitCaughtUp()
	lenient.App("/shop").HTTP("/").WantTasks(tasks...)

	rig.Must(t, sim.SetCheck(tasks[0].ID, 1, true))
	strict.AwaitTasks(tasks...)
}
