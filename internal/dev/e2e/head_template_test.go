package e2e

import (
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"slices"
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
