package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// TestLabelsAsFoundInTheWild has one app for each kind of label that users of the original have written.
func TestLabelsAsFoundInTheWild(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		sim := rig.Marathon(t)
		b := rig.New(t, sim)
		runLabelTrials(t, b, sim, slices.Concat(wildTemplates(), wildServers(t), wildVHosts(t, b), wildKeys()), flags...)
	})
}

func withPortCount(count int) func(*marathonsim.App) {
	return func(app *marathonsim.App) { app.Ports = make([]marathonsim.Port, count) }
}

func wildTemplates() []labelTrial {
	return []labelTrial{
		{name: "unindented rspadd with escaped spaces, in two groups", labels: []string{"GROUP", "staff," + rig.Group, "0_BACKEND_HTTP_OPTIONS",
			"http-request set-header X-Trial 7\nrspadd Vary:\\ Origin,\\ Accept\nrspadd X-Trial:\\ a,\\ b\n"},
			check: func(p trialProbe) {
				got := p.answer(p.http("/"))
				p.same("7|Origin, Accept|a, b", got.Echo.Header.Get("X-Trial"), got.Header.Get("Vary"), got.Header.Get("X-Trial"))
			}},
		{name: "own reqirep glue, a flag in the path and a vhost repeated with a port", labels: []string{
			"0_VHOST", "east.test,west.test,east.test:7000", "0_PATH", "-i /cart", "0_HTTP_BACKEND_PROXYPASS_PATH", "/cart",
			"0_HTTP_BACKEND_PROXYPASS_GLUE", `reqirep "^([^ :]*)\ {proxypath}/?(.*)" "\1\ /\2"`},
			check: func(p trialProbe) {
				for _, host := range []string{"east.test", "west.test", "east.test:7000"} {
					p.same("/item?n=2|/item", p.echo(p.b.HTTP(host, "/Cart/item?n=2")).URI, p.echo(p.b.HTTPS(host, "/CART/item")).URI)
				}
			}},
		{name: "heads taken for additions", labels: []string{"0_VHOST", "", "0_MODE", "http",
			"0_BACKEND_HEAD", "http-request add-header X-Trial back\n", "0_FRONTEND_HEAD", "http-request add-header X-Trial front\n"},
			check: func(p trialProbe) { p.same("front|back", p.echo(p.port(0)).Header["X-Trial"]...) }},
		{name: "the wildcard recipe", labels: []string{"0_VHOST", "clients.test", "0_BACKEND_WEIGHT", "-1",
			"0_HTTP_FRONTEND_ACL", "acl host_{cleanedUpHostname} hdr_end(host) -i {hostname}\nuse_backend {backend} if host_{cleanedUpHostname}",
			"0_HTTPS_FRONTEND_ACL", "use_backend {backend} if {{ ssl_fc_sni -m end .{hostname} }}"},
			check: func(p trialProbe) { p.served(p.b.HTTP("acme.clients.test", "/"), p.b.HTTPS("acme.clients.test", "/")) }},
		{name: "a port hidden by empty templates", edit: withPortCount(2),
			labels: []string{"1_FRONTEND_HEAD", "", "1_BACKEND_HEAD", "", "1_FRONTEND_BACKEND_GLUE", ""},
			check: func(p trialProbe) {
				p.unanswered(p.port(1))
				for range 4 {
					p.same("0", strconv.Itoa(p.echo(p.port(0)).PortIndex))
				}
			}},
		{name: "a template label taken for a switch", labels: []string{"0_BACKEND_REDIRECT_HTTP_TO_HTTPS", "no"},
			check: func(p trialProbe) { p.served(p.http("/"), p.b.HTTPS(p.host, "/")) }},
	}
}

func wildServers(t *testing.T) []labelTrial {
	fixed := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "fixed") }))
	t.Cleanup(fixed.Close)
	var checkedHost atomic.Value
	checked := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { checkedHost.Store(r.Host) }))
	t.Cleanup(checked.Close)

	const server = "server {serverName} {host_ipv4}:{port}{cookieOptions}{healthCheckOptions}{otherOptions}"
	var trials []labelTrial
	for _, tasks := range []int{1, 2} {
		scale := func(app *marathonsim.App) { app.Instances = tasks }
		trials = append(trials,
			labelTrial{name: fmt.Sprint("a fixed TLS server in place of tasks: ", tasks), edit: scale,
				labels: []string{"0_VHOST", "", "0_MODE", "http", "0_BACKEND_SERVER_OPTIONS",
					"timeout client 2h\ntimeout server 2h\nserver vault " + fixed.Listener.Addr().String() + " ssl verify none\n"},
				check: func(p trialProbe) { p.same("fixed", p.answer(p.port(0)).Body) }},
			labelTrial{name: fmt.Sprint("a server line that ends in a typed line break: ", tasks), edit: scale,
				labels: []string{"0_BACKEND_SERVER_OPTIONS", server + `\n`}, check: func(p trialProbe) { p.served(p.http("/")) }})
	}
	return append(trials,
		labelTrial{name: "two directives on one line", labels: []string{"0_BACKEND_SERVER_OPTIONS", server + "  timeout queue 9s"},
			check: func(p trialProbe) { p.excluded("HAPROXY_0_BACKEND_SERVER_OPTIONS", "timeout") }},
		labelTrial{name: "a Host header in the health check", labels: []string{"0_BACKEND_HTTP_HEALTHCHECK_OPTIONS",
			`option  httpchk GET {healthCheckPath} HTTP/1.1\r\nHost:\ pulse.test` + "\nhttp-check expect rstatus ^2"},
			edit: func(app *marathonsim.App) {
				app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: "/pulse", IntervalSeconds: 1, Port: checked.Listener.Addr().(*net.TCPAddr).Port}}
			},
			check: func(p trialProbe) {
				testbed.Eventually(p, func() error {
					if host := checkedHost.Load(); host != "pulse.test" {
						return fmt.Errorf("the check's Host is %v", host)
					}
					return p.http("/").Reaches(p.id)
				})
			}})
}

