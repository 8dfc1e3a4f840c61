package e2e

import (
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestServedAppKeepsItsLastGoodLabelsUnlessAGuardChanged(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/unparsed", 2), hostedApp("/refused", 2), hostedApp("/guarded", 1))
	b := rig.Serve(t, sim)
	for id, bad := range map[string][2]string{"/unparsed": {"0_BACKEND_WEIGHT", "heavy"}, "/refused": {"0_BALANCE", "fastest"}} {
		load := viaHost(b, id).Load(4)
		rig.Must(t, sim.Deploy(hostedApp(id, 2, bad[0], bad[1], "0_VHOST", "moved.test")))
		viaHost(b, id).AwaitTasks(sim.Tasks(id)...)
		scaleHostedApp(t, sim, b, id, 3)
		load.Stop()
		wantLogLines(t, b, 1, id+": HAPROXY_"+bad[0], "keeps its last good labels")
	}
	rig.Must(t, b.HTTP("moved.test", "/").HasStatus(503))

	load := viaHost(b, "/refused").Load(2)
	rig.Must(t, sim.Deploy(hostedApp("/guarded", 1, "0_BALANCE", "fastest", "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.9")))
	wantLogLines(t, b, 1, "/guarded: HAPROXY_0_BALANCE", "excluded")
	awaitTrue(t, "its backend is gone", func() bool { return !strings.Contains(b.Config(), "guarded") })
	viaHost(b, "/guarded").AwaitStatus(503)
	load.Stop()

	rig.Must(t, sim.Deploy(hostedApp("/refused", 1, "0_VHOST", "moved.test")))
	b.HTTP("moved.test", "/").AwaitApp("/refused")
}
