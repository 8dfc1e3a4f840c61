package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestServedAppKeepsItsLastGoodLabelsUnlessAGuardChanged(t *testing.T) {
	t.Parallel()
	// A deployment replaces all tasks at once, and the new ones get traffic only after
	// HAProxy has checked the new labels. On a busy machine that outlasts the usual grace.
	sim := rig.MarathonWith(t, marathonsim.Options{KillGrace: rig.UntilEndGrace},
		rig.WebApp("/unparsed", 2), rig.WebApp("/refused", 2), rig.WebApp("/guarded", 1))
	b := rig.Serve(t, sim)
	for id, bad := range map[string][2]string{"/unparsed": {"0_BACKEND_WEIGHT", "heavy"}, "/refused": {"0_BALANCE", "fastest"}} {
		load := b.App(id).HTTP("/").Load(4)
		b.Deploy(rig.WebApp(id, 2, bad[0], bad[1], "0_VHOST", "moved.test"))
		b.App(id).AwaitServed()
		b.App(id).EndGrace()
		b.App(id).Scale(3)
		load.Stop()
		b.AwaitError(id, "HAPROXY_"+bad[0])
		b.AwaitLogLines(1, id, "HAPROXY_"+bad[0])
	}
	b.WantMetric("marathon_lb_last_good_apps", 2)
	b.WantMetric(rig.ExcludedApps, 0)
	b.HTTP("moved.test", "/").WantStatus(503)

	load := b.App("/refused").HTTP("/").Load(2)
	b.Deploy(rig.WebApp("/guarded", 1, "0_BALANCE", "fastest", "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.9"))
	b.AwaitError("/guarded", "HAPROXY_0_BALANCE")
	b.WantMetric(rig.ExcludedApps, 1)
	b.AwaitLogLines(1, "/guarded", "HAPROXY_0_BALANCE")
	rig.Await(t, "its backend is gone", func() bool { return !strings.Contains(b.Config(), "guarded") })
	b.App("/guarded").HTTP("/").AwaitStatus(503)
	load.Stop()

	b.Deploy(rig.WebApp("/refused", 1, "0_VHOST", "moved.test"))
	b.HTTP("moved.test", "/").AwaitApp("/refused")
}

func TestLastGoodLabelsSurviveARestart(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/unparsed", 1), rig.WebApp("/refused", 1), rig.WebApp("/guarded", 1))
	b := rig.Serve(t, sim)
	b.Deploy(rig.WebApp("/unparsed", 1, "0_BACKEND_WEIGHT", "heavy"), rig.WebApp("/refused", 1, "0_BALANCE", "fastest"))
	b.AwaitMetric("marathon_lb_last_good_apps", rig.Is(2))
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)

	b.Deploy(rig.WebApp("/guarded", 1, "0_BALANCE", "fastest", "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.9"))
	b = b.Successor().Serve()
	b.AwaitError("/unparsed", "HAPROXY_0_BACKEND_WEIGHT", "keeps its last good labels")
	b.AwaitError("/refused", "HAPROXY_0_BALANCE", "keeps its last good labels")
	b.AwaitError("/guarded", "HAPROXY_0_BALANCE", "excluded")
	b.App("/unparsed").AddTask()
	b.App("/refused").AddTask()
	b.App("/guarded").HTTP("/").AwaitStatus(503)
}
