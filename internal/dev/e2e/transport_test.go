package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// taskName is the name in the certificates of the simulator's tasks.
const taskName = "localhost"

// speaking returns an app whose first port speaks only that protocol, and says so in its label.
func speaking(proto, id string, labels ...string) marathonsim.App {
	app := rig.WebApp(id, 1, append(labels, "0_BACKEND_PROTO", proto)...)
	if proto == "https" || proto == "h2" {
		app.Behaviour.TLSPorts = []int{0}
	}
	if proto == "h2c" || proto == "h2" {
		app.Behaviour.HTTP2Ports = []int{0}
	}
	return app
}

func writeTasksCA(t *testing.T, sim *marathonsim.Sim) string {
	return testbed.WriteFile(t, t.TempDir(), "ca.pem", string(sim.CAPEM()))
}

func TestTasksAreReachedAndCheckedInTheirProtocolWithoutReloads(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t)
	ca := []string{"0_BACKEND_CA_FILE", writeTasksCA(t, sim)}
	named := slices.Concat(ca, []string{"0_BACKEND_TLS_NAME", taskName})
	elsewhere := []string{"0_BACKEND_HEALTHCHECK_PORT_INDEX", "1"}
	cases := map[string]struct {
		proto, check, verdict string
		checkIndex            int
		labels                []string
	}{
		"/http":            {"http", "HTTP", "L7OK", 0, []string{"0_MAXCONN", "9", "0_TIMEOUT_SERVER", "5m", "0_TIMEOUT_TUNNEL", "1d"}},
		"/https":           {"https", "HTTPS", "L7OK", 0, nil},
		"/https-unchecked": {"https", "", "L6OK", 0, nil},
		"/https-ca":        {"https", "HTTPS", "L7OK", 0, ca},
		"/https-ca-host":   {"https", "HTTPS", "L7OK", 0, slices.Concat(ca, []string{"0_BACKEND_HEALTHCHECK_HOST", "other.test"})},
		"/https-named":     {"https", "HTTPS", "L7OK", 0, named},
		"/https-elsewhere": {"https", "HTTP", "L7OK", 1, elsewhere},
		"/https-template":  {"https", "", "L6OK", 0, slices.Concat(named, []string{"0_BACKEND_SERVER_OPTIONS", "server {serverName} {host_ipv4}:{port}"})},
		"/h2c":             {"h2c", "HTTP", "L7OK", 0, nil},
		"/h2c-tcp":         {"h2c", "TCP", "L4OK", 0, nil},
		"/h2c-elsewhere":   {"h2c", "HTTP", "L7OK", 1, elsewhere},
		"/h2c-tls-check":   {"h2c", "HTTPS", "L7OK", 1, elsewhere},
		"/h2":              {"h2", "HTTPS", "L7OK", 0, named},
		"/h2-tcp":          {"h2", "TCP", "L6OK", 0, ca},
		"/h2-elsewhere":    {"h2", "HTTP", "L7OK", 1, elsewhere},
		"/h2-tls-check":    {"h2", "HTTPS", "L7OK", 1, elsewhere},
	}
	for id, c := range cases {
		app := speaking(c.proto, id, c.labels...)
		app.Ports, app.Labels["HAPROXY_1_ENABLED"] = []marathonsim.Port{{}, {}}, "false"
		if c.check != "" {
			// A handshake with each task every second would starve a small machine, and the checks would time out.
			app.HealthChecks = []marathonsim.HealthCheck{{Protocol: c.check, PortIndex: c.checkIndex, IntervalSeconds: 10, MaxConsecutiveFailures: 3}}
		}
		rig.Must(t, sim.Load(app))
	}
	b := rig.Serve(t, sim)
	worker := b.Worker()
	for id := range cases {
		rig.Must(t, sim.Scale(id, 2))
	}
	for id, c := range cases {
		t.Run(id[1:], func(t *testing.T) {
			app := b.For(t).App(id)
			for _, task := range app.Tasks() {
				awaitVerdict(t, app, task, c.verdict)
			}
			app.AwaitServed()
			app.WantServed(app.HTTPS("/"), app.Port(0))
			if sni := app.HTTP("/").WantApp(id).SNI; sni != map[bool]string{true: taskName}[slices.Contains(c.labels, taskName)] {
				t.Errorf("the task was asked for the name %q", sni)
			}
		})
	}
	if b.Worker() != worker {
		t.Errorf("a task change took a reload: %q", b.StatusJSON().ReloadReasons())
	}
}

