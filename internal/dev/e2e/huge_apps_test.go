package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestAppsPastALimitCostOnlyThemselves(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		sim := rig.MarathonWith(t, marathonsim.Options{KillGrace: rig.UntilEndGrace}, rig.WebApp("/shop", 2), rig.WebApp("/grown", 1))
		b := rig.Serve(t, sim, flags...)
		load := b.App("/grown").HTTP("/").Load(2)

		ports := rig.App("/ports", 1)
		ports.Ports = slices.Repeat([]marathonsim.Port{{}}, 3)
		for index := range ports.Ports {
			ports.Labels[fmt.Sprintf("HAPROXY_%d_VHOST", index)] = manyVHosts(900, fmt.Sprint("p", index))
		}
		b.Deploy(ports,
			rig.App("/grown", 1, "0_VHOST", manyVHosts(2001, "t")),
			rig.App("/hash", 1, "0_VHOST", "hash.test", "0_AUTH", "staff:ops:$6$rounds=999999999$salt$hash"),
			rig.App("/text", 1, "0_VHOST", manyVHosts(100, "text"), "0_HTTPS_FRONTEND_ACL", "#"+strings.Repeat("x", 60000)))
		b.AwaitError("/grown", "HAPROXY_0_VHOST", "2000", "wildcard", "last good labels")
		b.AwaitError("/ports", "HAPROXY_2_VHOST", "2000", "excluded")
		b.AwaitError("/hash", "HAPROXY_0_AUTH", "2000000", "excluded")
		b.AwaitError("/text", "HAPROXY_0_HTTPS_FRONTEND_ACL", "4 MiB", "excluded")
		b.App("/grown").AwaitServed()

		b.AddApp("/later")
		b.App("/shop").Scale(1)
		b.WantNoRoute("site00.p0", "/")
		load.Stop()
	})
}

func TestAppAtTheLimitOfVHostsIsServed(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		b := rig.Serve(t, rig.Marathon(t, rig.App("/big", 1, "0_VHOST", manyVHosts(2000, "t"))), flags...)
		b.WantRoute("site1999.t", "/", "/big")
		b.AddApp("/later")
	})
}

func TestCheckShowsTheLimitThatAnAppPasses(t *testing.T) {
	t.Parallel()
	wantRun(t, 1, []string{"check", definitionFile(t, "/big", "0_VHOST", manyVHosts(2001, "t"))}, `HAPROXY_0_VHOST.* 2001 vhosts.* 2000; use a wildcard`)
	wantRun(t, 1, []string{"check", definitionFile(t, "/big", "0_VHOST", manyVHosts(100, "t"), "0_HTTPS_FRONTEND_ACL", "#"+strings.Repeat("x", 60000))},
		`HAPROXY_0_HTTPS_FRONTEND_ACL.* 4 MiB`)
}
