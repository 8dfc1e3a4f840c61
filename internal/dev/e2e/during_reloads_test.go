package e2e

import (
	"fmt"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestNewWorkerIsBroughtUpToDateBeforeTheReloadHasEnded(t *testing.T) {
	t.Parallel()
	sim := rig.MarathonReusingPorts(t, rig.WebApp("/shop", 1))
	b, command := rig.NewExternal(t, sim)
	b.Start("--sse", "--runtime-api").AwaitFollowing()
	old, load := sim.Tasks("/shop")[0], b.App("/shop").HTTP("/").Load(4)
	command.On("hold")
	command.On("linger")
	b.Deploy(rig.WebApp("/blog", 1))
	rig.Await(t, "the reload begins", func() bool { return command.Runs() > 0 })

	// The files that HAProxy is about to load hold only the task that dies now.
	rig.Must(t, sim.Restart("/shop"))
	b.App("/shop").AwaitServed()
	b.AwaitTaskEnd(old)
	command.Off("hold")
	b.App("/blog").HTTP("/").AwaitApp("/blog")
	b.App("/shop").AwaitServed()
	load.Stop()
	b.WantMetric(rig.Reloads, 0)
	command.Off("linger")
	b.AwaitMetric(rig.Reloads, rig.Is(1))
}

func TestStormOfNewAppsLeavesFewWorkers(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1, "0_MODE", "tcp", "0_VHOST", ""))
	b := rig.New(t, sim)
	b.MaxReloadGap = ""
	b.Serve()
	began, pace := time.Now(), time.NewTicker(100*time.Millisecond)
	defer pace.Stop()
	for i := range 100 {
		lasting, err := net.Dial("tcp", net.JoinHostPort(b.Addr, strconv.Itoa(b.App("/shop").ServicePort(0))))
		rig.Must(t, err)
		defer lasting.Close()
		app := rig.WebApp(fmt.Sprint("/new", i), 1)
		app.Behaviour.Listeners = marathonsim.SharedListeners
		b.Deploy(app)
		<-pace.C
	}
	b.App("/new99").HTTP("/").AwaitStatus(200)
	// A machine that took longer over the storm may have reloaded once more for each longest gap.
	most := 8 + int((time.Since(began)-10*time.Second)/(5*time.Second))
	if workers := len(b.HAProxyPIDs()) - 1; workers < 3 || workers > most {
		t.Errorf("%d workers after %s, want 3 to %d", workers, time.Since(began), most)
	}
}

// A checkedApp is under the check that the test gives, and Marathon calls all its tasks healthy.
func checkedApp(id string, instances int, check marathonsim.HealthCheck) marathonsim.App {
	app := rig.WebApp(id, instances)
	check.Protocol, check.Path = "HTTP", marathonsim.HealthPath
	app.HealthChecks = []marathonsim.HealthCheck{check}
	return app
}

func TestHealthChecksCountAcrossReloads(t *testing.T) {
	t.Parallel()
	// With so long an interval each worker checks a task just once, soon after it starts.
	sim := rig.Marathon(t, checkedApp("/shop", 2, marathonsim.HealthCheck{IntervalSeconds: 3600}))
	b := rig.Serve(t, sim)
	shop, task := b.App("/shop"), sim.Tasks("/shop")[0]
	server, reloads := rig.ServerName(task), 0
	awaitCheck := func(result string) {
		t.Helper()
		rig.Await(t, "the check gives "+result, func() bool {
			return shop.ServerStats("check_status")[server] == result && shop.ServerStats("check_duration")[server] != ""
		})
	}
	reload := func() {
		reloads++
		b.AwaitIncrease(rig.Reloads, func() { b.AddApp(fmt.Sprint("/other", reloads)) })
	}
	awaitCheck("L7OK")

	rig.Must(t, sim.FailHealthPath(task.ID, true))
	for range 4 { // the default of fall
		reload()
		awaitCheck("L7STS")
		if status := shop.ServerStats("status")[server]; status == "DOWN" {
			t.Fatalf("down after %d failed checks", reloads)
		}
	}
	reload()
	shop.HTTP("/").WantTasks(sim.Tasks("/shop")[1])

	awaitCheck("L7STS")
	rig.Must(t, sim.FailHealthPath(task.ID, false))
	for range 2 { // the default of rise
		reload()
		awaitCheck("L7OK")
		shop.HTTP("/").WantTasks(sim.Tasks("/shop")[1])
	}
	reload()
	shop.WantServed(shop.HTTP("/"))
}

func TestChurnInALargeAppTakesNoReload(t *testing.T) {
	t.Parallel()
	app := rig.WebApp("/large", 1000) // some of a thousand servers always want the same id
	app.Behaviour.Listeners = marathonsim.NoListeners
	sim := rig.Marathon(t, app, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim)
	worker, load := b.Worker(), b.App("/shop").HTTP("/").Load(1)
	for range 3 {
		for _, task := range sim.Tasks("/large")[:100] {
			rig.Must(t, sim.Crash(task.ID))
		}
		b.App("/large").AwaitServers()
	}
	if load.Stop(); b.Worker() != worker {
		t.Errorf("HAProxy was reloaded: %q", b.StatusJSON().ReloadReasons())
	}
	b.WantNotLogged("ERROR")
}
