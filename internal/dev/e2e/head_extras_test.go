package e2e

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestExtraLinesOverrideTheHead(t *testing.T) {
	t.Parallel()
	const custom = "global\n  maxconn 900\n  spread-checks 2\ndefaults\n  timeout connect 3s\n  timeout client 30s\n  timeout server 1h\n" +
		"listen stats\n  bind %s:%d\n  mode http\n  stats enable\n  monitor-uri /_haproxy_health_check\n  use_backend marathon_lb_control if { path_beg /_haproxy_get /_mlb }"
	for _, head := range []string{"default", "custom"} {
		t.Run(head, func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
			socket := filepath.Join(b.Dir, "missing", "ops.sock")
			b.Env = []string{
				`HAPROXY_GLOBAL_EXTRA=maxconn 123\nspread-checks 3\nmax-spread-checks 1000\nstats socket ` + socket,
				`HAPROXY_DEFAULTS_EXTRA=defaults\n  timeout server 1s\n  default-server maxconn 7\nbackend teapot\n  mode http\n  http-request return status 418`,
				"HAPROXY_HTTP_FRONTEND_HEAD=default_backend teapot",
				"HAPROXY_BACKEND_HEAD=http-request set-header X-Backend %{+Q}b:%{+X}fp:{servicePort}",
			}
			if head == "custom" {
				b.Env = append(b.Env, "HAPROXY_HEAD="+fmt.Sprintf(custom, b.Addr, b.StatsPort))
			}
			shop, worker := b.Serve().App("/shop"), b.Worker()
			rig.WantMatches(t, b.Admin("show info"), `^Maxconn: 123$`)
			if sockets, _ := filepath.Glob(socket); len(sockets) != 1 {
				t.Errorf("there is no socket %s", socket)
			}
			b.HTTP("unknown.test", "/").WantStatus(418)
			shop.HTTP("/?sleep=1m").WantStatus(504)
			rig.WantText(t, fmt.Sprintf("%q:%04X:%d", shop.Backend(), b.HTTPPort, shop.ServicePort(0)), shop.HTTP("/").Get().Echo.Header.Get("X-Backend"))

			shop.AddTask()
			for server, limit := range shop.ServerStats("slim") {
				if limit != "7" {
					t.Errorf("%s has the maxconn %q, want that of default-server", server, limit)
				}
			}
			wantWorker(t, b, worker)
		})
	}
}

func TestExtraFilesAreReadAgainAndBlamed(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 1)))
	write := func(name, text string) {
		testbed.WriteFile(t, b.Dir, "templates/"+name, text)
		b.Signal(syscall.SIGHUP)
	}
	shop := b.App("/shop").HTTP("/")
	write("HAPROXY_DEFAULTS_EXTRA", asNotepadSaves("option originalto header X-Was\n"))
	rig.Await(t, "the option holds", func() bool { return shop.Get().Echo.Header.Get("X-Was") != "" })
	worker := b.Worker()
	for _, bad := range []struct{ name, text, cause string }{
		{"HAPROXY_GLOBAL_EXTRA", "maxcon 10", "maxcon 10"},
		{"HAPROXY_GLOBAL_EXTRA", "defaults\n  retries 1", "cannot open"},
	} {
		write(bad.name, bad.text)
		b.AwaitError("", "", bad.name, bad.cause)
	}
	testbed.WriteFile(t, b.Dir, "templates/HAPROXY_GLOBAL_EXTRA", "")
	write("HAPROXY_DEFAULTS_EXTRA", "timeout server soon")
	b.AwaitError("", "", "HAPROXY_DEFAULTS_EXTRA", "timeout server soon")
	wantWorker(t, b, worker)
	b.WantMetric(rig.ExcludedApps, 0)
	rig.WantText(t, b.Addr, shop.Get().Echo.Header.Get("X-Was"))
}

func TestExtraLineThatFailsOnlyWithAppsExcludesNone(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.App("/db", 1)))
	// The balancer's own backend is in http mode, and an app's is in tcp mode.
	testbed.WriteFile(t, b.Dir, "templates/HAPROXY_DEFAULTS_EXTRA", "default-server proto fcgi")
	b.Signal(syscall.SIGHUP)
	b.AwaitError("", "", "HAPROXY_DEFAULTS_EXTRA")
	b.WantMetric(rig.ExcludedApps, 0)
	b.App("/db").Port(0).WantApp("/db")
}
