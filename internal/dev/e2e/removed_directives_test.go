package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func legacyOptions(lines ...string) []string {
	return []string{"0_BACKEND_HTTP_OPTIONS", strings.Join(lines, "\n")}
}

func dialServicePort(t *testing.T, app rig.AppHandle) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", net.JoinHostPort(app.Balancer.Addr, strconv.Itoa(app.ServicePort(0))))
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	rig.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

func TestRemovedHeaderAndPathRulesWorkInTraffic(t *testing.T) {
	t.Parallel()
	runLabelCases(t, rig.New(t, rig.Marathon(t)), []labelCase{
		{name: "reqadd and rspadd", labels: legacyOptions(`reqadd X-Mark:\ 100%\ sure if { path /a }`, `rspadd "X-Mark: it's out"`),
			check: func(t *testing.T, app rig.AppHandle) {
				response := app.HTTP("/a").Get()
				rig.WantText(t, "100% sure|it's out", response.Echo.Header.Get("X-Mark"), response.Header.Get("X-Mark"))
				rig.WantText(t, "", app.HTTP("/b").WantApp(app.ID).Header["X-Mark"]...)
				app.Balancer.AwaitWarning(app.ID, "HAPROXY_0_BACKEND_HTTP_OPTIONS", "http-request add-header X-Mark")
			}},
		{name: "del of one header", labels: legacyOptions(`reqdel ^X-One:`, `reqidel ^x-two:.*`, `rspidel ^content-type:`, `rspdel ^Date:`),
			check: func(t *testing.T, app rig.AppHandle) {
				response := app.HTTP("/").With("X-One", "1").With("X-Two", "2").With("X-One-More", "3").Get()
				got := response.Echo.Header
				rig.WantText(t, "||3||", got.Get("X-One"), got.Get("X-Two"), got.Get("X-One-More"), response.Header.Get("Content-Type"), response.Header.Get("Date"))
			}},
		{name: "del by prefix", labels: legacyOptions(`reqidel ^X-Inner`),
			check: func(t *testing.T, app rig.AppHandle) {
				got := app.HTTP("/").With("X-Inner-Id", "1").With("X-Outer", "2").WantApp(app.ID).Header
				rig.WantText(t, "|2", got.Get("X-Inner-Id"), got.Get("X-Outer"))
			}},
		{name: "rep on a header", labels: legacyOptions(`reqrep ^X-A:\ old(.*) X-A:\ new\1`, `reqirep ^(x-b:\ old.*) \1;\ more`,
			`rspirep ^location:\ HTTP://(.*) Location:\ https://\1`, `rsprep ^Content-Type:\ application/(.*) Content-Type:\ text/\1`),
			check: func(t *testing.T, app rig.AppHandle) {
				response := app.HTTP("/?redirect=http://a.test/x").With("X-A", "old,1").With("X-B", "OLD").Get()
				rig.WantText(t, "new,1|OLD; more|https://a.test/x|text/json", response.Echo.Header.Get("X-A"), response.Echo.Header.Get("X-B"),
					response.Header.Get("Location"), response.Header.Get("Content-Type"))
				rig.WantText(t, "OLD", app.HTTP("/").With("X-A", "OLD").WantApp(app.ID).Header.Get("X-A"))
			}},
		{name: "rep on the request line", labels: legacyOptions(`reqrep ^([^\ :]*)\ /v1/(.*) \1\ /\2`, `reqirep ^([^\ ]*\ /)old/(.*)\ (HTTP.*) \1new/\2\ \3`),
			check: func(t *testing.T, app rig.AppHandle) {
				rig.WantText(t, "/x?q=1|/V1/x|/new/y?z", app.HTTP("/v1/x?q=1").WantApp(app.ID).URI, app.HTTP("/V1/x").WantApp(app.ID).URI, app.HTTP("/OLD/y?z").WantApp(app.ID).URI)
			}},
		{name: "deny", labels: legacyOptions(`reqideny ^user-agent:.*crawler`, `reqdeny ^[^\ :]*\ /private`, `rspideny ^location:\ /inner`),
			check: func(_ *testing.T, app rig.AppHandle) {
				app.HTTP("/").With("User-Agent", "Some (a, b) CRAWLER").WantStatus(403)
				app.HTTP("/private/x").WantStatus(403)
				app.HTTP("/?redirect=/inner").WantStatus(502)
				app.WantServed(app.HTTP("/PRIVATE"))
			}},
		{name: "tarpit", labels: legacyOptions(`timeout tarpit 1ms`, `reqitarpit ^X-Slow:`),
			check: func(_ *testing.T, app rig.AppHandle) {
				app.HTTP("/").With("X-Slow", "1").WantStatus(500)
				app.WantServed(app.HTTP("/"))
			}},
		{name: "edits follow today's rules, and adds come last", labels: legacyOptions(
			`reqadd X-Mark:\ added`, `reqrep ^X-Mark:\ (.*) X-Mark:\ edited-\1`, `http-request add-header X-Mark today`,
			`rspadd X-Mark:\ added`, `rspdel ^X-Mark:`, `http-response add-header X-Mark today`),
			check: func(t *testing.T, app rig.AppHandle) {
				response := app.HTTP("/").Get()
				rig.WantText(t, "edited-today|added", response.Echo.Header["X-Mark"]...)
				rig.WantText(t, "added", response.Header["X-Mark"]...)
			}},
		{name: "rules work beside a network ACL", labels: append(legacyOptions(`reqadd X-Mark:\ in`, `reqrep ^([^\ ]*)\ /a/(.*) \1\ /\2`,
			`reqideny ^X-Bad:`), "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.1"),
			check: func(t *testing.T, app rig.AppHandle) {
				got := app.HTTP("/a/b").WantApp(app.ID)
				rig.WantText(t, "in|/b", got.Header.Get("X-Mark"), got.URI)
				app.HTTP("/").With("X-Bad", "1").WantStatus(403)
				app.HTTP("/a/b").SentFrom("127.0.0.9").WantStatus(403)
			}},
		{name: "block and a later ACL come before an allow", labels: legacyOptions(`http-request allow if { src 127.0.0.1 }`,
			`acl closed path /closed`, `block if closed`, `acl root path /`, `reqadd X-Mark:\ root if root`),
			check: func(t *testing.T, app rig.AppHandle) {
				app.HTTP("/closed").WantStatus(403)
				rig.WantText(t, "root", app.HTTP("/").WantApp(app.ID).Header["X-Mark"]...)
			}},
		{name: "a frontend routes by the rewritten path", labels: []string{"0_FRONTEND_BACKEND_GLUE",
			"use_backend {backend} if { path /new }\n" + `reqrep ^([^\ ]*)\ /(.*) \1\ /new\2`},
			check: func(t *testing.T, app rig.AppHandle) { rig.WantText(t, "/new", app.Port(0).WantApp(app.ID).URI) }},
		{name: "the original's own three templates", labels: []string{
			"0_USE_HSTS", "true", "0_BACKEND_HSTS_OPTIONS", `rspadd  Strict-Transport-Security:\ max-age=60`,
			"0_HTTP_BACKEND_PROXYPASS_PATH", "/app", "0_HTTP_BACKEND_PROXYPASS_GLUE", `reqirep "^([^ :]*)\ {proxypath}/?(.*)" "\1\ /\2"`,
			"0_HTTP_BACKEND_REVPROXY_PATH", "/app", "0_HTTP_BACKEND_REVPROXY_GLUE",
			"acl moved res.hdr(Location) -m found\n" + `rspirep "^Location: (https?://{hostname}(:[0-9]+)?)?(/.*)" "Location: {rootpath}\3" if moved`},
			check: func(t *testing.T, app rig.AppHandle) {
				response := app.HTTP("/App/x?redirect=/login").Get()
				rig.WantText(t, "/x?redirect=/login|/app/login|max-age=60", response.Echo.URI, response.Header.Get("Location"), response.Header.Get("Strict-Transport-Security"))
			}},
		{name: "a password in a removed rule reaches no log", labels: legacyOptions(`reqadd Authorization:\ Basic\ c2VjcmV0`),
			check: func(t *testing.T, app rig.AppHandle) {
				rig.WantText(t, "Basic c2VjcmV0", app.HTTP("/").WantApp(app.ID).Header.Get("Authorization"))
				app.Balancer.AwaitWarning(app.ID, "HAPROXY_0_BACKEND_HTTP_OPTIONS", "Authorization")
				app.Balancer.WantNotLogged("c2VjcmV0")
			}},
	})
}

