package haproxy

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/templates"
)

// sampleApp has one port. The pairs are a label's name without HAPROXY_0_, and its value.
func sampleApp(id string, port, tasks int, pairs ...string) labels.App {
	app := labels.App{Definition: &marathon.App{ID: id, Labels: map[string]string{}, Ports: []marathon.Port{{Service: port}}}}
	for pair := range slices.Chunk(pairs, 2) {
		app.Definition.Labels["HAPROXY_0_"+pair[0]] = pair[1]
	}
	for i := range tasks {
		addr := netip.AddrFrom4([4]byte{127, 0, 0, byte(1 + i)})
		app.Tasks = append(app.Tasks, labels.Task{Addr: addr, Task: marathon.Task{Host: addr.String(), Ports: []int{20000 + port}}})
	}
	return app
}

func servicesOf(app labels.App) []labels.MarathonService {
	services, _ := labels.Services(app, labels.Options{Groups: []string{"*"}})
	return services
}

// rendererWith takes pairs of a global template's name and its text.
func rendererWith(t testing.TB, options Options, pairs ...string) *Renderer {
	t.Helper()
	env := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		env["HAPROXY_"+pair[0]] = pair[1]
	}
	var err error
	if options.Templates, err = templates.Load(func(name string) string { return env[name] }); err != nil {
		t.Fatal(err)
	}
	options.Dir = "/etc/haproxy"
	r, err := NewRenderer(options)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// configOf leaves out the apps whose labels are refused.
func configOf(r *Renderer, apps ...labels.App) *Config {
	var rendered []*App
	for _, app := range apps {
		if services := servicesOf(app); len(services) > 0 {
			rendered = append(rendered, r.App(services, nil))
		}
	}
	return r.Render(rendered, Machine{Certs: []string{"/etc/ssl/cert.pem"}}, nil)
}

// printed shows all of a config that depends on the apps.
func printed(c *Config) string {
	var out strings.Builder
	for _, section := range c.Document.Sections {
		for line, origin := range section.Lines() {
			if origin.Template != "HEAD" {
				out.WriteString(line)
			}
		}
	}
	for _, m := range c.Document.Maps {
		fmt.Fprintf(&out, "\n# %s\n%s", m.Name, m.Text)
	}
	out.WriteString("\n# problems\n")
	for _, p := range problem.Sorted(slices.Clone(c.Problems)) {
		fmt.Fprintln(&out, p)
	}
	return out.String()
}

const sampleAuth = "Staff only:ops:$6$salt$hash"

func sampleCluster() []labels.App {
	apps := []labels.App{
		sampleApp("/admin", 10000, 1, "VHOST", "admin.test", "AUTH", sampleAuth, "REDIRECT_TO_HTTPS", "true", "USE_HSTS", "true",
			"SSL_CERT", "/etc/ssl/admin.pem", "BIND_OPTIONS", "maxconn 10", "BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.0/8 ::1"),
		sampleApp("/db", 10001, 1, "BALANCE", "leastconn", "BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.1"),
		sampleApp("/db-twin", 10002, 1, "PORT", "10001"),
		sampleApp("/idle", 10003, 0, "VHOST", "idle.test"),
		sampleApp("/shop/api", 10004, 1, "VHOST", "shop.test", "PATH", "-i /api",
			"HTTP_BACKEND_PROXYPASS_PATH", "/api", "HTTP_BACKEND_REVPROXY_PATH", "/api"),
		sampleApp("/shop/web", 10005, 2, "VHOST", "shop.test,www.shop.test", "STICKY", "true", "HTTP_BACKEND_REDIR", "/home"),
		sampleApp("/tenants", 10006, 1, "VHOST", "*.shop.test"),
	}
	check := marathon.HealthCheck{Protocol: "HTTP", Path: "/health", IntervalSeconds: 5, TimeoutSeconds: 2, MaxConsecutiveFailures: 3}
	apps[5].Definition.HealthChecks, apps[5].Tasks[0].Draining = []marathon.HealthCheck{check}, true
	check.Protocol = "TCP"
	apps[1].Definition.HealthChecks = []marathon.HealthCheck{check}
	return apps
}

