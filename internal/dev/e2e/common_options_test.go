package e2e

import (
	"maps"
	"slices"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestTasksChangeWithoutAReloadUnderCommonOptions(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	b.Env = []string{
		"HAPROXY_GLOBAL_DEFAULT_OPTIONS=redispatch,tcp-smart-accept,tcp-smart-connect,splice-auto,logasap",
		"HAPROXY_BACKEND_HEAD=  default-server check inter 1m maxconn 9 init-addr last,libc,none",
		"HAPROXY_BACKEND_SERVER_OPTIONS=  server {serverName} {host_ipv4}:{port} observe layer4 on-error mark-down",
	}
	worker, shop := b.Serve().Worker(), b.App("/shop")
	load := shop.HTTP("/").Load(2)
	shop.Scale(3)
	shop.Scale(2)
	shop.AwaitServers()
	load.Stop()
	rig.WantText(t, "9|9", slices.Collect(maps.Values(shop.ServerStats("slim")))...)
	if b.Worker() != worker {
		t.Errorf("HAProxy was reloaded: %q", b.StatusJSON().ReloadReasons())
	}
}