func TestRemovedSettingsWorkInTraffic(t *testing.T) {
	t.Parallel()
	var probed atomic.Value
	checker := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		probed.Store(fmt.Sprint(r.Method, " ", r.URL, " ", r.Proto, " ", r.Host, " ", r.Header.Get("X-Probe")))
	}))
	t.Cleanup(checker.Close)
	runLabelCases(t, rig.New(t, rig.Marathon(t)), []labelCase{
		{name: "srvtimeout", labels: legacyOptions("timeout server 1h", "contimeout 30s", "srvtimeout 50"),
			check: func(_ *testing.T, app rig.AppHandle) {
				app.HTTP("/?sleep=10m").WantStatus(504)
				app.Balancer.AwaitWarning(app.ID, "HAPROXY_0_BACKEND_HTTP_OPTIONS", "timeout connect 30s")
			}},
		{name: "clitimeout", labels: []string{"0_FRONTEND_HEAD", "timeout client 1h\ntimeout http-request 0\nclitimeout 50"},
			check: func(t *testing.T, app rig.AppHandle) {
				conn := dialServicePort(t, app)
				_, err := io.ReadAll(conn) // ends when HAProxy hangs up on the silent client
				rig.Must(t, err)
			}},
		{name: "redispatch", labels: legacyOptions("no option redispatch", "redispatch"),
			check: func(t *testing.T, app rig.AppHandle) {
				tasks := app.Tasks()
				rig.Must(t, app.Balancer.Sim.Unplug(tasks[0].ID))
				for range 2 {
					rig.WantText(t, tasks[1].ID, app.HTTP("/").WantApp(app.ID).TaskID)
				}
			}},
		{name: "forceclose", labels: []string{"0_FRONTEND_HEAD", "option forceclose"},
			check: func(t *testing.T, app rig.AppHandle) {
				conn := dialServicePort(t, app)
				fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", rig.VHost(app.ID))
				response, err := http.ReadResponse(bufio.NewReader(conn), nil)
				rig.Must(t, err)
				defer response.Body.Close()
				if !response.Close {
					t.Error("the connection is kept alive")
				}
			}},
		{name: "monitor-net", labels: []string{"0_FRONTEND_HEAD", "http-request deny if { src 127.0.0.9 }\nmonitor-net 127.0.0.9/32"},
			check: func(t *testing.T, app rig.AppHandle) {
				response := app.Port(0).SentFrom("127.0.0.9").Get()
				rig.WantText(t, "200|", fmt.Sprint(response.Status), response.Body)
				app.WantServed(app.Port(0))
			}},
		{name: "settings that have no effect today", labels: legacyOptions("option http-tunnel", "option http-use-htx", "grace 1000", "bind-process 1"),
			check: func(_ *testing.T, app rig.AppHandle) {
				app.WantServed(app.HTTP("/"))
				app.Balancer.AwaitWarning(app.ID, "HAPROXY_0_BACKEND_HTTP_OPTIONS", "bind-process 1", "delete it")
			}},
		{name: "httpchk with headers, after an expect", labels: []string{"0_BACKEND_HEAD", "http-check expect status 200",
			"0_BACKEND_HTTP_HEALTHCHECK_OPTIONS", `option httpchk HEAD {healthCheckPath} HTTP/1.1\r\nHost:\ probe.test\r\nX-Probe:\ 5%\ more`},
			edit: func(app *marathonsim.App) {
				app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: "/up", IntervalSeconds: 1, Port: checker.Listener.Addr().(*net.TCPAddr).Port}}
			},
			check: func(t *testing.T, _ rig.AppHandle) {
				rig.Await(t, "a check has come", func() bool { return probed.Load() != nil })
				rig.WantText(t, "HEAD /up HTTP/1.1 probe.test 5% more", fmt.Sprint(probed.Load()))
			}},
		{name: "a warning from HAProxy excludes nothing", labels: legacyOptions("timeout client 1h"),
			check: func(_ *testing.T, app rig.AppHandle) { app.WantServed(app.HTTP("/")) }},
	})
}

func TestUntranslatableRulesExcludeTheirAppAndNameTheReplacement(t *testing.T) {
	t.Parallel()
	var cases []labelCase
	for _, c := range []struct{ name, text, replacement string }{
		{"reqpass", `reqpass ^X-Skip:`, "conditions on the http-request rules"},
		{"a regex across header names", `reqidel ^X-.*-Id:`, "http-request del-header"},
		{"a renamed header", `reqrep ^X-Old:(.*) X-New:\1`, "http-request replace-header"},
		{"the status line", `rsprep ^HTTP/1.1\ 301(.*) HTTP/1.1\ 302\1`, "http-response replace-header"},
		{"a rewrite that would change an allow", "http-request allow if { path_beg /open }\nhttp-request deny\n" +
			`reqrep ^([^\ ]*)\ /(.*) \1\ /open/\2`, "place it yourself"},
	} {
		cases = append(cases, labelCase{name: c.name, labels: legacyOptions(c.text),
			check: func(t *testing.T, app rig.AppHandle) {
				wantExcluded(t, app, "HAPROXY_0_BACKEND_HTTP_OPTIONS", c.replacement)
			}})
	}
	runLabelCases(t, rig.New(t, rig.Marathon(t)), cases)
}
