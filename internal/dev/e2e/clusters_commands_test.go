package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestFreezeOfOneClusterLetsTheOtherChange(t *testing.T) {
	t.Parallel()
	east := rig.Marathon(t, rig.WebApp("/blog", 1))
	b := operate(t, rig.Marathon(t, rig.WebApp("/shop", 1)), asEast(east))
	awaitEast(b.Balancer, 1)
	b.ctl(1, `no cluster "west"`, "freeze", "--cluster-name", "west")
	b.ctl(0, "east is frozen", "freeze", "--cluster-name", "east")
	b.ctl(0, "was not frozen", "thaw", "--cluster-name", "main")
	b.WantMetric(frozenGauge, 1)

	rig.Must(t, east.Deploy(rig.WebApp("/news", 1)))
	rig.Must(t, east.Scale("/blog", 2))
	testbed.Eventually(t, func() error { return b.HTTP("blog.test", "/").Spreads(east.Tasks("/blog")...) })
	b.AwaitIncrease(ofEast("last_sync_timestamp_seconds"), func() { b.Stats("/_mlb_signal/hup?cluster=east").WantStatus(200) })
	b.AddApp("/wiki")
	b.WantNoRoute("news.test", "/")
	wantRun(t, 0, []string{"ctl", "status", "-l", b.Stats("").URL}, "east is up", "the cluster east is frozen", "^east:/blog: up")

	b.ctl(0, "main is frozen", "freeze", "--cluster-name", "main", "--for", "1h")
	b.Deploy(rig.WebApp("/chat", 1))
	b.AwaitIncrease(rig.LastSync, func() { b.Stats("/_mlb_signal/hup").WantStatus(200) })
	b.ctl(0, "east is thawed", "thaw", "--cluster-name", "east")
	b.HTTP("news.test", "/").AwaitApp("/news")
	b.WantNoRoute("chat.test", "/")
	b.ctl(0, "frozen", "freeze")
	b.ctl(1, "frozen as one", "thaw", "--cluster-name", "main")
	b.ctl(0, "thawed", "thaw")
	b.HTTP("chat.test", "/").AwaitApp("/chat")
	b.WantMetric(frozenGauge, 0)
}

func TestZddAndDiffKnowTheNameOfACluster(t *testing.T) {
	t.Parallel()
	app := checkedEachSecond(rig.WebApp("/shop", 1, "DEPLOYMENT_GROUP", "shop", "DEPLOYMENT_ALT_PORT", fmt.Sprint(testbed.Port(t))))
	app.Ports = []marathonsim.Port{{Service: testbed.Port(t)}}
	main, east := rig.Marathon(t, rig.App("/shop-blue", 1, "DEPLOYMENT_GROUP", "shop", "0_VHOST", "old.test")), rig.Marathon(t)
	b := rig.Serve(t, main, asEast(east), "--health-check")
	awaitEast(b, 0)
	deploy := func() {
		file := testbed.WriteFile(t, t.TempDir(), "shop.json", string(app.JSON()))
		wantRun(t, 0, []string{"zdd", "-f", "-j", file, "-m", east.URL(), "-l", b.Stats("").URL, "--cluster-name", "east", "-s", "0.05", "--syslog-socket", "/dev/null"})
	}
	deploy()
	b.HTTP("shop.test", "/").AwaitApp("/shop-blue")
	load := b.HTTP("shop.test", "/").Load(2)
	deploy()
	load.Stop()
	b.WantRoute("shop.test", "/", "/shop-green")
	b.HTTP("old.test", "/").WantTasks(main.Tasks("/shop-blue")...)

	diff := slices.Concat([]string{"diff", "-l", b.Stats("").URL}, b.Args())
	testbed.Eventually(t, func() error {
		if out, status := rig.Run(t, diff...); status != 0 {
			return fmt.Errorf("diff has the status %d:\n%s", status, out)
		}
		return nil
	})
	rig.Must(t, east.Load(rig.WebApp("/news", 1)))
	wantRun(t, 1, diff, "^east:/news")
}

func TestBalancerWithNoMainCluster(t *testing.T) {
	t.Parallel()
	east := rig.MarathonWith(t, marathonsim.Options{ServicePort: func() int { return 0 }}, rig.WebApp("/blog", 1))
	b := rig.New(t, east)
	b.Hosts = nil
	b.Start("sse", asEast(east)).AwaitReady()
	b.WantRoute("blog.test", "/", "/blog")
	if _, err := b.Metric(rig.LastSync); err == nil {
		t.Error("there is a series for a main cluster, whose alert would fire")
	}
	tab := openBrowserTab(t, b.Stats("/_mlb/#filter=east:/blog").URL)
	tab.await(`text("#state").includes("east is up") && !text("#state").includes("Marathon") && /east:\/blog[^]*none/.test(text("#services"))`)
}

func TestCommandsThatEndWhileAClusterIsDown(t *testing.T) {
	t.Parallel()
	main, east := rig.Marathon(t, rig.WebApp("/shop", 1)), rig.Marathon(t, rig.WebApp("/blog", 1))
	b := rig.New(t, main)
	sync := []string{asEast(east), "--dont-bind-http-https", "--command", "true"}
	both := []string{"-m", main.URL(), asEast(east), "--group", rig.Group, "--service-addr", "127.0.0.1"}
	commands := [][]string{{"check"}, {"explain", "east:/blog"}, {"--dry"}}
	for _, command := range commands {
		if out, status := rig.Run(t, slices.Concat(command, both)...); status != 0 || !strings.Contains(out, "east:/blog") {
			t.Errorf("%s: status %d:\n%s", command, status, out)
		}
	}
	b.Start(sync...).AwaitExit(0)

	east.Break(marathonsim.All, marathonsim.Status(503))
	for _, command := range commands {
		if out, status := rig.Run(t, slices.Concat(command, both)...); status == 0 || !strings.Contains(out, "cluster east: ") || strings.Contains(out, "/shop") {
			t.Errorf("%s while a cluster is down: status %d:\n%s", command, status, out)
		}
	}
	b.Load(rig.WebApp("/news", 1))
	b.Start(sync...).AwaitExit(1)
	rig.WantMatches(t, b.Config(), "^backend news_", "^backend east:blog_")

	before := b.Config()
	rig.Must(t, os.Remove(filepath.Join(b.Dir, "apps-east.json")))
	b.Load(rig.WebApp("/wiki", 1))
	b.Start(sync...).AwaitExit(1)
	rig.WantText(t, before, b.Config())
}
