package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

const (
	tasksPerApp = 3
	// probe is the app that is scaled. Its vhost's rule comes last.
	probe = "/zz-probe"
)

// app returns about 3 KB of JSON, with labels for both proxies.
func app(id string) marathonsim.App {
	app := rig.WebApp(id, tasksPerApp)
	app.Labels["traefik.http.routers."+id[1:]+".rule"] = "Host(`" + rig.VHost(id) + "`)"
	app.Env = map[string]string{}
	for i := range 16 {
		app.Env[fmt.Sprintf("SETTING_%02d", i)] = strings.Repeat("x", 40)
	}
	return app
}

// cluster starts a simulator with that many apps, one of them the probe. With
// invalid set, one more app has a label that only HAProxy can refuse.
func cluster(b *testing.B, size int, invalid bool) *marathonsim.Sim {
	b.Helper()
	apps := []marathonsim.Definition{app(probe)}
	for i := range size - 1 {
		filler := app(fmt.Sprintf("/app-%05d", i))
		filler.Behaviour.Listeners = marathonsim.SharedListeners
		apps = append(apps, filler)
	}
	if invalid {
		bad := app("/invalid")
		bad.Labels["HAPROXY_0_BALANCE"] = "fastest"
		apps = append(apps, bad)
	}
	port := 9999 // too many to reserve one by one; the balancer has a loopback address of its own
	return rig.MarathonWith(b, marathonsim.Options{NoGzip: true, KillGrace: rig.UntilEndGrace, ServicePort: func() int { port++; return port }}, apps...)
}