func TestRenderingMatchesTheGoldenFiles(t *testing.T) {
	current := conf.Version{Major: 3, Minor: 4}
	for name, options := range map[string]Options{
		"plain-2.6":     {Version: conf.Oldest},
		"maps-2.6":      {Version: conf.Oldest, Maps: true},
		"map-paths-2.6": {Version: conf.Oldest, Maps: true, MapPaths: true},
		"grouped-2.6":   {Version: conf.Oldest, GroupByVHost: true},
		"grouped-3.4":   {Version: current, GroupByVHost: true, Maps: true},
		"by-host-3.4":   {Version: current, RouteHTTPSByHost: true, StrictAuth: true, KeepEmptyBackends: true},
	} {
		file, got := filepath.Join("testdata", name+".golden"), printed(configOf(rendererWith(t, options), sampleCluster()...))
		if os.Getenv("UPDATE_GOLDEN") == "1" {
			if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(file); err != nil || got != string(want) {
			t.Errorf("%s differs (%v); `make golden` rewrites it. Got:\n%s", file, err, got)
		}
	}
}

// everyMix has an app for each recipe.
func everyMix() (apps []labels.App) {
	for mix := range redirect << 1 {
		pairs := []string{"VHOST", fmt.Sprintf("m%d.test", mix)}
		for trait, pair := range map[traits][]string{
			several: {"VHOST", pairs[1] + ",b" + pairs[1]}, path: {"PATH", "/p"}, auth: {"AUTH", sampleAuth}, redirect: {"REDIRECT_TO_HTTPS", "y"},
		} {
			if mix&trait != 0 {
				pairs = append(pairs, pair...)
			}
		}
		apps = append(apps, sampleApp(fmt.Sprintf("/mix%02d", mix), 11000+int(mix), 1, pairs...))
	}
	return apps
}

func TestRecipesCoverEveryMixWithTemplatesThatExist(t *testing.T) {
	for mix := range redirect << 1 {
		for _, r := range []recipe{httpRecipes[mix], httpsRecipes[mix&(path|auth)]} {
			names := append([]string{r.each}, r.after...)
			if r.before != "" {
				names = append(names, r.before)
			}
			for _, name := range names {
				if info, _ := templates.Lookup(name); !info.PerApp {
					t.Errorf("mix %04b: %q is no template of an app", mix, name)
				}
			}
		}
	}
}

func TestEveryDefaultTemplateIsRendered(t *testing.T) {
	var text strings.Builder
	used := map[string]bool{}
	for _, options := range []Options{{}, {Maps: true}, {GroupByVHost: true}} {
		for _, apps := range [][]labels.App{sampleCluster(), everyMix()} {
			c := configOf(rendererWith(t, options), apps...)
			if c.Fault != nil {
				t.Fatal(c.Fault)
			}
			text.Write(c.Document.Bytes())
			for _, section := range c.Document.Sections {
				for _, origin := range section.Lines() {
					used[origin.Template] = true
				}
			}
		}
	}
	// These become part of a server's line.
	used["BACKEND_SERVER_HTTP_HEALTHCHECK_OPTIONS"] = strings.Contains(text.String(), " check inter 5s fall 4 disabled\n")
	used["BACKEND_SERVER_TCP_HEALTHCHECK_OPTIONS"] = strings.Contains(text.String(), " check inter 5s fall 4\n\nbackend db-twin")
	for _, info := range templates.All() {
		if info.Default != "" && !used[info.Name] {
			t.Errorf("%s is in no config", info.Name)
		}
	}
}

func TestCertificatesStayOnTheLineWhileTheyFit(t *testing.T) {
	r := rendererWith(t, Options{})
	for count, want := range map[int]string{29: "ssl crt /certs/a.test crt /1.pem ", 30: "ssl crt /certs/a.test crt-list /etc/haproxy/" + CertList + " alpn"} {
		certs := []string{"/certs/a.test"}
		for i := 1; i < count; i++ {
			certs = append(certs, fmt.Sprintf("/%d.pem", i))
		}
		if got := printed(r.Render(nil, Machine{Certs: certs}, nil)); !strings.Contains(got, want) || strings.Count(got, ".pem") != count-1 {
			t.Errorf("%d certificates: want each once, and %q in\n%s", count, want, got)
		}
	}
}

func TestServiceWithoutAVHostHasTheOriginalsLines(t *testing.T) {
	got := printed(configOf(rendererWith(t, Options{}), sampleApp("/a", 10000, 1, "MODE", "http", "HTTP_BACKEND_REDIR", "/home",
		"HTTP_BACKEND_REVPROXY_PATH", "/a", "HTTP_BACKEND_REVPROXY_GLUE", "  # {hostname}")))
	if want := "  # None\n  acl is_root path -i /\n  acl is_domain hdr(host),field(1,:) -i None\n"; !strings.Contains(got, want) {
		t.Errorf("want %q in\n%s", want, got)
	}
}

func TestPortsThatShareTheirACLsGetAProblem(t *testing.T) {
	for _, c := range []struct{ vhost, auth, want string }{
		{"a.test,b.test", sampleAuth, ""},
		{"c.test,a.test", "staff:dev:$6$salt$other", ""},
		{"a.test,c.test", sampleAuth, "HAPROXY_1_VHOST"},
		{"a.test,b.test", "staff:dev:$6$salt$other", "HAPROXY_1_AUTH"},
	} {
		app := sampleApp("/a", 10000, 1, "VHOST", "a.test,b.test", "AUTH", sampleAuth)
		def := app.Definition
		def.Ports, app.Tasks[0].Ports = append(def.Ports, marathon.Port{Service: 10001}), []int{30000, 30001}
		def.Labels["HAPROXY_1_VHOST"], def.Labels["HAPROXY_1_AUTH"], def.Labels["HAPROXY_1_PATH"] = c.vhost, c.auth, "/admin"
		got := ""
		for _, p := range configOf(rendererWith(t, Options{}), app).Problems {
			got += p.Label
		}
		if got != c.want {
			t.Errorf("%v: problems with %q", c, got)
		}
	}
}

func randomApp(random *rand.Rand, id string, port int) labels.App {
	choices := [][]string{
		{"VHOST", "a.test"}, {"VHOST", "a.test:8080,b.test"}, {"VHOST", "*.test"}, {"PATH", "/p"}, {"AUTH", sampleAuth},
		{"STICKY", "y"}, {"REDIRECT_TO_HTTPS", "y"}, {"BACKEND_WEIGHT", "-2"}, {"PORT", "10000"}, {"BACKEND_HEAD", ""},
		{"FRONTEND_BACKEND_GLUE", "  use_backend c_10002"}, {"BACKEND_HEAD", "listen extra\n  bind :10001\nbackend {backend}"},
		{"BACKEND_SERVER_OPTIONS", "backend {backend}_{serverName}"}, {"BACKEND_SERVER_OPTIONS", "{path}"},
		{"BACKEND_SERVER_OPTIONS", "  server {serverName} {host}:{port} track c_10002/s"},
		{"HTTP_FRONTEND_ACL", "  use_backend x\nbackend x"}, {"BACKEND_HTTP_OPTIONS", `  reqadd X:\ y`},
	}
	var pairs []string
	for range random.IntN(5) {
		pairs = append(pairs, choices[random.IntN(len(choices))]...)
	}
	app := sampleApp(id, port, 0, pairs...)
	app.Definition.ConfiguredAt = time.Unix(random.Int64N(3), 0)
	return app
}

func TestRenderingWithThePreviousResultChangesNoByte(t *testing.T) {
	ids, patched := []string{"/a.b", "/a/b", "/c", "/d"}, 0
	for seed := range uint64(64) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := rendererWith(t, Options{Maps: seed&1 != 0, GroupByVHost: seed&2 != 0, KeepEmptyBackends: seed&4 != 0})
		apps, rendered := make([]labels.App, len(ids)), make([]*App, len(ids))
		var config *Config
		for step := range 20 {
			i := step
			if step >= len(ids) {
				i = random.IntN(len(ids))
			}
			if step < len(ids) || random.IntN(5) == 0 {
				apps[i], rendered[i] = randomApp(random, ids[i], 10000+i), nil
			}
			apps[i].Tasks = sampleApp("", i, random.IntN(4)).Tasks
			if rendered[i] = r.App(servicesOf(apps[i]), rendered[i]); step+1 < len(ids) {
				continue
			}
			fresh := configOf(r, apps...)
			if config.patch(rendered, fresh.machine) != nil {
				patched++
			}
			config = r.Render(slices.Clone(rendered), fresh.machine, config)
			if got, want := fmt.Sprint(printed(config), config.Routes), fmt.Sprint(printed(fresh), fresh.Routes); got != want {
				t.Fatalf("seed %d, step %d: got\n%s\nwant\n%s", seed, step, got, want)
			}
		}
	}
	if patched < 160 {
		t.Errorf("only %d configs took the short way", patched)
	}
}
