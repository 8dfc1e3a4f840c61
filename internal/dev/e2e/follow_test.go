package e2e

import (
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestRoutesByVHostPortHTTPSAndAppID(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		sim := rig.Marathon(t, rig.App("/shop", 2, "0_VHOST", "shop.test"), rig.App("/team/blog", 1, "0_VHOST", "blog.test"),
			rig.App("/db", 1))
		b := rig.Serve(t, sim, flags...)
		for id, host := range map[string]string{"/shop": "shop.test", "/team/blog": "blog.test"} {
			for _, r := range []rig.Request{
				b.HTTP(host, "/"), b.HTTPS(host, "/"), b.AppID(id, "/"), b.Port(rig.ServicePort(t, sim, id, 0), "/"),
			} {
				rig.Must(t, r.Spreads(sim.Tasks(id)...))
			}
		}
		rig.Must(t, b.Port(rig.ServicePort(t, sim, "/db", 0), "/").Reaches("/db"))
		rig.Must(t, b.HTTP("other.test", "/").HasStatus(503))
		rig.Must(t, b.AppID("/db", "/").HasStatus(503))
	})
}

func TestAppOfAnotherGroupStaysHidden(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.App("/shop", 1, "0_VHOST", "shop.test"),
		rig.App("/intranet", 1, "GROUP", "internal", "0_VHOST", "intranet.test", "0_PORT", "not a port"),
		rig.App("/wiki", 1, "GROUP", "internal", "0_VHOST", "wiki.test"))
	b := rig.Serve(t, sim)
	rig.Must(t, b.HTTP("shop.test", "/").Reaches("/shop"))
	rig.Must(t, b.HTTP("wiki.test", "/").HasStatus(503))
	rig.Must(t, b.HTTPS("wiki.test", "/").HasStatus(503))
	rig.Must(t, b.AppID("/wiki", "/").HasStatus(503))
	if response, err := b.Port(rig.ServicePort(t, sim, "/wiki", 0), "/").Do(); err == nil {
		t.Errorf("its service port answers with status %d", response.Status)
	}
	if b.Logged("/intranet") > 0 {
		t.Error("the mistake of another group's app is in our log")
	}
}

func TestChangesReachTraffic(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"runtime": nil, "maps": {"--haproxy-map"}, "reloads": {"--no-runtime-api"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := rig.App("/shop", 2, "0_VHOST", "shop.test")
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

			rig.Must(t, sim.Deploy(rig.App("/blog", 1, "0_VHOST", "blog.test")))
			b.HTTP("blog.test", "/").AwaitApp("/blog")
			rig.Must(t, sim.Delete("/blog"))
			b.HTTP("blog.test", "/").AwaitStatus(503)
			shop.AwaitTasks(tasks...)
		})
	}
}

func TestInvalidAppsCostOnlyThemselves(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		bad := []struct{ id, label, value, words string }{
			{"/b-algorithm", "0_BALANCE", "fastest", "balance only supports"},
			{"/d-directive", "0_HTTP_FRONTEND_ACL", "  frobnicate on\n", "unknown keyword 'frobnicate'"},
			{"/f-backend", "0_FRONTEND_BACKEND_GLUE", "  use_backend nowhere\n", "nowhere"},
			{"/h-port", "0_PORT", "80a", "want a port"},
		}
		sim := rig.Marathon(t)
		good := []string{"/a", "/c", "/e", "/g"}
		for _, id := range good {
			rig.Must(t, sim.Load(rig.App(id, 1, "0_VHOST", id[1:]+".test")))
		}
		for _, app := range bad {
			rig.Must(t, sim.Load(rig.App(app.id, 1, "0_VHOST", app.id[1:]+".test", app.label, app.value)))
		}
		b := rig.Serve(t, sim, flags...)
		for _, id := range good {
			rig.Must(t, b.HTTP(id[1:]+".test", "/").Reaches(id))
		}

		// Later syncs go on, and neither a task of a bad app nor a reload repeats its problem.
		rig.Must(t, sim.Scale("/b-algorithm", 2))
		rig.Must(t, sim.Deploy(rig.App("/new", 1, "0_VHOST", "new.test")))
		b.HTTP("new.test", "/").AwaitApp("/new")
		for _, app := range bad {
			rig.Must(t, b.HTTP(app.id[1:]+".test", "/").HasStatus(503))
			if n := b.Logged(app.id+": HAPROXY_"+app.label+": ", app.words); n != 1 {
				t.Errorf("%d lines name %s with its label and %q, want 1", n, app.id, app.words)
			}
		}

		rig.Must(t, sim.Deploy(rig.App("/b-algorithm", 1, "0_VHOST", "b-algorithm.test", "0_BALANCE", "leastconn")))
		b.HTTP("b-algorithm.test", "/").AwaitApp("/b-algorithm")
	})
}
