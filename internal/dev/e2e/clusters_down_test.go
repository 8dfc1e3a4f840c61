package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestClusterThatIsDownKeepsItsAppsAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mainIsDown bool
		fault      marathonsim.Fault
	}{
		"the main one fails": {true, marathonsim.Status(503)},
		"the other hangs":    {false, marathonsim.Hang()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			down, up := rig.Marathon(t, rig.WebApp("/shop", 1)), rig.Marathon(t, rig.WebApp("/blog", 1))
			main, east, file := up, down, "apps-east.json"
			if c.mainIsDown {
				main, east, file = down, up, "apps.json"
			}
			b := rig.Serve(t, main, asEast(east))
			awaitEast(b, 1)
			shop := b.HTTP("shop.test", "/")
			rig.Must(t, down.Scale("/shop", 2))
			testbed.Eventually(t, func() error { return shop.Spreads(down.Tasks("/shop")...) })
			rig.Await(t, "the new task is saved", func() bool {
				saved, _ := os.ReadFile(filepath.Join(b.Dir, file))
				return strings.Contains(string(saved), down.Tasks("/shop")[1].ID)
			})
			heal := down.Break(marathonsim.All, c.fault)
			b.Signal(syscall.SIGKILL)
			b.Wait()

			b.Start("sse", asEast(east))
			b.Stats("/_haproxy_health_check").AwaitStatus(200)
			load := shop.OnlyFrom("/shop")
			b.AwaitReady()
			rig.Must(t, up.Deploy(rig.WebApp("/news", 1)))
			b.HTTP("news.test", "/").AwaitApp("/news")
			rig.Must(t, shop.Spreads(down.Tasks("/shop")...))
			if got := b.StatusJSON().Clusters; len(got) != 1 || got[0].Name != "east" || got[0].Up != c.mainIsDown {
				t.Errorf("the status has the clusters %+v", got)
			}
			if c.mainIsDown {
				heal()
				rig.Must(t, down.Scale("/shop", 3))
				testbed.Eventually(t, func() error { return shop.Spreads(down.Tasks("/shop")...) })
				b.AwaitNoError("")
			}
			load.Stop()
		})
	}
}

func TestRoutesOfAClusterThatIsNeitherUpNorSavedGoOnlyOnRequest(t *testing.T) {
	t.Parallel()
	east := rig.Marathon(t, rig.WebApp("/blog", 1))
	heal := east.Break(marathonsim.All, marathonsim.Status(503))
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)), asEast(east))
	b.WantRoute("shop.test", "/", "/shop")
	b.AwaitError("", "", "cluster east: ", "503")
	b.WantMetric(ofEast("up"), 0)
	b.WantMetric(rig.Failures("fetch_apps"), 0)
	heal()
	b.HTTP("blog.test", "/").AwaitApp("/blog")
	b.WantMetric(ofEast("up"), 1)

	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
	rig.Must(t, os.Remove(filepath.Join(b.Dir, "apps-east.json")))
	east.Break(marathonsim.All, marathonsim.Status(503))
	b.Start("sse", asEast(east))
	b.AwaitError("", "", "cluster east: ", "/_mlb_signal/hup?cluster=east")
	b.WantRoute("blog.test", "/", "/blog")
	b.Stats("/_mlb_signal/hup?cluster=east").WantStatus(200)
	b.HTTP("blog.test", "/").AwaitStatus(503)
	b.WantRoute("shop.test", "/", "/shop")
}

func TestTaskOfAClusterThatIsDownYieldsItsAddress(t *testing.T) {
	t.Parallel()
	port := testbed.Port(t)
	onOnePort := marathonsim.Options{HostPort: func() int { return port }}
	main, east := rig.MarathonWith(t, onOnePort), rig.MarathonWith(t, onOnePort, rig.WebApp("/blog", 1))
	b := rig.Serve(t, main, asEast(east))
	awaitEast(b, 1)
	b.WantRoute("blog.test", "/", "/blog")
	east.Close()

	b.AddApp("/shop")
	b.HTTP("blog.test", "/").WantStatus(503)
	b.AwaitStatusJSON("the reason", func(s rig.StatusJSON) bool {
		tasks := s.Service("east:/blog").Tasks
		return len(tasks) == 1 && strings.Contains(tasks[0].Reason, "another cluster")
	})
}
