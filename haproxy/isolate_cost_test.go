package haproxy

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/labels"
)

// A checker renders configs for the real HAProxy, and notes the size of each that it checks.
type checker struct {
	renderer *Renderer
	machine  Machine
	check    apply.Check
	sizes    []int
}

func newChecker(t testing.TB, o Options) *checker {
	t.Helper()
	binary, err := process.Find(t.Context(), testbed.HAProxy(t))
	if err != nil {
		t.Fatal(err)
	}
	o.Dir, o.Version, o.Log = t.TempDir(), binary.Version, LogNowhere
	o.HTTPBind, o.HTTPSBind, o.AppIDBind, o.StatsBind = "127.0.0.1:80", "127.0.0.1:443", "127.0.0.1:9091", "127.0.0.1:9090"
	cert := filepath.Join(o.Dir, "cert.pem")
	if err := certs.SelfSigned(cert); err != nil {
		t.Fatal(err)
	}
	r, err := NewRenderer(o)
	if err != nil {
		t.Fatal(err)
	}
	return &checker{renderer: r, machine: Machine{Certs: []string{cert}}, check: apply.CheckWith(binary, o.Dir)}
}

func (c *checker) config(apps []labels.App) *Config {
	var rendered []*App
	for _, app := range apps {
		if services, _ := labels.Services(app, labels.Options{Groups: []string{"*"}, BindAddr: "127.0.0.1"}); services != nil {
			rendered = append(rendered, c.renderer.App(services, nil))
		}
	}
	return c.renderer.Render(rendered, c.machine, nil)
}

func (c *checker) validate(ctx context.Context, doc *conf.Document) (alerts []Alert, err error) {
	c.sizes = append(c.sizes, len(doc.Bytes()))
	found, err := c.check(ctx, doc)
	for _, alert := range found {
		alerts = append(alerts, Alert(alert))
	}
	return alerts, err
}

// isolate returns the ids of the refused apps. Its first check is that of the whole config.
func (c *checker) isolate(t testing.TB, config *Config) (ids []string) {
	t.Helper()
	c.sizes = nil
	alerts, err := c.validate(t.Context(), config.Document)
	if err != nil || alerts == nil {
		t.Fatalf("HAProxy does not refuse the config (%v)", err)
	}
	refusals, err := config.Isolate(t.Context(), c.validate, alerts)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range refusals {
		ids = append(ids, r.Problem.App)
	}
	return slices.Sorted(slices.Values(ids))
}

// cost returns how many checks were at least half as large as the first, and the size of all as a multiple of that.
func (c *checker) cost() (large int, total float64) {
	for _, size := range c.sizes {
		large += one(2*size >= c.sizes[0])
		total += float64(size) / float64(c.sizes[0])
	}
	return large, total
}

// webApps returns apps from the oldest to the newest. pairs gives each its other labels, as sampleApp takes them.
func webApps(n int, pairs func(i int) []string) []labels.App {
	apps := make([]labels.App, n)
	for i := range apps {
		apps[i] = sampleApp(webID(i), 10000+i, 2, append([]string{"VHOST", fmt.Sprintf("app%d.test", i)}, pairs(i)...)...)
		apps[i].Definition.ConfiguredAt = time.Unix(int64(i), 0)
	}
	return apps
}

func webID(i int) string      { return fmt.Sprintf("/app%04d", i) }
func webBackend(i int) string { return labels.BackendName(webID(i), 10000+i) }

func inBackend(format string, args ...any) []string {
	return []string{"BACKEND_HEAD", fmt.Sprintf(format, args...)}
}

func inFrontend(format string, args ...any) []string {
	return []string{"HTTP_FRONTEND_ACL", "  use_backend {backend} if {{ hdr(host) {hostname} }}\n" + fmt.Sprintf(format, args...)}
}

const stickTable = "  stick-table type ip size 1k store http_req_cnt"