func TestTransportLabelsWorkInEveryRoutingMode(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--haproxy-map", "--map-paths", "--group-https-by-vhost", "--route-https-by-host", "--no-label-templates"} {
		t.Run(flag[2:], func(t *testing.T) {
			t.Parallel()
			b := rig.New(t, rig.Marathon(t))
			b.Load(speaking("h2", "/shop", "0_VHOST", "shop~", "0_BACKEND_CA_FILE", writeTasksCA(t, b.Sim), "0_BACKEND_TLS_NAME", taskName,
				"0_TIMEOUT_SERVER", "5m", "0_TIMEOUT_TUNNEL", "2h", "0_MAXCONN", "7"))
			b.Serve(flag)
			b.App("/shop").WantServed(b.HTTPAndHTTPS("shop~", "/")...)
			rig.WantMatches(t, b.Stats("/_mlb/status").Get().Body, `"backendProto": ?"h2"`, `"backendCaFile": ?"/`, `"backendTlsName": ?"localhost"`,
				`"timeoutServer": ?"5m"`, `"timeoutTunnel": ?"2h"`, `"maxconn": ?7`)
			wantRun(t, 0, []string{"explain", "--group", rig.Group, flag, "-m", b.Sim.URL(), "/shop"},
				`h2 to tasks, verified for localhost by /.*ca.pem, server timeout 5m, tunnel timeout 2h, maxconn 7`)
		})
	}
}

func TestCertificateThatFailsVerificationIsAnErrorThatSaysWhy(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t)
	ca, otherCA := writeTasksCA(t, sim), writeTasksCA(t, rig.Marathon(t))
	elsewhere := speaking("https", "/elsewhere", "0_BACKEND_CA_FILE", otherCA, "0_BACKEND_HEALTHCHECK_PORT_INDEX", "1", "1_ENABLED", "false")
	elsewhere.Ports, elsewhere.HealthChecks = []marathonsim.Port{{}, {}}, quickCheck("HTTP", "/health", 1)
	checked := speaking("h2", "/checked", "0_BACKEND_CA_FILE", ca, "0_BACKEND_TLS_NAME", "other.test")
	checked.HealthChecks = quickCheck("HTTPS", "/health", 0)
	apps := map[string]marathonsim.App{
		"any name by " + otherCA:   speaking("https", "/wrong-ca", "0_BACKEND_CA_FILE", otherCA),
		"for wrong.test":           speaking("https", "/wrong-name", "0_BACKEND_CA_FILE", ca, "0_BACKEND_TLS_NAME", "wrong.test"),
		"the system's authorities": speaking("https", "/system", "0_BACKEND_TLS_NAME", taskName),
		"for other.test":           checked,
		"BACKEND_CA_FILE":          elsewhere,
		"must speak https":         rig.WebApp("/plain", 1, "0_BACKEND_PROTO", "https"),
		otherCA: speaking("https", "/template", "0_BACKEND_CA_FILE", otherCA,
			"0_BACKEND_SERVER_OPTIONS", "server {serverName} {host_ipv4}:{port} ssl verify none"),
	}
	for _, app := range apps { // one that has never been up would get a minute to start
		app.Labels, app.HealthChecks = rig.WebApp(app.ID, 1, "1_ENABLED", "false").Labels, quickCheck("TCP", "", 0)
		rig.Must(t, sim.Load(app))
	}
	b := rig.Serve(t, sim)
	for _, app := range apps {
		b.App(app.ID).AwaitVerdicts("UP")
	}
	b.Deploy(slices.Collect(maps.Values(apps))...)
	for why, app := range apps {
		b.AwaitError(app.ID, "", "TLS handshake", why)
		b.App(app.ID).HTTP("/").WantStatus(503)
	}
	b.AwaitWarning("/elsewhere", "HAPROXY_0_BACKEND_PROTO", "another port")
}

func TestMissingCAFileCostsOneAppUntilItsLabelIsFixed(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, speaking("https", "/shop"), rig.WebApp("/blog", 1)))
	b.Deploy(speaking("https", "/shop", "0_BACKEND_CA_FILE", t.TempDir()+"/missing.pem"))
	b.AwaitError("/shop", "HAPROXY_0_BACKEND_CA_FILE", "missing.pem")
	b.App("/shop").HTTP("/").AwaitStatus(503) // its last good labels would not verify
	b.App("/blog").HTTP("/").WantApp("/blog")

	resume, err := b.Sim.Stall("/shop", 0)
	rig.Must(t, err)
	b.Deploy(speaking("https", "/shop", "0_BACKEND_CA_FILE", writeTasksCA(t, b.Sim)))
	b.AwaitError("/shop", "HAPROXY_0_BACKEND_CA_FILE", "missing.pem") // the old task still needs it
	b.AwaitCaughtUp()
	rig.Must(t, resume())
	b.App("/shop").AwaitServed()
}

