package e2e

import (
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestRoutesByVHostPortHTTPSAndAppID(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		sim := rig.Marathon(t, rig.WebApp("/shop", 2), rig.App("/team/blog", 1, "0_VHOST", "blog.test"),
			rig.App("/db", 1))
		b := rig.Serve(t, sim, flags...)
		for id, host := range map[string]string{"/shop": "shop.test", "/team/blog": "blog.test"} {
			for _, r := range []rig.Request{
				b.HTTP(host, "/"), b.HTTPS(host, "/"), b.AppID(id, "/"), b.App(id).Port(0),
			} {
				r.WantTasks(sim.Tasks(id)...)
			}
		}
		b.App("/db").Port(0).WantApp("/db")
		b.HTTP("other.test", "/").WantStatus(503)
		b.AppID("/db", "/").WantStatus(503)
	})
}

func TestAppOfAnotherGroupStaysHidden(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1),
		rig.App("/intranet", 1, "GROUP", "internal", "0_VHOST", "intranet.test", "0_PORT", "not a port"),
		rig.App("/wiki", 1, "GROUP", "internal", "0_VHOST", "wiki.test"))
	b := rig.Serve(t, sim)
	b.HTTP("shop.test", "/").WantApp("/shop")
	b.HTTP("wiki.test", "/").WantStatus(503)
	b.HTTPS("wiki.test", "/").WantStatus(503)
	b.AppID("/wiki", "/").WantStatus(503)
	b.App("/wiki").Port(0).WantNoAnswer()
	b.WantMetric(rig.Errors, 0)
	b.WantNotLogged("/intranet")
}

func TestChangesReachTraffic(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"runtime": nil, "maps": {"--haproxy-map"}, "reloads": {"--no-runtime-api"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := rig.WebApp("/shop", 2)
			app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
			sim := rig.Marathon(t, app)
			b := rig.Serve(t, sim, append(flags, "--health-check")...)
			shop := b.HTTP("shop.test", "/")

			for _, instances := range []int{5, 3} {
				rig.Must(t, sim.Scale("/shop", instances))
				shop.AwaitTasks(sim.Tasks("/shop")...)
			}

			tasks := sim.Tasks("/shop")
			rig.Must(t, sim.SetHealth(tasks[0].ID, false))
			shop.AwaitTasks(tasks[1:]...)
			rig.Must(t, sim.SetHealth(tasks[0].ID, true))
			shop.AwaitTasks(tasks...)

			b.AddApp("/blog")
			rig.Must(t, sim.Delete("/blog"))
			b.HTTP("blog.test", "/").AwaitStatus(503)
			shop.WantTasks(tasks...)
		})
	}
}
