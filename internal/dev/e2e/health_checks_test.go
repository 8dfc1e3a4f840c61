package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// quickCheck takes a task down after two failures, a second apart.
func quickCheck(protocol, path string, portIndex int) []marathonsim.HealthCheck {
	return []marathonsim.HealthCheck{{Protocol: protocol, Path: path, PortIndex: portIndex, IntervalSeconds: 1, MaxConsecutiveFailures: 1}}
}

// awaitVerdict waits for the result of HAProxy's last check of a task: L7OK, L4OK or L7STS, or "" if it runs none.
func awaitVerdict(t *testing.T, app rig.AppHandle, task marathonsim.Task, want string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if got, listed := app.ServerStats("check_status")[rig.ServerName(task)]; !listed || got != want {
			return fmt.Errorf("the check of %s says %q, want %q", task.Addrs[0], got, want)
		}
		return nil
	})
}

func TestHAProxysCheckIsMarathons(t *testing.T) {
	t.Parallel()
	two := []marathonsim.Port{{}, {Container: 8088}}
	for name, c := range map[string]struct {
		labels  []string
		edit    func(*marathonsim.App)
		verdict string
	}{
		"a port inside the container": {nil, func(app *marathonsim.App) {
			app.Network, app.Ports, app.HealthChecks = marathonsim.Bridge, two, quickCheck("MESOS_HTTP", "/health", 0)
			app.HealthChecks[0].Port = 8088
		}, "L7OK"},
		"HTTPS on another port": {[]string{"0_BACKEND_HEALTHCHECK_PORT_INDEX", "1"}, func(app *marathonsim.App) {
			app.Ports, app.HealthChecks = two, quickCheck("HTTPS", "/health", 1)
		}, "L7OK"},
		"a task that wants HTTP/1.1 and its name": {[]string{"0_BACKEND_HEALTHCHECK_HOST", "shop.test"}, func(app *marathonsim.App) {
			app.HealthChecks, app.Behaviour = quickCheck("HTTP", "/health", 0), marathonsim.Behaviour{RefuseHTTP10: true, Host: "shop.test"}
		}, "L7OK"},
		"a path without its slash": {nil, func(app *marathonsim.App) { app.HealthChecks = quickCheck("HTTP", "health", 0) }, "L7OK"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := rig.WebApp("/shop", 1, c.labels...)
			c.edit(&app)
			b := rig.Serve(t, rig.Marathon(t, app))
			shop := b.App("/shop")
			b.AwaitIncrease(rig.RuntimeUpdates, shop.AddTask)
			for _, task := range shop.Tasks() {
				awaitVerdict(t, shop, task, c.verdict)
			}
			shop.WantServed(shop.HTTP("/"))
			rig.Must(t, b.Sim.FailHealthPath(shop.Tasks()[0].ID, true))
			shop.HTTP("/").AwaitTasks(shop.Tasks()[1])
		})
	}
}

func TestServedPortThatSpeaksTLSIsAProblemWhoseFixWorks(t *testing.T) {
	t.Parallel()
	app := rig.WebApp("/shop", 1)
	app.HealthChecks = quickCheck("HTTPS", "/health", 0)
	b := rig.Serve(t, rig.Marathon(t, app))
	problem := b.AwaitWarning("/shop", "HAPROXY_0_BACKEND_PROTO", "TLS")
	app.Labels[problem.Label] = strings.Split(problem.Message, "`")[1]
	b.Deploy(app)
	shop := b.App("/shop")
	awaitVerdict(t, shop, shop.Tasks()[0], "L7OK")
	shop.AwaitServed()
	b.AwaitStatusJSON("no problem is left", func(s rig.StatusJSON) bool { return len(s.Problems) == 0 })
}

