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
		b := rig.New(t, rig.Marathon(t))
		runLabelCases(t, b, slices.Concat(wildTemplates(), wildServers(t), wildVHosts(t, b), wildKeys()), flags...)
	})
}

func withPortCount(count int) func(*marathonsim.App) {
	return func(app *marathonsim.App) { app.Ports = make([]marathonsim.Port, count) }
}

func wildTemplates() []labelCase {
	return []labelCase{
		{name: "unindented rspadd with escaped spaces, in two groups", labels: []string{"GROUP", "staff," + rig.Group, "0_BACKEND_HTTP_OPTIONS",
			"http-request set-header X-Mark 7\nrspadd Vary:\\ Origin,\\ Accept\nrspadd X-Mark:\\ a,\\ b\n"},
			check: func(t *testing.T, app rig.AppHandle) {
				got := app.HTTP("/").Get()
				rig.WantText(t, "7|Origin, Accept|a, b", got.Echo.Header.Get("X-Mark"), got.Header.Get("Vary"), got.Header.Get("X-Mark"))
			}},
		{name: "own reqirep glue, a flag in the path and a vhost repeated with a port", labels: []string{
			"0_VHOST", "east.test,west.test,east.test:7000", "0_PATH", "-i /cart", "0_HTTP_BACKEND_PROXYPASS_PATH", "/cart",
			"0_HTTP_BACKEND_PROXYPASS_GLUE", `reqirep "^([^ :]*)\ {proxypath}/?(.*)" "\1\ /\2"`},
			check: func(t *testing.T, app rig.AppHandle) {
				for _, host := range []string{"east.test", "west.test", "east.test:7000"} {
					rig.WantText(t, "/item?n=2", app.Balancer.HTTP(host, "/Cart/item?n=2").WantApp(app.ID).URI)
					rig.WantText(t, "/item", app.Balancer.HTTPS(host, "/CART/item").WantApp(app.ID).URI)
				}
			}},
		{name: "heads taken for additions", labels: []string{"0_VHOST", "", "0_MODE", "http",
			"0_BACKEND_HEAD", "http-request add-header X-Mark back\n", "0_FRONTEND_HEAD", "http-request add-header X-Mark front\n"},
			check: func(t *testing.T, app rig.AppHandle) {
				rig.WantText(t, "front|back", app.Port(0).WantApp(app.ID).Header["X-Mark"]...)
			}},
		{name: "the wildcard recipe", labels: []string{"0_VHOST", "clients.test", "0_BACKEND_WEIGHT", "-1",
			"0_HTTP_FRONTEND_ACL", "acl host_{cleanedUpHostname} hdr_end(host) -i {hostname}\nuse_backend {backend} if host_{cleanedUpHostname}",
			"0_HTTPS_FRONTEND_ACL", "use_backend {backend} if {{ ssl_fc_sni -m end .{hostname} }}"},
			check: func(_ *testing.T, app rig.AppHandle) {
				app.WantServed(app.Balancer.HTTP("acme.clients.test", "/"), app.Balancer.HTTPS("acme.clients.test", "/"))
			}},
		{name: "a port hidden by empty templates", edit: withPortCount(2),
			labels: []string{"1_FRONTEND_HEAD", "", "1_BACKEND_HEAD", "", "1_FRONTEND_BACKEND_GLUE", ""},
			check: func(t *testing.T, app rig.AppHandle) {
				app.Port(1).WantNoAnswer()
				for range 4 {
					rig.WantText(t, "0", strconv.Itoa(app.Port(0).WantApp(app.ID).PortIndex))
				}
			}},
		{name: "a template label taken for a switch", labels: []string{"0_BACKEND_REDIRECT_HTTP_TO_HTTPS", "no"},
			check: func(_ *testing.T, app rig.AppHandle) { app.WantServed(app.HTTP("/"), app.HTTPS("/")) }},
	}
}

func wildServers(t *testing.T) []labelCase {
	fixed := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "fixed") }))
	t.Cleanup(fixed.Close)
	var checkedHost atomic.Value
	checked := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { checkedHost.Store(r.Host) }))
	t.Cleanup(checked.Close)

	const server = "server {serverName} {host_ipv4}:{port}{cookieOptions}{healthCheckOptions}{otherOptions}"
	var cases []labelCase
	for _, tasks := range []int{1, 2} {
		scale := func(app *marathonsim.App) { app.Instances = tasks }
		cases = append(cases,
			labelCase{name: fmt.Sprint("a fixed TLS server in place of tasks: ", tasks), edit: scale,
				labels: []string{"0_VHOST", "", "0_MODE", "http", "0_BACKEND_SERVER_OPTIONS",
					"timeout client 2h\ntimeout server 2h\nserver vault " + fixed.Listener.Addr().String() + " ssl verify none\n"},
				check: func(t *testing.T, app rig.AppHandle) { rig.WantText(t, "fixed", app.Port(0).Get().Body) }},
			labelCase{name: fmt.Sprint("a server line that ends in a typed line break: ", tasks), edit: scale,
				labels: []string{"0_BACKEND_SERVER_OPTIONS", server + `\n`}, check: func(_ *testing.T, app rig.AppHandle) { app.WantServed(app.HTTP("/")) }})
	}
	return append(cases,
		labelCase{name: "two directives on one line", labels: []string{"0_BACKEND_SERVER_OPTIONS", server + "  timeout queue 9s"},
			check: func(t *testing.T, app rig.AppHandle) {
				wantExcluded(t, app, "HAPROXY_0_BACKEND_SERVER_OPTIONS", "timeout")
			}},
		labelCase{name: "a Host header in the health check", labels: []string{"0_BACKEND_HTTP_HEALTHCHECK_OPTIONS",
			`option  httpchk GET {healthCheckPath} HTTP/1.1\r\nHost:\ pulse.test` + "\nhttp-check expect rstatus ^2"},
			edit: func(app *marathonsim.App) {
				app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: "/pulse", IntervalSeconds: 1, Port: checked.Listener.Addr().(*net.TCPAddr).Port}}
			},
			check: func(t *testing.T, app rig.AppHandle) {
				testbed.Eventually(t, func() error {
					if host := checkedHost.Load(); host != "pulse.test" {
						return fmt.Errorf("the check's Host is %v", host)
					}
					return app.HTTP("/").Reaches(app.ID)
				})
			}})
}

