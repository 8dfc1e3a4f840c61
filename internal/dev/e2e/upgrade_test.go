package e2e

import (
	"bytes"
	"encoding/pem"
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
	sim := rig.Marathon(t, hostedApp("/shop", 2), hostedApp("/blog", 1))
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
	wantState := fakeSystemd(t, b)
	b.Start("sse", "--haproxy-map")
	wantState("READY=1")
	rig.Must(t, viaHost(b, "/shop").Spreads(shop...))
	rig.Must(t, b.AppID("/blog", "/").Spreads(blog...))
	cert, _ := pem.Decode([]byte(stored["certs/self-signed.pem"]))
	if got := b.HTTPS("blog.test", "/").Get(); got.Echo.AppID != "/blog" || !bytes.Equal(got.TLS.PeerCertificates[0].Raw, cert.Bytes) {
		t.Errorf("HTTPS leads to %q, or shows another certificate than the stored one", got.Echo.AppID)
	}
	wantKept("haproxy.cfg", "domain2backend.map", "app2backend.map", "certs/", "archive/", "refused/")

	load := viaHost(b, "/shop").Load(2)
	heal()
	b.AwaitReady()
	addHostedApp(t, sim, b, "/wiki")
	load.Stop()
	wantKept("certs/", "archive/", "refused/")
	if testbed.ReadFolder(t, b.Dir)["archive/000002/haproxy.cfg"] != stored["haproxy.cfg"] {
		t.Error("the stored config is not the next archive")
	}
}
