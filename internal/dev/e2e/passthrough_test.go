package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestHTTPSFrontendInTCPModePassesTLSThrough(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rule  string
		flags []string
	}{
		"with a rule template": {rule: "  use_backend {backend} if {{ req.ssl_sni -i {hostname} }}"},
		"with the stock rule":  {},
		"with maps":            {flags: []string{"--haproxy-map"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			speaksTLS := func(id string, labels ...string) marathonsim.App {
				app := rig.WebApp(id, 1, append(labels, "0_MODE", "tcp")...)
				app.Behaviour.TLSPorts = []int{0}
				return app
			}
			b := rig.New(t, rig.Marathon(t, speaksTLS("/any", "0_VHOST", "*.test"), speaksTLS("/vault", "0_REDIRECT_TO_HTTPS", "true"),
				speaksTLS("/locked", "0_VHOST", "locked.example", "0_AUTH", "staff:ops:$6$salt$hash"), rig.WebApp("/web", 1, "0_VHOST", "web.example")))
			b.Env = []string{"HAPROXY_HTTPS_FRONTEND_ACL=" + c.rule, fmt.Sprintf("HAPROXY_HTTPS_FRONTEND_HEAD=frontend marathon_https_in\n"+
				"  bind %s:%d\n  mode tcp\n  tcp-request inspect-delay 5s\n  tcp-request content accept if {{ req.ssl_hello_type 1 }}", b.Addr, b.HTTPSPort)}
			b.Serve(c.flags...)

			if got := b.App("/vault").HTTPS("/").WantApp("/vault").SNI; got != "vault.test" {
				t.Errorf("the task was asked for %q, so it did not get the client's TLS", got)
			}
			if c.rule == "" { // that template knows no wildcards
				b.HTTPS("other.test", "/").WantApp("/any")
			}
			b.App("/vault").HTTP("/").WantStatus(301)
			b.HTTP("other.test", "/").WantStatus(503)
			b.HTTP("web.example", "/").WantApp("/web")
			b.HTTPS("locked.example", "/").WantNoAnswer()
			b.AwaitWarning("/locked", "HAPROXY_0_VHOST", "AUTH")
			b.WantMetric(rig.Errors, 0)
		})
	}
}

func passedThrough(id string, labels ...string) marathonsim.App {
	app := rig.WebApp(id, 1, append(labels, "0_SSL_PASSTHROUGH", "true")...)
	app.Behaviour.TLSPorts = []int{0}
	return app
}

func wantPassed(t *testing.T, r rig.Request, id string) {
	t.Helper()
	if echo := r.WantApp(id); !strings.EqualFold(echo.SNI, r.SNI) {
		t.Errorf("%s: the task was asked for %q, so it did not get the client's TLS", r, echo.SNI)
	}
}

