package e2e

import (
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// oldHead is a head for HAProxy 1.x with the original's Lua endpoints. The words in capitals are filled in.
const oldHead = `global
  daemon
  log /dev/log local0
  maxconn 900
  tune.ssl.default-dh-param 2048
  ssl-default-bind-options no-sslv3 no-tlsv10 no-tls-tickets
  server-state-file global
  server-state-base DIR/missing/state/
  lua-load /marathon-lb/getpids.lua
  lua-load /marathon-lb/getconfig.lua
  lua-load /opt/lb/getmaps.lua
  lua-load signalmlb.lua
GLOBAL
defaults
  load-server-state-from-file global
  log     global
  contimeout 3s
  clitimeout 30s
  srvtimeout 30s
  redispatch
listen stats
  bind STATS
  balance
  mode http
  stats enable
  monitor-uri /_haproxy_health_check
  acl pids path /_haproxy_getpids /workers
  http-request use-service lua.getpids if pids
  acl hosts path /_haproxy_getvhostmap
  http-request use-service lua.getvhostmap if hosts
  acl apps path /_haproxy_getappmap
  http-request use-service lua.getappmap if apps
  acl config path /_haproxy_getconfig
  http-request use-service lua.getconfig if config
  acl hup path /_mlb_signal/hup
  http-request use-service lua.signalmlbhup if hup
  acl usr1 path /_mlb_signal/usr1
  http-request use-service lua.signalmlbusr1 if usr1
LISTEN
`

func TestOldCustomHeadWorks(t *testing.T) {
	t.Parallel()
	worker := "nobody"
	if os.Geteuid() != 0 { // only root can become someone else
		self, err := user.Current()
		rig.Must(t, err)
		worker = self.Username
	}
	for name, c := range map[string]struct{ global, bind, listen string }{
		"a plain socket where ours goes": {global: "stats socket DIR/socket expose-fd listeners"},
		"several processes, and sockets in missing folders": {bind: " process 1",
			global: "nbproc 2\ncpu-map 1 0\ncpu-map 2 1\ndebug\nstats bind-process 1\npidfile DIR/missing/run/pid\n" +
				"stats socket DIR/missing/a/1.sock level admin process 1\nstats socket unix@DIR/missing/b/2.sock process 2"},
		"another user, and a guarded stats page at the root": {global: "user " + worker,
			listen: "stats uri /\nhttp-request deny if { path_beg /_haproxy_get /_mlb_signal /workers }"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t, rig.WebApp("/shop", 1))
			b := rig.New(t, sim)
			head := strings.NewReplacer("GLOBAL", c.global, "LISTEN", c.listen, "STATS", fmt.Sprint(b.Addr, ":", b.StatsPort, c.bind)).Replace(oldHead)
			testbed.WriteFile(t, b.Dir, "templates/HAPROXY_HEAD", asNotepadSaves(strings.ReplaceAll(head, "DIR", b.Dir)))
			b.Start("sse", "--haproxy-map")
			shop := b.HTTP("shop.test", "/")
			shop.AwaitApp("/shop")
			b.Stats("/_haproxy_getpids").AwaitStatus(200)
			pids := awaitOneWorker(t, b, "/workers")

			rig.Must(t, sim.Scale("/shop", 3))
			shop.AwaitTasks(sim.Tasks("/shop")...)
			if now := awaitOneWorker(t, b, "/workers"); !slices.Equal(now, pids) {
				t.Errorf("scaling changed the processes from %v to %v, so the admin socket does not work", pids, now)
			}
			checkControlRoutes(t, b, sim)
		})
	}
}

// awaitOneWorker returns the ids of the master and its worker once no old worker is left.
func awaitOneWorker(t *testing.T, b *rig.Balancer, path string) (pids []string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		response, err := b.Stats(path).Do()
		if pids = strings.Fields(response.Body); err == nil && (response.Status != 200 || len(pids) != 2) {
			err = fmt.Errorf("%s: status %d, %.200q", path, response.Status, response.Body)
		}
		return err
	})
	return pids
}

// checkControlRoutes tries the routes that we answer, on a balancer with maps that serves /shop.
func checkControlRoutes(t *testing.T, b *rig.Balancer, sim *marathonsim.Sim) {
	t.Helper()
	backend := "shop_" + strconv.Itoa(rig.ServicePort(t, sim, "/shop", 0))
	wantStatsRoutes(t, b, map[string]string{
		"/_haproxy_getconfig": "\nbackend " + backend + "\n", "/_haproxy_getvhostmap": "shop.test " + backend + "\n",
		"/_haproxy_getappmap": "/shop " + backend + "\n", "/_haproxy_health_check": "200 OK",
	})

	unmute := sim.MuteEvents()
	defer unmute()
	b.Deploy(rig.WebApp("/quiet", 1))
	b.Stats("/_mlb_signal/hup").WantStatus(200)
	b.HTTP("quiet.test", "/").AwaitApp("/quiet")

	before := awaitOneWorker(t, b, "/_haproxy_getpids")
	b.Stats("/_mlb_signal/usr1").WantStatus(200)
	testbed.Eventually(t, func() error {
		if now := awaitOneWorker(t, b, "/_haproxy_getpids"); slices.Equal(now, before) {
			return fmt.Errorf("the processes are still %v", now)
		}
		return nil
	})
}

