package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

const (
	frozenGauge   = "marathon_lb_frozen"
	drainedTasks  = `marathon_lb_drained{kind="task"}`
	drainedAgents = `marathon_lb_drained{kind="agent"}`
)

// An operated balancer takes orders.
type operated struct {
	*rig.Balancer
	t     *testing.T
	token string // the file
}

func newOperated(t *testing.T, sim *marathonsim.Sim) operated {
	return operated{rig.New(t, sim), t, testbed.WriteFile(t, t.TempDir(), "token", asNotepadSaves("s3cret-t0ken\n"))}
}

func (b operated) serve(flags ...string) operated {
	b.t.Helper()
	b.Serve(append(flags, "--admin-token-file", b.token)...)
	return b
}

func operate(t *testing.T, sim *marathonsim.Sim, flags ...string) operated {
	t.Helper()
	return newOperated(t, sim).serve(flags...)
}

func (b operated) ctlArgs(args ...string) []string {
	return slices.Concat([]string{"ctl"}, args, []string{"-l", b.Stats("").URL, "--admin-token-file", b.token})
}

func (b operated) ctl(status int, pattern string, args ...string) {
	b.t.Helper()
	wantRun(b.t, status, b.ctlArgs(args...), pattern)
}

// restart kills the balancer, so that only what it had stored by then counts.
func (b operated) restart(meanwhile func()) operated {
	b.t.Helper()
	b.Signal(syscall.SIGKILL)
	b.Wait()
	meanwhile()
	b.Balancer = b.Successor().Serve("--admin-token-file", b.token)
	return b
}

func TestFreezeKeepsAppsAndLabelsWhileTasksComeAndGo(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2), rig.WebApp("/team0", 1), rig.WebApp("/old", 1), rig.WebApp("/suspended", 0))
	b := operate(t, sim)
	b.ctl(0, `^127.0.0.1:\d+: frozen until .ctl thaw.$`, "freeze")
	b.WantMetric(frozenGauge, 1)

	b.Deploy(rig.WebApp("/new", 1), rig.WebApp("/suspended", 1), rig.WebApp("/shop", 2, "0_VHOST", "moved.test"))
	rig.Must(t, sim.Delete("/old"))
	b.App("/old").HTTP("/").AwaitStatus(503)
	wantFrozen := func() {
		t.Helper()
		b.App("/shop").AwaitServed()
		b.App("/shop").AddTask()
		rig.Must(t, sim.Crash(b.App("/shop").Tasks()[0].ID))
		b.App("/shop").AwaitServed()
		b.App("/team0").HTTP("/").WantApp("/team0")
		for _, host := range []string{"moved.test", "new.test", "suspended.test"} {
			b.WantNoRoute(host, "/")
		}
	}
	wantFrozen()

	hideTeam(sim)
	b.Signal(syscall.SIGHUP)
	b.AwaitError("", "", "1 of the", "until the freeze ends")
	wantFrozen()
	b = b.restart(func() {})
	b.ctl(1, `^ +order +frozen until`, "status")
	wantFrozen()

	b.ctl(0, `: thawed$`, "thaw")
	b.WantMetric(frozenGauge, 0)
	b.HTTP("moved.test", "/").AwaitApp("/shop")
	b.App("/new").AwaitServed()
	b.App("/suspended").AwaitServed()
	b.App("/team0").HTTP("/").AwaitStatus(503)
	b.ctl(0, `: was not frozen$`, "thaw")
}

func TestFreezeEndsByItself(t *testing.T) {
	t.Parallel()
	b := operate(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	b.ctl(0, `: frozen until 20`, "freeze", "--for", "2h")
	b.Deploy(rig.WebApp("/new", 1))
	b.App("/shop").AddTask()
	b.ctl(0, `: frozen until 20`, "freeze", "--for", "1s")
	b.App("/new").AwaitServed()
	b.AwaitLog("thawed", "time")
	b.WantMetric(frozenGauge, 0)
}

func TestDrainedTaskFinishesItsRequestsAndGetsNoMore(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ flags, labels []string }{
		"at run time":     {},
		"by a reload":     {flags: []string{"--no-runtime-api"}},
		"own server line": {labels: []string{"0_BACKEND_SERVER_OPTIONS", "  server web{port} {host_ipv4}:{port}\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := operate(t, rig.Marathon(t, rig.WebApp("/shop", 1, c.labels...)), c.flags...)
			shop := b.App("/shop")
			first, finish := shop.Tasks()[0], shop.HTTP("/").Hold()
			b.ctl(1, `failed: .*no task in service for /shop.*--force`, "drain", "--task", first.ID)
			b.ctl(1, `failed: there is no task "nope"`, "drain", "--task", "nope")
			b.WantMetric(drainedTasks, 0)

			shop.AddTask()
			others := slices.DeleteFunc(shop.Tasks(), func(task marathonsim.Task) bool { return task.ID == first.ID })
			b.ctl(0, `: draining `+first.ID, "drain", "--task", first.ID)
			shop.HTTP("/").WantTasks(others...)
			b.WantMetric(drainedTasks, 1)
			b.ctl(0, `^ +task +draining .*`+first.ID+`; an operator`, "status")
			wantRun(t, 0, []string{"explain", "-l", b.Stats("").URL, "/shop"}, `^ +task +draining .*`+first.ID+`: an operator`)
			b.ctl(1, `the order stands, but .*still`, "drain", "--task", first.ID, "--wait", "--max-wait", "3s")
			rig.Must(t, finish())
			b.ctl(0, `now idle$`, "drain", "--task", first.ID, "--wait")

			b.ctl(0, `: no longer draining`, "undrain", "--task", first.ID)
			shop.HTTP("/").AwaitTasks(shop.Tasks()...)

			b.ctl(0, `: draining`, "drain", "--task", first.ID)
			rig.Must(t, b.Sim.Crash(first.ID))
			b.AwaitMetric(drainedTasks, rig.Is(0))
		})
	}
}