func TestEachColourIsCheckedByItsOwnDefinition(t *testing.T) {
	t.Parallel()
	colour := func(name, startedAt, path string, labels ...string) marathonsim.App {
		app := rig.App("/shop-"+name, 1, append(labels, "0_VHOST", "shop.test", "DEPLOYMENT_GROUP", "shop",
			"DEPLOYMENT_STARTED_AT", startedAt, "DEPLOYMENT_TARGET_INSTANCES", "9")...)
		app.HealthChecks = quickCheck("HTTP", path, 0)
		return app
	}
	green := colour("green", "2026-01-02", "/v2/health", "0_BACKEND_HEALTHCHECK_HOST", "shop.test")
	green.Behaviour = marathonsim.Behaviour{RefuseHTTP10: true, Host: "shop.test"}
	b := rig.Serve(t, rig.Marathon(t, colour("blue", "2026-01-01", "/health"), green))
	b.AwaitIncrease(rig.RuntimeUpdates, func() { rig.Must(t, b.Sim.Scale("/shop-green", 2)) })
	tasks := append(b.Sim.Tasks("/shop-blue"), b.Sim.Tasks("/shop-green")...)
	backend := fmt.Sprint("shop_", b.App("/shop-blue").ServicePort(0))
	awaitPassing := func(want int) {
		testbed.Eventually(t, func() error {
			passing := regexp.MustCompile(`(?m)^`+backend+`,.*,L7OK,`).FindAllString(b.Admin("show stat"), -1)
			if len(passing) != want {
				return fmt.Errorf("%d checks pass, want %d", len(passing), want)
			}
			return nil
		})
	}
	awaitPassing(3)
	b.HTTP("shop.test", "/").WantTasks(tasks...)
	rig.Must(t, b.Sim.FailHealthPath(tasks[0].ID, true))
	b.HTTP("shop.test", "/").AwaitTasks(tasks[1:]...)
}

func TestEachTaskIsCheckedByItsOwnVersion(t *testing.T) {
	t.Parallel()
	type checks = []marathonsim.HealthCheck
	onSecondPort := quickCheck("MESOS_HTTP", "/v2/health", 0)
	onSecondPort[0].Port = 8081
	for name, c := range map[string]struct {
		old, next              checks
		oldVerdict, newVerdict string
	}{
		"another path":     {quickCheck("HTTP", "/health", 0), quickCheck("HTTP", "/v2/health;x=1", 0), "L7OK", "L7OK"},
		"another port":     {quickCheck("HTTP", "/health", 0), onSecondPort, "L7OK", "L7OK"},
		"the first check":  {nil, quickCheck("HTTP", "/health", 0), "", "L7OK"},
		"no check anymore": {quickCheck("HTTP", "/health", 0), nil, "L7OK", ""},
		"from TCP to HTTP": {quickCheck("TCP", "", 0), quickCheck("HTTP", "/health", 0), "", "L7OK"},
		"from HTTP to TCP": {quickCheck("HTTP", "/health", 0), quickCheck("TCP", "", 0), "L4OK", "L4OK"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := rig.WebApp("/shop", 3)
			app.Network, app.Ports, app.HealthChecks = marathonsim.Bridge, []marathonsim.Port{{}, {}}, c.old
			b := rig.Serve(t, rig.Marathon(t, app))
			shop := b.App("/shop")
			load, version := shop.HTTP("/").Load(2), shop.Tasks()[0].Version
			stallAt := func(newTasks int) (resume func() error) {
				resume, err := b.Sim.Stall("/shop", newTasks)
				rig.Must(t, err)
				return resume
			}
			awaitVerdicts := func() {
				shop.AwaitServed()
				for _, task := range shop.Tasks() {
					awaitVerdict(t, shop, task, map[bool]string{true: c.oldVerdict, false: c.newVerdict}[task.Version == version])
				}
			}
			stallAt(1)
			app.HealthChecks = c.next
			b.Deploy(app)
			awaitVerdicts()
			worker := b.Worker()
			resume := stallAt(2)
			awaitVerdicts()
			if b.Worker() != worker {
				t.Errorf("a task change took a reload: %q", b.StatusJSON().ReloadReasons())
			}
			rig.Must(t, resume())
			awaitVerdicts()
			load.Stop()
		})
	}
}