func wildVHosts(t *testing.T, b *rig.Balancer) []labelTrial {
	ownPort := testbed.Port(t)
	return []labelTrial{
		{name: "an empty vhost", labels: []string{"0_VHOST", ""},
			check: func(p trialProbe) { p.served(p.port(0)); p.status(p.b.AppID(p.id, "/"), 503) }},
		{name: "a vhost with a scheme", labels: []string{"0_VHOST", "https://node-3.test", "0_PORT", strconv.Itoa(ownPort)},
			check: func(p trialProbe) { p.served(p.b.Port(ownPort, "/")); p.reported("HAPROXY_0_VHOST") }},
		{name: "proxypass with two vhosts", labels: []string{"0_VHOST", "red.test,blue.test", "0_PATH", "/v2", "0_HTTP_BACKEND_PROXYPASS_PATH", "/v2"},
			check: func(p trialProbe) {
				got := p.echo(p.b.HTTP("blue.test", "/v2/x"))
				p.same("blue.test|/x", got.Host, got.URI)
			}},
		{name: "revproxy with a back-reference",
			labels: []string{"0_PATH", "/wiki", "0_HTTP_BACKEND_PROXYPASS_PATH", "/wiki", "0_HTTP_BACKEND_REVPROXY_PATH", `/wiki\3`},
			check: func(p trialProbe) {
				p.same("/wiki/enter", p.answer(p.http("/wiki/?redirect=/enter")).Header["Location"]...)
			}},
		{name: "the shared HTTP port as service port", labels: []string{"0_PORT", strconv.Itoa(b.HTTPPort)},
			check: func(p trialProbe) {
				for range 30 {
					p.status(p.b.HTTP("nobody.test", "/"), 503)
				}
				p.served(p.http("/"))
				p.reported("HAPROXY_0_PORT", "is in use")
			}},
		{name: "tcp mode with a vhost", labels: []string{"0_MODE", "tcp"},
			check: func(p trialProbe) { p.served(p.port(0)); p.status(p.http("/"), 503); p.reported("tcp") }},
		{name: "a password in place of its hash", labels: []string{"0_AUTH", "crew:ada:opensesame"},
			check: func(p trialProbe) {
				p.status(p.http("/"), 401)
				p.status(p.http("/").As("ada", "opensesame"), 401)
				p.status(p.b.HTTPS(p.host, "/").As("ada", "opensesame"), 401)
				if p.reported("HAPROXY_0_AUTH", "hash"); p.b.Logged("opensesame") > 0 {
					p.Error("the password is in the log")
				}
			}},
	}
}

func wildKeys() []labelTrial {
	const mark = "http-request set-header X-Trial yes\n"
	return []labelTrial{
		{name: "keys that do nothing",
			labels: []string{"VHOST", "atlas.test", "0_HTTP_FRONTEND_HEAD", mark, "{0}_BACKEND_HTTP_OPTIONS", mark},
			check: func(p trialProbe) {
				p.same("", p.echo(p.http("/")).Header["X-Trial"]...)
				p.status(p.b.HTTP("atlas.test", "/"), 503)
				for _, key := range []string{"HAPROXY_VHOST: ", "HAPROXY_0_HTTP_FRONTEND_HEAD: ", "HAPROXY_{0}_BACKEND_HTTP_OPTIONS: "} {
					p.reported(key, "does nothing")
				}
			}},
		{name: "some ports enabled, and a redirect with no vhost", edit: withPortCount(3), labels: []string{
			"0_ENABLED", "yes", "0_REDIRECT_TO_HTTPS", "yes", "0_PATH", "/lab", "2_ENABLED", "yes", "2_REDIRECT_TO_HTTPS", "yes"},
			check: func(p trialProbe) {
				p.same("https://"+p.host+"/lab", p.answer(p.http("/lab")).Header["Location"]...)
				p.served(p.b.HTTPS(p.host, "/lab"), p.port(1), p.port(2))
			}},
	}
}