func TestDrainedAgentStaysDrainedForLaterTasksAndRestarts(t *testing.T) {
	t.Parallel()
	shop := rig.WebApp("/shop", 2)
	shop.Behaviour.Agents = []string{"127.0.0.2", "127.0.0.3"}
	sim := rig.Marathon(t, shop)
	b := operate(t, sim)
	elsewhere := func() []marathonsim.Task {
		return slices.DeleteFunc(sim.Tasks("/shop"), func(task marathonsim.Task) bool { return task.Host == "127.0.0.2" })
	}
	load := b.App("/shop").HTTP("/").Load(4)
	b.ctl(0, `draining 127.0.0.2; served tasks: 1, now idle$`, "drain", "--agent", "127.0.0.2", "--wait")
	rig.Must(t, sim.Scale("/shop", 4))
	rig.Must(t, sim.Settle(t.Context()))
	b.App("/shop").HTTP("/").AwaitTasks(elsewhere()...)
	load.Stop()
	b.ctl(1, `--force`, "drain", "--agent", "127.0.0.3")

	b = b.restart(func() { rig.Must(t, sim.Scale("/shop", 6)) })
	b.App("/shop").HTTP("/").AwaitTasks(elsewhere()...)
	b.WantMetric(drainedAgents, 1)
	if len(elsewhere()) != 3 {
		t.Errorf("want half of the tasks on each agent: %v", sim.Tasks("/shop"))
	}

	b.ctl(0, `draining 127.0.0.3`, "drain", "--agent", "127.0.0.3", "--force")
	b.App("/shop").HTTP("/").WantStatus(503)
	b.AwaitError("/shop", "", "drain")
	b.ctl(0, `no longer draining`, "undrain", "--agent", "127.0.0.2", "--agent", "127.0.0.3")
	b.App("/shop").AwaitServed()
}

func TestOrderNeedsTheTokenOnBothSides(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b, tokenless := operate(t, sim), rig.New(t, rig.Marathon(t)).Serve()
	absent := fmt.Sprint("http://127.0.0.1:", testbed.Port(t))
	wrong := b
	wrong.token = testbed.WriteFile(t, t.TempDir(), "token", "another\n")
	wrong.ctl(1, `failed: the token is wrong`, "freeze")
	wantRun(t, 2, []string{"ctl", "freeze", "-l", b.Stats("").URL}, `freeze needs --admin-token-file`)
	b.Stats("/_mlb/orders").WantStatus(405)
	b.WantMetric(frozenGauge, 0)

	wantRun(t, 2, append(b.ctlArgs("freeze"), "-l", tokenless.Stats("").URL, absent),
		`\A127.0.0.1:\d+: frozen .*\n127.0.0.1:\d+: failed: this balancer takes no orders.*\n127.0.0.1:\d+: no answer.*refused\n\z`)
	tokenless.WantMetric(frozenGauge, 0)

	rig.Must(t, os.Rename(wrong.token, b.token))
	b.ctl(0, `thawed`, "thaw")
	b.WantNotLogged("s3cret")

	rig.Must(t, os.Remove(filepath.Join(b.Dir, "orders.json")))
	rig.Must(t, os.MkdirAll(filepath.Join(b.Dir, "orders.json", "in the way"), 0o755))
	b.ctl(1, `frozen .*a restart may forget`, "freeze")
}

func TestCtlStatusPutsTroubleFirst(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/blog", 1), rig.WebApp("/shop", 1)))
	status := []string{"ctl", "status", "-l", b.Stats("").URL}
	wantRun(t, 0, status, `\A127.0.0.1:\d+: ready; errors: 0`, `^/blog: up\n +route .*blog.test.*\n +task +in `)

	b.Deploy(rig.WebApp("/wiki", 1, "0_BACKEND_WEIGHT", "\x1b[2Jheavy"))
	b.AwaitError("/wiki", "HAPROXY_0_BACKEND_WEIGHT")
	wantRun(t, 1, status, `errors: 1`, `^/wiki: not served\n +error +HAPROXY_0_BACKEND_WEIGHT[^\x1b]*^/blog`)
	wantRun(t, 2, append(status, fmt.Sprint("http://127.0.0.1:", testbed.Port(t))), `^/blog`, `refused`)
}
