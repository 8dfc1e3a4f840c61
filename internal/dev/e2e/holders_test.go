package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestNewcomerTakesNoRouteFromALiveApp(t *testing.T) {
	forEachRouting(t, []string{"rules", "maps", "map paths", "grouped"}, func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		b.Load(rig.App("/shop", 1, "0_VHOST", "shop~"), rig.App("/shop-api", 1, "0_VHOST", "api~", "0_PATH", "/v1"))
		b.Serve(flags...)
		loads := []*rig.Load{b.HTTP("shop~", "/").OnlyFrom("/shop"), b.HTTP("api~", "/v1").OnlyFrom("/shop-api")}
		newcomers := map[string]marathonsim.App{
			"HAPROXY_0_VHOST": rig.App("/demo-of-shop", 1, "0_VHOST", "demo~,shop~"),
			"HAPROXY_0_PATH":  rig.App("/demo-of-api", 1, "0_VHOST", "api~", "0_PATH", "/v1 /v2"),
		}
		for label, app := range newcomers {
			b.Deploy(app)
			b.AwaitWarning(app.ID, label, "stays with /shop")
		}
		b.Deploy(rig.App("/z-locked", 1, "0_VHOST", "shop~,locked~", "0_AUTH", "staff:ops:$6$salt$hash"))
		b.HTTP("locked~", "/").AwaitStatus(401)
		wantRoutes := func() {
			t.Helper()
			b.WantRoute("shop~", "/", "/shop")
			b.WantRoute("api~", "/v1", "/shop-api")
			b.WantRoute("demo~", "/", "/demo-of-shop")
			b.WantRoute("api~", "/v2", "/demo-of-api")
		}
		wantRoutes()

		b.Signal(syscall.SIGTERM)
		b.AwaitExit(0)
		b.Deploy(rig.App("/a-while-down", 1, "0_VHOST", "shop~,down~"))
		b.Serve(flags...)
		b.HTTP("down~", "/").AwaitApp("/a-while-down")
		wantRoutes()
		for _, load := range loads {
			load.Stop()
		}

		b.Deploy(rig.App("/demo-of-shop", 1, "0_VHOST", "shop~", "0_BACKEND_WEIGHT", "5", "0_PATH", "/"))
		b.HTTP("shop~", "/").AwaitApp("/demo-of-shop")
	})
}

func TestRedeployedAppKeepsItsPort(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/orders", 1)))
	port := b.App("/orders").Port(0)
	load := port.OnlyFrom("/orders")
	b.Deploy(rig.WebApp("/copy", 1, "0_PORT", fmt.Sprint(b.App("/orders").ServicePort(0))))
	b.App("/copy").AwaitServed()
	b.Deploy(rig.WebApp("/orders", 1, "0_BALANCE", "leastconn"))
	b.AwaitCaughtUp()
	b.AwaitWarning("/copy", "HAPROXY_0_PORT", "/orders")
	port.WantApp("/orders")
	load.Stop()
}

func TestUnreadableMemoryIsReportedAndReplaced(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	testbed.WriteFile(t, b.Dir, "memory.json", `{"holders":`)
	b.Serve().AwaitLog("memory.json")
	rig.Await(t, "the memory names the holder", func() bool {
		text, _ := os.ReadFile(filepath.Join(b.Dir, "memory.json"))
		return strings.Contains(string(text), `"shop.test": "/shop"`)
	})
}
