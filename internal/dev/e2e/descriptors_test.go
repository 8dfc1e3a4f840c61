package e2e

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// roomIn512 is the least that a limit of 512 must leave for apps. Each of HAProxy's threads takes three.
var roomIn512 = 230 - 3*max(8, runtime.NumCPU())

// underLimit returns a wrapper that sets the limits on file descriptors.
func underLimit(soft, hard int) []string {
	return []string{"sh", "-c", fmt.Sprintf(`ulimit -Sn %d && ulimit -Hn %d && exec "$@"`, soft, hard), "sh"}
}

// largeApp returns a WebApp whose tasks HAProxy checks, and which share a few listeners.
func largeApp(id string, instances int) marathonsim.App {
	app := rig.WebApp(id, instances)
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	app.Behaviour.Listeners = marathonsim.SharedListeners
	return app
}

// haproxyInfo returns a number from `show info`.
func haproxyInfo(t *testing.T, b *rig.Balancer, name string) (value int) {
	t.Helper()
	_, rest, _ := strings.Cut(b.Admin("show info"), "\n"+name+": ")
	_, err := fmt.Sscan(rest, &value)
	rig.Must(t, err)
	return value
}

func neededLimit(t *testing.T, p rig.Problem) int {
	t.Helper()
	limit, err := strconv.Atoi(strings.TrimPrefix(regexp.MustCompile(` to \d+`).FindString(p.Message), " to "))
	rig.Must(t, err)
	return limit
}

func TestAppThatOutgrowsTheDescriptorLimitCostsOnlyItself(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		globals string // of a custom head
		maxconn int    // the least that HAProxy may run with
	}{
		"default head":          {"", 100},
		"a maxconn that fits":   {"maxconn 120\nulimit-n 300", 120},
		"strict limits":         {"maxconn 120\nstrict-limits\nnbthread 8", 100},
		"a maxconn that cannot": {"maxconn 5000\nulimit-n 20000", 100},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t, largeApp("/big", 1), largeApp("/small", 3), rig.WebApp("/shop", 1))
			b := rig.New(t, sim)
			if b.Wrapper = underLimit(256, 512); c.globals != "" {
				useHead(t, b, c.globals)
			}
			worker := b.Serve().Worker()
			load := b.App("/shop").HTTP("/").Load(1)
			rig.Must(t, sim.Scale("/big", 300))
			needed := neededLimit(t, b.AwaitWarning("/big", "", "of its 300 tasks", "512"))
			rig.Must(t, sim.Scale("/small", 20))
			rig.Await(t, "the small app has all its servers", func() bool { return len(b.App("/small").ServerStats("status")) == 20 })
			if b.Worker() != worker {
				t.Errorf("tasks took a reload: %q", b.StatusJSON().ReloadReasons())
			}

			b.AddApp("/blog")
			load.Stop()
			if got := haproxyInfo(t, b, "Maxconn"); got < c.maxconn {
				t.Errorf("maxconn is %d, want at least %d", got, c.maxconn)
			}
			served, out := len(b.App("/big").ServerStats("status")), 0
			for _, task := range b.StatusJSON().Services[0].Tasks {
				if task.State == "out" && strings.Contains(task.Reason, "descriptor") {
					out++
				}
			}
			if served < roomIn512-30 || served+out != 300 {
				t.Errorf("%d tasks are served, and the status has %d out", served, out)
			}

			worker = b.Worker()
			rig.Must(t, syscall.Kill(b.HAProxyPIDs()[0], syscall.SIGKILL))
			rig.Await(t, "HAProxy has started from the files", func() bool { return b.Worker() != worker })
			b.App("/big").HTTP("/").AwaitStatus(200)
			b.AwaitNoError("")

			b.Signal(syscall.SIGTERM)
			b.AwaitExit(0)
			b.Wrapper = underLimit(256, needed)
			b.Serve()
			rig.Await(t, "the limit that the problem names is enough", func() bool { return len(b.App("/big").ServerStats("status")) == 300 })
		})
	}
}

func TestAppsBeyondTheDescriptorLimitAreLeftOut(t *testing.T) {
	t.Parallel()
	const apps = 150
	b := rig.New(t, rig.Marathon(t))
	for i := range apps {
		b.Load(largeApp(fmt.Sprintf("/app%03d", i), 2))
	}
	// The listeners alone are more than the soft limit, which HAProxy has to raise.
	b.Wrapper = underLimit(64, 512)
	b.Serve()
	b.AwaitError(fmt.Sprintf("/app%03d", apps-1), "", "512", "ulimit -n")
	served := inConfig(b.StatusJSON())
	if len(served) < roomIn512/2 || served[len(served)-1] != fmt.Sprintf("/app%03d", len(served)-1) {
		t.Fatalf("want the oldest apps, got %q", served)
	}
	for _, id := range served {
		b.App(id).Port(0).WantStatus(200)
	}
	if maxsock := haproxyInfo(t, b, "Maxsock"); maxsock > 512 {
		t.Errorf("HAProxy needs %d descriptors", maxsock)
	}

	load := b.App(served[len(served)-1]).Port(0).Load(2)
	rig.Must(t, b.Sim.Delete(served[0]))
	b.App(fmt.Sprintf("/app%03d", len(served))).HTTP("/").AwaitStatus(200)
	load.Stop()
}

func TestHAProxyOfSomeoneElseGetsEveryTaskAndStartsUnderAnyLimit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		globals string
		all     bool
	}{
		"its limit is not known": {"maxconn 5000", true},
		"its head names a limit": {"maxconn 5000\nfd-hard-limit 512", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t, largeApp("/big", 300)))
			useHead(t, b, c.globals)
			b.Wrapper = underLimit(128, 128) // ours says nothing about HAProxy's
			b.Start("--command", "true", "--dont-bind-http-https").AwaitExit(0)
			if servers := strings.Count(b.Config(), " check inter "); (servers == 300) != c.all || servers < roomIn512 {
				t.Errorf("the config has %d servers", servers)
			}
			runHAProxy(t, slices.Concat(underLimit(256, 512), []string{testbed.HAProxy(t), "-W", "-db", "-f", b.ConfigPath()})...)
			b.App("/big").Port(0).AwaitStatus(200)
		})
	}
}