func TestIsolateChecksTheWholeConfigAFewTimesHoweverManyAppsAreBad(t *testing.T) {
	// Bad apps are in the newer half. Each may clash with a partner in the older half.
	const apps, every = 400, 20
	for name, c := range map[string]struct{ bad, partner func(i int) []string }{
		"a line that does not parse": {bad: func(int) []string { return []string{"BALANCE", "fastest"} }},
		"an unknown stick table":     {bad: func(i int) []string { return inBackend("  http-request track-sc0 src table none%d", i) }},
		"an unknown backend":         {bad: func(i int) []string { return inFrontend("  use_backend none%d if FALSE", i) }},
		"an unknown userlist":        {bad: func(i int) []string { return inBackend("  http-request deny if {{ http_auth(none%d) }}", i) }},
		"an unknown server to track": {bad: func(i int) []string { return inBackend("  server more 127.0.0.1:1 track none/s%d", i) }},
		"the name of a service":      {bad: func(i int) []string { return inBackend("backend %s\nbackend {backend}\n  mode http", webBackend(i)) }},
		"the same section": {
			bad:     func(i int) []string { return inBackend("backend extra%d\nbackend {backend}\n  mode http", i) },
			partner: func(i int) []string { return inBackend("backend extra%d\nbackend {backend}\n  mode http", i) },
		},
		"the same id": {
			bad:     func(i int) []string { return inBackend("  id %d", 5000+i) },
			partner: func(i int) []string { return inBackend("  id %d", 5000+i) },
		},
		"the same id, written differently": {
			bad:     func(i int) []string { return inBackend("  id 0%d", 5000+i) },
			partner: func(i int) []string { return inBackend("  id %d", 5000+i) },
		},
		"a backend in the other mode": {
			bad:     func(i int) []string { return inFrontend("  use_backend %s if FALSE", webBackend(i)) },
			partner: func(int) []string { return []string{"MODE", "tcp"} },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var want []string
			cluster := webApps(apps, func(i int) []string {
				switch {
				case i%every != 0:
				case i >= apps/2:
					want = append(want, webID(i))
					return c.bad(i - apps/2)
				case c.partner != nil:
					return c.partner(i)
				}
				return nil
			})
			checker := newChecker(t, Options{})
			if got := checker.isolate(t, checker.config(cluster)); !slices.Equal(got, want) {
				t.Errorf("blamed %q, want %q", got, want)
			}
			if large, total := checker.cost(); large > 4 || total > 9 {
				t.Errorf("%d of %d checks were large, and all came to %.1f times the config", large, len(checker.sizes), total)
			}
		})
	}
}

func TestIsolateKeepsAppsThatUseAnothersSection(t *testing.T) {
	// The two of a pair are far apart, and so in different batches.
	pairs := map[int][]string{
		1: inBackend("  http-request track-sc0 src table %s", webBackend(140)), 140: inBackend(stickTable),
		2: inBackend("  http-request deny if {{ http_auth(user_%s) }}", webBackend(141)), 141: {"AUTH", "staff:ops:$6$salt$hash"},
		3: inBackend("  http-request track-sc0 src table limits"), 142: inBackend("backend limits\n%s\nbackend {backend}\n  mode http", stickTable),
		4: inFrontend("  acl internal src 127.0.0.0/8"), 143: inFrontend("  http-request deny if !internal"),
		5: inFrontend("  http-request track-sc1 src"), 144: inFrontend(stickTable),
		// These use each other.
		6:   inBackend("%s\n  http-request track-sc0 src table %s", stickTable, webBackend(145)),
		145: inBackend("%s\n  http-request track-sc0 src table %s", stickTable, webBackend(6)),

		// A bad app that uses a good one, and a good one that names a bad one's backend.
		7: inBackend("  http-request track-sc0 src table limits\n  http-request track-sc1 src table none"),
		8: inFrontend("  use_backend %s if FALSE", webBackend(146)), 146: inBackend("  http-request track-sc0 src table none"),
		// This is valid only beside a bad app.
		9: inBackend("  http-request track-sc0 src table %s", webBackend(147)), 147: inBackend("%s\n  frobnicate", stickTable),
	}
	checker := newChecker(t, Options{})
	got := checker.isolate(t, checker.config(webApps(150, func(i int) []string {
		if pairs[i] == nil {
			return inBackend("  timeout server 1m")
		}
		return pairs[i]
	})))
	if want := []string{webID(7), webID(9), webID(146), webID(147)}; !slices.Equal(got, want) {
		t.Errorf("blamed %q, want %q", got, want)
	}
}

func TestIsolateNeedsNoLineAndNoNameToSpareTheWholeConfig(t *testing.T) {
	c := configOf(rendererWith(t, Options{}), webApps(1000, func(i int) []string {
		if i%50 == 0 {
			return []string{"BALANCE", "fastest"}
		}
		return nil
	})...)
	large := 0
	blamed, _, err := isolated(t, c, func(config string) []Alert {
		if large += one(strings.Count(config, "\nbackend ") > 500); strings.Contains(config, "fastest") {
			return []Alert{{Text: "no"}}
		}
		return nil
	}, 0)
	if len(blamed) != 20 || err != nil || large > 2 {
		t.Errorf("blamed %q (%v) in %d large checks", blamed, err, large)
	}
}

func BenchmarkIsolate50Of3000ThatNameAnUnknownTable(b *testing.B) {
	checker := newChecker(b, Options{})
	config := checker.config(webApps(3000, func(i int) []string {
		if i%60 == 0 {
			return inBackend("  http-request track-sc0 src table none%d", i)
		}
		return nil
	}))
	for b.Loop() {
		if got := checker.isolate(b, config); len(got) != 50 {
			b.Fatalf("blamed %q", got)
		}
	}
	large, total := checker.cost()
	b.ReportMetric(float64(len(checker.sizes)), "checks")
	b.ReportMetric(float64(large), "large-checks")
	b.ReportMetric(total, "configs-read")
}
