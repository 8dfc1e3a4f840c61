package e2e

import (
	"fmt"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// routingFlags are the flags of each way of routing.
var routingFlags = map[string][]string{
	"rules": nil, "maps": {"--haproxy-map"}, "map paths": {"--map-paths"},
	"grouped": {"--group-https-by-vhost"}, "grouped maps": {"--group-https-by-vhost", "--haproxy-map"},
	"by host": {"--route-https-by-host"}, "by host maps": {"--route-https-by-host", "--haproxy-map"},
	"grouped map paths": {"--group-https-by-vhost", "--map-paths"}, "by host map paths": {"--route-https-by-host", "--map-paths"},
}

// forEachRouting runs a test in parallel for some of the routingFlags.
func forEachRouting(t *testing.T, ways []string, test func(t *testing.T, flags ...string)) {
	t.Parallel()
	for _, way := range ways {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			test(t, routingFlags[way]...)
		})
	}
}

func withAndWithoutMaps(t *testing.T, test func(t *testing.T, flags ...string)) {
	forEachRouting(t, []string{"rules", "maps"}, test)
}

// A routingCase loads its apps, and returns what to check once they are served.
type routingCase func(t *testing.T, b *rig.Balancer) routingCheck

type routingCheck func(t *testing.T, b *rig.Balancer)

// runRoutingCases serves all cases from one balancer for each way of routing.
func runRoutingCases(t *testing.T, cases map[string]routingCase, ways ...string) {
	forEachRouting(t, ways, func(t *testing.T, flags ...string) {
		b, checks := rig.New(t, rig.Marathon(t)), map[string]routingCheck{}
		for name, load := range cases {
			checks[name] = load(t, b)
		}
		b.Serve(flags...)
		for name, check := range checks {
			t.Run(name, func(t *testing.T) { check(t, b.For(t)) })
		}
	})
}

// A labelCase is one app with its labels, and what must then hold in traffic.
type labelCase struct {
	name string
	// labels are pairs as for rig.WebApp.
	labels []string
	edit   func(*marathonsim.App)
	check  func(t *testing.T, app rig.AppHandle)
}

// runLabelCases serves all cases on one balancer, each between two good apps that
// must not be affected. The labels of a case mark its traffic with the header X-Mark.
func runLabelCases(t *testing.T, b *rig.Balancer, cases []labelCase, flags ...string) {
	t.Helper()
	good := func(i int) string { return fmt.Sprintf("/n%02d-good", i) }
	tested := func(i int) string { return fmt.Sprintf("/n%02d-tested", i) }
	for i := range len(cases) + 1 {
		b.Load(rig.WebApp(good(i), 1))
	}
	for i, c := range cases {
		app := rig.WebApp(tested(i), 2, c.labels...)
		if c.edit != nil {
			c.edit(&app)
		}
		b.Load(app)
	}
	b.Serve(flags...)
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			b := b.For(t)
			c.check(t, b.App(tested(i)))
			wantUnaffected(t, b.App(good(i)))
			wantUnaffected(t, b.App(good(i+1)))
		})
	}
}

func wantUnaffected(t *testing.T, app rig.AppHandle) {
	t.Helper()
	for _, r := range []rig.Request{app.HTTP("/"), app.HTTPS("/"), app.Port(0)} {
		response := r.Get()
		if response.Echo.AppID != app.ID || response.Echo.Header.Get("X-Mark")+response.Header.Get("X-Mark") != "" {
			t.Errorf("a good app is affected: %s: status %d, %v, %s", r, response.Status, response.Header, response.Body)
		}
	}
	app.WantServed(app.Port(0))
}

// wantExcluded checks that an error in a label keeps the app of a labelCase out of the config.
func wantExcluded(t *testing.T, app rig.AppHandle, label string, words ...string) {
	t.Helper()
	app.HTTP("/").WantStatus(503)
	app.Port(0).WantNoAnswer()
	app.Balancer.AwaitError(app.ID, label, words...)
}
