package e2e

import (
	"fmt"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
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
