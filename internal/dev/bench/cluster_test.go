package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

const (
	tasksPerApp = 3
	// probe is the app that is scaled. Its rule comes last in both proxies: we sort by id,
	// and Traefik tries the longest rule first.
	probe = "/zz"
)

// A route is how an app is reached. One with a redirect answers HTTP with that.
type route struct {
	id, path string
	redirect bool
}

// filler returns the route of one of the apps that make up the size. Of each ten, two
// have a path and one redirects to HTTPS.
func filler(number int) route {
	r := route{id: fmt.Sprintf("/app-%05d", number), redirect: number%10 == 2}
	if number%10 < 2 {
		r.path = "/api"
	}
	return r
}

func (r route) status() int {
	if r.redirect {
		return http.StatusMovedPermanently
	}
	return http.StatusOK
}

// app returns about 3 KB of JSON, with a health check, and with labels for both proxies.
func (r route) app() marathonsim.App {
	app := rig.WebApp(r.id, tasksPerApp)
	app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "MESOS_HTTP", Path: marathonsim.HealthPath}}
	name, rule := r.id[1:], "Host(`"+rig.VHost(r.id)+"`)"
	if r.path != "" {
		app.Labels["HAPROXY_0_PATH"] = r.path
		rule += " && PathPrefix(`" + r.path + "`)"
	}
	app.Labels["traefik.http.routers."+name+".rule"] = rule
	if r.redirect {
		app.Labels["HAPROXY_0_REDIRECT_TO_HTTPS"] = "true"
		app.Labels["traefik.http.routers."+name+".middlewares"] = name
		app.Labels["traefik.http.middlewares."+name+".redirectscheme.scheme"] = "https"
		app.Labels["traefik.http.middlewares."+name+".redirectscheme.permanent"] = "true"
	}
	app.Env = map[string]string{}
	for i := range 16 {
		app.Env[fmt.Sprintf("SETTING_%02d", i)] = strings.Repeat("x", 40)
	}
	return app
}

// cluster starts a simulator with that many apps, one of them the probe.
func cluster(b *testing.B, size int) *marathonsim.Sim {
	b.Helper()
	apps := []marathonsim.Definition{route{id: probe}.app()}
	for i := range size - 1 {
		app := filler(i).app()
		app.Behaviour.Listeners = marathonsim.SharedListeners
		apps = append(apps, app)
	}
	port := 9999 // too many to reserve one by one; the balancer has a loopback address of its own
	return rig.MarathonWith(b, marathonsim.Options{NoGzip: true, KillGrace: rig.UntilEndGrace, ServicePort: func() int { port++; return port }}, apps...)
}