func wantStatsRoutes(t *testing.T, b *rig.Balancer, wants map[string]string) {
	t.Helper()
	for path, want := range wants {
		if got := b.Stats(path).Get(); got.Status != 200 || !strings.Contains(got.Body, want) {
			t.Errorf("%s: status %d, %.300q; want 200 with %q", path, got.Status, got.Body, want)
		}
	}
}

func TestDCOSCommandServesEveryStatsRouteAlsoWhileMarathonIsDown(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1), rig.App("/marathon-lb", 1, "0_VHOST", "self.test"))
	b := rig.New(t, sim)
	b.Env = []string{"FRAMEWORK_NAME=marathon-lb", "PORTS=80,443,9090", "HAPROXY_SSL_CERT=", "HAPROXY_SYSCTL_PARAMS=", "DCOS_SERVICE_ACCOUNT_CREDENTIAL="}
	b.Serve(strings.Fields("--health-check --haproxy-map --max-reload-retries 10 --reload-interval 10")...)
	b.HTTPS("shop.test", "/").WantApp("/shop")
	b.HTTP("self.test", "/").WantStatus(503)
	checkControlRoutes(t, b, sim)

	sim.Leader().Stop()
	b.AwaitMetric(rig.StreamUp, rig.Is(0))
	wantStatsRoutes(t, b, map[string]string{
		"/haproxy?stats": "Statistics Report", "/haproxy?stats;csv": "# pxname,svname", "/metrics": "haproxy_backend_status",
		"/_haproxy_health_check": "200 OK", "/_haproxy_getpids": strconv.Itoa(b.Worker()), "/_haproxy_getconfig": "backend shop_",
		"/_haproxy_getvhostmap": "shop.test", "/_haproxy_getappmap": "/shop", "/_mlb_signal/hup": "SIGHUP",
	})
	b.HTTP("shop.test", "/").WantApp("/shop")
}

func TestAdminAllowRefusesOthersExceptForTheHealthCheck(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim, "--admin-allow", "127.0.0.1,127.0.1.0/24")
	for _, path := range []string{"/haproxy?stats", "/haproxy?stats;csv", "/metrics", "/_haproxy_getconfig", "/_haproxy_getpids",
		"/_haproxy_getvhostmap", "/_haproxy_getappmap", "/_mlb_signal/hup", "/_mlb/metrics"} {
		for from, want := range map[string]int{"127.0.0.1": 200, "127.0.1.7": 200, "127.0.0.9": 403} {
			b.Stats(path).SentFrom(from).WantStatus(want)
		}
	}
	b.Stats("/_mlb_signal/usr1").SentFrom("127.0.0.9").WantStatus(403)
	b.Stats("/_haproxy_health_check").SentFrom("127.0.0.9").WantStatus(200)
	b.HTTP("shop.test", "/").SentFrom("127.0.0.9").WantApp("/shop")
	if body := b.Stats("/_haproxy_getvhostmap").Get().Body + b.Stats("/_haproxy_getappmap").Get().Body; body != "" {
		t.Errorf("without maps, the map routes give %q", body)
	}
}

func TestDefaultHeadTakesOptionsAndLogFromTheEnvironment(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.New(t, sim)
	b.Env = []string{"HAPROXY_SYSLOGD=1", "HAPROXY_GLOBAL_DEFAULT_OPTIONS=httplog, originalto header X-Was,"}
	b.Serve()
	if got := b.HTTP("shop.test", "/logged-path").Get().Echo.Header.Get("X-Was"); got != b.Addr {
		t.Errorf("option originalto gives %q, want %s", got, b.Addr)
	}
	testbed.Eventually(t, func() error {
		if n := strings.Count(b.Stdout(), `"GET /logged-path HTTP/1.1"`); n != 1 {
			return fmt.Errorf("the request is %d times on standard output:\n%s", n, b.Stdout())
		}
		return nil
	})
}

func TestDefaultConfigRefusesOldTLSAndDrawsNoWarning(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		checked := rig.App("/shop", 2, "0_VHOST", "shop.test,*.shop.test", "0_STICKY", "true", "0_USE_HSTS", "true",
			"0_HTTP_BACKEND_PROXYPASS_PATH", "/a", "0_HTTP_BACKEND_REVPROXY_PATH", "/a")
		checked.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
		sim := rig.Marathon(t, checked, rig.App("/db", 1, "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.0/8"),
			rig.App("/api", 1, "0_VHOST", "shop.test", "0_PATH", "/api"))
		b := rig.Serve(t, sim, flags...)
		for version, accepted := range map[uint16]bool{tls.VersionTLS10: false, tls.VersionTLS11: false, tls.VersionTLS12: true, tls.VersionTLS13: true} {
			conn, err := tls.Dial("tcp", fmt.Sprint(b.Addr, ":", b.HTTPSPort), &tls.Config{MinVersion: version, MaxVersion: version, InsecureSkipVerify: true})
			if err == nil {
				_ = conn.Close()
			}
			if (err == nil) != accepted || err != nil && !strings.Contains(err.Error(), "remote error") {
				t.Errorf("%s: got %v, want accepted: %t", tls.VersionName(version), err, accepted)
			}
		}
		out, err := exec.Command(testbed.HAProxy(t), "-c", "-f", b.ConfigPath()).CombinedOutput()
		// The tcp frontend inherits an option that reloads need. Turning it off there
		// would take a line that the original's config does not have.
		unavoidable := strings.Count(string(out), "'option idle-close-on-response' ignored for frontend 'db_")
		if err != nil || strings.Count(string(out), "[WARNING]") > unavoidable {
			t.Errorf("haproxy -c: %v\n%s", err, out)
		}
	})
}
