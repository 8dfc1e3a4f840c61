package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// The first release wrote testdata/format-1, with --haproxy-map. Never edit or
// regenerate it. It was written for HAProxy 3.4, whose config 2.6 accepts too.
func TestStateFolderOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2), rig.WebApp("/blog", 1))
	b, shop, blog := rig.New(t, sim), sim.Tasks("/shop"), sim.Tasks("/blog")
	at := func(port int) string { return fmt.Sprint("127.0.0.1:", port) }
	testbed.CopyFolder(t, filepath.Join("testdata", "format-1"), b.Dir, "/var/lib/marathon-lb", b.Dir,
		at(18080), at(b.HTTPPort), at(18443), at(b.HTTPSPort), at(18091), at(b.AppIDPort), at(18090), at(b.StatsPort),
		at(18101), at(rig.ServicePort(t, sim, "/shop", 0)), at(18102), at(rig.ServicePort(t, sim, "/blog", 0)),
		at(33441), shop[0].Addrs[0], at(40139), shop[1].Addrs[0], at(33771), blog[0].Addrs[0])
	stored := testbed.ReadFolder(t, b.Dir)
	wantKept := func(prefixes ...string) {
		t.Helper()
		now := testbed.ReadFolder(t, b.Dir)
		for name, text := range stored {
			for _, prefix := range prefixes {
				if got, there := now[name]; strings.HasPrefix(name, prefix) && (!there || got != text) {
					t.Errorf("%s is lost or has changed", name)
				}
			}
		}
	}

	heal := sim.Break(marathonsim.All, marathonsim.Status(503))
	awaitNotice := b.FakeSystemd()
	b.Start("sse", "--haproxy-map")
	awaitNotice("READY=1")
	b.App("/shop").HTTP("/").WantTasks(shop...)
	b.AppID("/blog", "/").WantTasks(blog...)
	b.App("/blog").HTTPS("/").WantApp("/blog")
	b.App("/blog").HTTPS("/").WantCert(rig.Cert{Certificate: stored["certs/self-signed.pem"]})
	wantKept("haproxy.cfg", "domain2backend.map", "app2backend.map", "certs/", "archive/", "refused/")

	load := b.App("/shop").HTTP("/").Load(2)
	heal()
	b.AwaitReady()
	b.AddApp("/wiki")
	load.Stop()
	wantKept("certs/", "archive/", "refused/")
	if testbed.ReadFolder(t, b.Dir)["archive/000002/haproxy.cfg"] != stored["haproxy.cfg"] {
		t.Error("the stored config is not the next archive")
	}
}
