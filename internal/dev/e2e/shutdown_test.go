package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestShutdownDelayFailsTheHealthChecksAndGoesOnServing(t *testing.T) {
	t.Parallel()
	const monitor = "  monitor-uri /_haproxy_health_check\n"
	custom := strings.NewReplacer("GLOBAL", "", "LISTEN", "").Replace(oldHead)
	without := strings.Replace(custom, monitor, "", 1)
	for name, head := range map[string]string{
		"the default head":        "",
		"a custom head":           custom,
		"monitor-uri in defaults": strings.Replace(without, "listen stats\n", monitor+"listen stats\n", 1),
		"a rule that answers":     without + "  http-request return status 200 if { path /_haproxy_health_check }\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
			if head != "" {
				testbed.WriteFile(t, b.Dir, "templates/HAPROXY_HEAD", strings.NewReplacer("DIR", b.Dir, "STATS", fmt.Sprint(b.Addr, ":", b.StatsPort)).Replace(head))
			}
			shop, health := b.Serve("--shutdown-delay", "1h").App("/shop"), b.Stats("/_haproxy_health_check")
			health.WantStatus(200)
			load := shop.HTTP("/").Load(4)

			b.Signal(syscall.SIGTERM)
			health.AwaitStatus(503)
			b.Stats("/_mlb/ready").WantStatus(503)
			shop.AddTask()
			b.AddApp("/blog")
			health.WantStatus(503)
			b.Stats("/_mlb/ready").WantStatus(503)
			load.Stop()

			finish := shop.HTTP("/").Hold()
			b.Signal(syscall.SIGTERM) // it ends the delay, but cuts no request
			awaitPortsClosed(t, b)
			rig.Must(t, finish())
			b.AwaitExit(0)
		})
	}
}

func TestShutdownDelayEndsByItselfAndDoesNotOutlastACrash(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	b.Dir, b.WorkDir = filepath.Join(b.Dir, "my state"), b.Dir // a command to HAProxy has to escape the space
	health := b.Serve("--shutdown-delay", "1h").Stats("/_haproxy_health_check")
	b.Signal(syscall.SIGTERM)
	health.AwaitStatus(503)
	b.Signal(syscall.SIGKILL)
	b.Wait()
	awaitPortsClosed(t, b)

	b.Serve("--shutdown-delay", "100ms")
	health.WantStatus(200)
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
}

func awaitPortsClosed(t *testing.T, b *rig.Balancer) {
	t.Helper()
	rig.Await(t, "HAProxy stops listening", func() bool {
		_, err := b.Stats("/_haproxy_health_check").Do()
		return err != nil
	})
}

func TestSuccessorServesWhileTheOldProcessDrains(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *rig.Balancer, func() error){
		"its request finishes": func(t *testing.T, _ *rig.Balancer, finish func() error) { rig.Must(t, finish()) },
		"a second signal":      func(_ *testing.T, old *rig.Balancer, _ func() error) { old.Signal(syscall.SIGTERM) },
		"it is killed":         func(_ *testing.T, old *rig.Balancer, _ func() error) { old.Signal(syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)), "--hard-stop-after", "1h")
			worker, finish := old.Worker(), old.App("/shop").HTTP("/").Hold()
			old.Signal(syscall.SIGTERM)
			awaitPortsClosed(t, old)
			b := old.Successor().Serve()
			shop := b.App("/shop")
			load := shop.HTTP("/").Load(4)
			b.AddApp("/blog")
			if !old.Running() || rig.ProcessIsGone(worker) {
				t.Fatal("the successor has ended the old process or its worker")
			}

			end(t, old, finish)
			old.Wait()
			b.AwaitIncrease(rig.RuntimeUpdates, shop.AddTask)
			b.AddApp("/wiki")
			load.Stop()
			b.WantMetric(rig.Errors, 0)
			b.WantMetric(rig.Failures("state"), 0) // nothing had to be made again
		})
	}
}

func TestSuccessorNeedNotWaitForThePortsToClose(t *testing.T) {
	t.Parallel()
	old := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)), "--shutdown-delay", "1h")
	finish := old.App("/shop").HTTP("/").Hold()
	old.Signal(syscall.SIGTERM)
	old.Stats("/_haproxy_health_check").AwaitStatus(503)
	b := old.Successor().Start("sse", "--shutdown-delay", "1h")
	b.AwaitLog("waiting", b.Dir)
	old.Signal(syscall.SIGTERM)
	b.AwaitFollowing().Stats("/_haproxy_health_check").WantStatus(200)
	rig.Must(t, finish())
	old.AwaitExit(0)
	b.AddApp("/blog")
}

func TestDrainTimeoutEndsALastingConnection(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)), "--hard-stop-after", "1h", "--drain-timeout", "100ms")
	worker := b.Worker()
	b.App("/shop").HTTP("/").Hold()
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	b.AwaitGone(worker)
}