func TestPassthroughLabelWorksBesideTerminatedVHosts(t *testing.T) {
	forEachRouting(t, []string{"rules", "maps", "by host map paths", "grouped"}, func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		b.Load(rig.App("/shop", 1, "0_VHOST", "shop~,shop.t~,*.eu.t~,*.web~"), rig.App("/api", 1, "0_VHOST", "api~", "0_PATH", "/api"))
		b.Serve(flags...)
		load := b.HTTPS("shop~", "/").Load(4)
		b.Deploy(passedThrough("/vault", "0_VHOST", "vault~,vault.web~,vault.eu.t~", "0_REDIRECT_TO_HTTPS", "true"))
		b.Deploy(passedThrough("/tenants", "0_VHOST", "*.t~"))
		rig.Await(t, "both are served", func() bool {
			return b.HTTPS("a.t~", "/").Reaches("/tenants") == nil && b.HTTPS("vault~", "/").Reaches("/vault") == nil
		})
		for host, id := range map[string]string{"vault~": "/vault", "VAULT~": "/vault", "vault.web~": "/vault", "vault.eu.t~": "/vault", "a.b.t~": "/tenants"} {
			wantPassed(t, b.HTTPS(host, "/"), id)
		}
		for _, host := range []string{"shop~", "shop.t~", "a.eu.t~", "a.web~"} {
			echo := b.HTTPS(host, "/").SentFrom("127.0.0.5").WantApp("/shop")
			wantForwarded(t, echo, "[127.0.0.5] [https]")
			rig.WantText(t, fmt.Sprint(b.HTTPSPort), echo.Header["X-Forwarded-Port"]...)
		}
		b.HTTP("vault~", "/").WantStatus(301)
		b.HTTP("a.t~", "/").WantStatus(503)
		rig.WantMatches(t, explainAt(t, b, b.Expand("https://vault~/")), `\A\S+ goes to /vault\.$`, "passes TLS through")
		rig.WantMatches(t, explainAt(t, b, b.Expand("https://shop.t~/")), `\A\S+ goes to /shop\.$`, "certificate")
		rig.WantMatches(t, explainAt(t, b, "/vault"), "TLS passed through")

		b.AwaitCaughtUp()
		worker := b.Worker()
		rig.Must(t, b.Sim.Scale("/vault", 2))
		b.HTTPS("vault~", "/").AwaitTasks(b.App("/vault").Tasks()...)
		wantWorker(t, b, worker)

		// Neither kind takes a vhost from the other, whatever the weights.
		b.Deploy(passedThrough("/a-greedy", "0_VHOST", "api~", "0_BACKEND_WEIGHT", "9"), rig.App("/a-path", 1, "0_VHOST", "vault~", "0_PATH", "/x"))
		b.AwaitWarning("/a-greedy", "HAPROXY_0_VHOST", "stays with /api")
		b.AwaitWarning("/a-path", "HAPROXY_0_VHOST", "stays with /vault")
		b.AwaitCaughtUp()
		b.WantRoute("api~", "/api", "/api")
		wantPassed(t, b.HTTPS("vault~", "/x"), "/vault")

		for _, id := range []string{"/vault", "/tenants", "/a-greedy"} {
			rig.Must(t, b.Sim.Delete(id))
		}
		b.HTTPS("vault.web~", "/").AwaitApp("/shop")
		load.Stop()
		b.WantMetric(rig.Errors, 0)
	})
}

func TestPassthroughLogsEachConnectionOnce(t *testing.T) {
	t.Parallel()
	b := newWithOneThread(t, rig.WebApp("/shop", 1), passedThrough("/vault"))
	log := accessLog{t: t, b: b.Serve("--access-log", "json")}
	for _, id := range []string{"/shop", "/vault", "/shop", "/vault"} {
		b.App(id).HTTPS("/").SentFrom("127.0.0.5").WantApp(id)
		if line := log.next(); line.Client != "127.0.0.5" || line.Backend != b.App(id).Backend() {
			t.Errorf("got %+v for %s", line, id)
		}
	}
}

func TestPassthroughSaysWhyItCannotWork(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1), passedThrough("/vault"), passedThrough("/http", "0_MODE", "http"),
		passedThrough("/locked", "0_AUTH", "staff:ops:"+passwordHash), passedThrough("/part", "0_PATH", "/api")))
	b.Env = []string{"HAPROXY_HTTPS_FRONTEND_HEAD=  tcp-request connection reject if {{ src 127.0.0.5 }}"}
	b.Serve().AwaitWarning("/vault", "HAPROXY_0_SSL_PASSTHROUGH", "tcp-request connection")
	for id, label := range map[string]string{"/http": "MODE", "/locked": "AUTH", "/part": "PATH"} {
		b.AwaitError(id, "HAPROXY_0_"+label, "cannot work with SSL_PASSTHROUGH")
	}
	b.App("/shop").HTTPS("/").WantApp("/shop")
	b.App("/shop").HTTPS("/").SentFrom("127.0.0.5").WantNoAnswer()
}

func TestPassthroughKeepsTheBindLinesOfACustomHead(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t, rig.WebApp("/shop", 1), passedThrough("/vault")))
	second := testbed.Port(t)
	b.Env = []string{fmt.Sprintf("HAPROXY_HTTPS_FRONTEND_HEAD=frontend own\n  mode http\n  bind %[1]s:%d backlog 99 ssl {sslCerts}\n  bind %[1]s:%[3]d ssl {sslCerts} accept-proxy\n",
		b.Addr, b.HTTPSPort, second)}
	b.Serve()
	wantPassed(t, b.App("/vault").HTTPS("/"), "/vault")
	b.App("/shop").HTTPS("/").WantApp("/shop")
	_, echo := dialFrom(t, "127.0.0.1", b, second).announcing(officeClient).overTLS("shop.test").get("shop.test")
	wantForwarded(t, echo, "["+officeClient+"] [https]")
}