func TestCAFileIsRenewedAndABadOneCostsNothing(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/blog", 1))
	path, right := writeTasksCA(t, sim), sim.CAPEM()
	app := speaking("https", "/shop", "0_BACKEND_CA_FILE", path)
	app.HealthChecks = quickCheck("TCP", "", 0)
	rig.Must(t, sim.Load(app))
	b := rig.Serve(t, sim)
	shop := b.App("/shop")
	shop.AwaitVerdicts("UP")

	rig.Must(t, os.WriteFile(path, rig.Marathon(t).CAPEM(), 0o644))
	b.AwaitError("/shop", "", "TLS handshake", path)
	shop.HTTP("/").WantStatus(503)
	b.App("/blog").HTTP("/").WantApp("/blog")

	rig.Must(t, os.WriteFile(path, right, 0o644))
	b.AwaitReloads(2, "CA file", path)
	shop.AwaitServed()

	rig.Must(t, os.WriteFile(path, right[:len(right)/2], 0o644))
	b.AwaitError("", "", "CA file", path, "cut short")
	rig.Must(t, os.Remove(path))
	b.AwaitError("", "", "CA file", path, "no such file")
	crashHAProxy(t, b)
	shop.AwaitServed()
	b.AddApp("/other")
	shop.AddTask()
	shop.AwaitServed()
	b.App("/blog").HTTP("/").WantApp("/blog")

	rig.Must(t, os.WriteFile(path, right, 0o644))
	b.AwaitNoError("")
	shop.AddTask()
	shop.AwaitServed()
}

func TestEachProtocolWorksWithTheOtherEdgeFeatures(t *testing.T) {
	t.Parallel()
	protos := []string{"https", "h2c", "h2"}
	sim := rig.Marathon(t, passedThrough("/vault", "0_BACKEND_PROTO", "https", "0_MAXCONN", "5"),
		speaking("h2", "/limited", "0_RATE_LIMIT", "1/h"))
	for _, proto := range protos {
		app := speaking(proto, "/"+proto, "0_MAXCONN", "5")
		app.Instances = 2
		rig.Must(t, sim.Load(app))
	}
	b := rig.Serve(t, sim, "--retry-safe-requests")
	b.AwaitWarning("/vault", "HAPROXY_0_BACKEND_PROTO", "does nothing with", "SSL_PASSTHROUGH")
	wantPassed(t, b.App("/vault").HTTPS("/"), "/vault")
	b.App("/limited").HTTPS("/").WantApp("/limited")
	b.App("/limited").HTTPS("/").WantStatus(http.StatusTooManyRequests)
	for _, proto := range protos {
		t.Run(proto, func(t *testing.T) {
			app := b.For(t).App("/" + proto)
			wantRetried(t, app, http.MethodGet, app.HTTPS("/"))
			wantRunOnce(t, app, http.MethodPost, app.HTTPS("/"))
		})
	}
}

func TestFirstVerifiedTaskTakesNoReload(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t)
	app := awaited(speaking("h2", "/shop", "0_BACKEND_CA_FILE", writeTasksCA(t, sim), "0_TIMEOUT_SERVER", "5m"))
	app.HealthChecks[0].Protocol = "HTTPS"
	rig.Must(t, sim.Load(app))
	b := rig.Serve(t, sim, "--health-check")
	worker, shop := b.Worker(), b.App("/shop")
	shop.HTTP("/").WantStatus(503)
	setHealth(t, sim, "/shop", true)
	shop.AwaitServed()
	if b.Worker() != worker {
		t.Errorf("the first task took a reload: %q", b.StatusJSON().ReloadReasons())
	}
}

func TestEachVersionIsReachedInItsOwnProtocol(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/shop", 2)))
	shop := b.App("/shop")
	load := shop.HTTP("/").Load(2)
	resume, err := b.Sim.Stall("/shop", 1)
	rig.Must(t, err)
	next := speaking("h2", "/shop", "0_BACKEND_CA_FILE", writeTasksCA(t, b.Sim))
	next.Instances = 2
	b.Deploy(next)
	shop.AwaitServed()
	worker := b.Worker()
	rig.Must(t, resume())
	shop.AwaitServed()
	load.Stop()
	if b.Worker() != worker {
		t.Errorf("a task change took a reload: %q", b.StatusJSON().ReloadReasons())
	}
}

func TestEachColourIsReachedInItsOwnProtocol(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t)
	colour := func(proto, id string, day int, labels ...string) marathonsim.App {
		return speaking(proto, id, append(labels, "0_VHOST", "shop.test", "DEPLOYMENT_GROUP", "shop",
			"DEPLOYMENT_STARTED_AT", fmt.Sprint("2026-01-0", day), "DEPLOYMENT_TARGET_INSTANCES", "9")...)
	}
	rig.Must(t, sim.Load(colour("h2c", "/blue", 1)))
	b := rig.Serve(t, sim)
	b.Deploy(colour("https", "/green", 2, "0_BACKEND_CA_FILE", writeTasksCA(t, sim), "0_BACKEND_TLS_NAME", taskName))
	b.HTTP("shop.test", "/").AwaitTasks(append(sim.Tasks("/blue"), sim.Tasks("/green")...)...)

	b.Deploy(colour("h2c", "/green", 2, "0_BACKEND_TLS_NAME", taskName))
	b.AwaitWarning("/shop", "HAPROXY_0_BACKEND_TLS_NAME", "/green", "left out")
	b.HTTP("shop.test", "/").AwaitTasks(sim.Tasks("/blue")...)
}