func wildVHosts(t *testing.T, b *rig.Balancer) []labelCase {
	ownPort := testbed.Port(t)
	return []labelCase{
		{name: "an empty vhost", labels: []string{"0_VHOST", ""},
			check: func(_ *testing.T, app rig.AppHandle) {
				app.WantServed(app.Port(0))
				app.Balancer.AppID(app.ID, "/").WantStatus(503)
			}},
		{name: "a vhost with a scheme", labels: []string{"0_VHOST", "https://node-3.test", "0_PORT", strconv.Itoa(ownPort)},
			check: func(_ *testing.T, app rig.AppHandle) {
				app.WantServed(app.Balancer.Port(ownPort, "/"))
				app.Balancer.AwaitWarning(app.ID, "HAPROXY_0_VHOST")
			}},
		{name: "proxypass with two vhosts", labels: []string{"0_VHOST", "red.test,blue.test", "0_PATH", "/v2", "0_HTTP_BACKEND_PROXYPASS_PATH", "/v2"},
			check: func(t *testing.T, app rig.AppHandle) {
				got := app.Balancer.HTTP("blue.test", "/v2/x").WantApp(app.ID)
				rig.WantText(t, "blue.test|/x", got.Host, got.URI)
			}},
		{name: "revproxy with a back-reference",
			labels: []string{"0_PATH", "/wiki", "0_HTTP_BACKEND_PROXYPASS_PATH", "/wiki", "0_HTTP_BACKEND_REVPROXY_PATH", `/wiki\3`},
			check: func(t *testing.T, app rig.AppHandle) {
				rig.WantText(t, "/wiki/enter", app.HTTP("/wiki/?redirect=/enter").Get().Header["Location"]...)
			}},
		{name: "the shared HTTP port as service port", labels: []string{"0_PORT", strconv.Itoa(b.HTTPPort)},
			check: func(_ *testing.T, app rig.AppHandle) {
				for range 30 {
					app.Balancer.HTTP("nobody.test", "/").WantStatus(503)
				}
				app.WantServed(app.HTTP("/"))
				app.Balancer.AwaitWarning(app.ID, "HAPROXY_0_PORT", strconv.Itoa(b.HTTPPort), "in use")
			}},
		{name: "tcp mode with a vhost", labels: []string{"0_MODE", "tcp"},
			check: func(_ *testing.T, app rig.AppHandle) {
				app.WantServed(app.Port(0))
				app.HTTP("/").WantStatus(503)
				app.Balancer.AwaitWarning(app.ID, "HAPROXY_0_VHOST", "tcp")
			}},
		{name: "a password in place of its hash", labels: []string{"0_AUTH", "crew:ada:opensesame"},
			check: func(_ *testing.T, app rig.AppHandle) {
				app.HTTP("/").WantStatus(401)
				app.HTTP("/").As("ada", "opensesame").WantStatus(401)
				app.HTTPS("/").As("ada", "opensesame").WantStatus(401)
				app.Balancer.AwaitWarning(app.ID, "HAPROXY_0_AUTH", "hash")
				app.Balancer.WantNotLogged("opensesame")
			}},
	}
}

func wildKeys() []labelCase {
	const mark = "http-request set-header X-Mark yes\n"
	return []labelCase{
		{name: "keys that do nothing",
			labels: []string{"VHOST", "atlas.test", "0_HTTP_FRONTEND_HEAD", mark, "{0}_BACKEND_HTTP_OPTIONS", mark},
			check: func(t *testing.T, app rig.AppHandle) {
				rig.WantText(t, "", app.HTTP("/").WantApp(app.ID).Header["X-Mark"]...)
				app.Balancer.HTTP("atlas.test", "/").WantStatus(503)
				for _, key := range []string{"HAPROXY_VHOST", "HAPROXY_0_HTTP_FRONTEND_HEAD", "HAPROXY_{0}_BACKEND_HTTP_OPTIONS"} {
					app.Balancer.AwaitWarning(app.ID, key, "does nothing")
				}
			}},
		{name: "some ports enabled, and a redirect with no vhost", edit: withPortCount(3), labels: []string{
			"0_ENABLED", "yes", "0_REDIRECT_TO_HTTPS", "yes", "0_PATH", "/lab", "2_ENABLED", "yes", "2_REDIRECT_TO_HTTPS", "yes"},
			check: func(t *testing.T, app rig.AppHandle) {
				rig.WantText(t, "https://"+rig.VHost(app.ID)+"/lab", app.HTTP("/lab").Get().Header["Location"]...)
				app.WantServed(app.HTTPS("/lab"), app.Port(1), app.Port(2))
			}},
	}
}
