package e2e

import (
	"bufio"
	"errors"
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
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func legacyOptions(lines ...string) []string {
	return []string{"0_BACKEND_HTTP_OPTIONS", strings.Join(lines, "\n")}
}

func fromOtherAddress(r rig.Request) rig.Request {
	r.From = "127.0.0.9"
	return r
}

func dialTrial(p trialProbe, port int) net.Conn {
	conn, err := net.Dial("tcp", net.JoinHostPort(p.b.Addr, strconv.Itoa(port)))
	rig.Must(p, err)
	p.Cleanup(func() { _ = conn.Close() })
	rig.Must(p, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

func TestRemovedHeaderAndPathRulesWorkInTraffic(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t)
	runLabelTrials(t, rig.New(t, sim), sim, []labelTrial{
		{name: "reqadd and rspadd", labels: legacyOptions(`reqadd X-Trial:\ 100%\ sure if { path /a }`, `rspadd "X-Trial: it's out"`),
			check: func(p trialProbe) {
				response := p.answer(p.http("/a"))
				p.same("100% sure|it's out", response.Echo.Header.Get("X-Trial"), response.Header.Get("X-Trial"))
				p.same("", p.echo(p.http("/b")).Header["X-Trial"]...)
				p.reported("HAPROXY_0_BACKEND_HTTP_OPTIONS", "http-request add-header X-Trial")
			}},
		{name: "del of one header", labels: legacyOptions(`reqdel ^X-One:`, `reqidel ^x-two:.*`, `rspidel ^content-type:`, `rspdel ^Date:`),
			check: func(p trialProbe) {
				response := p.answer(p.http("/").With("X-One", "1").With("X-Two", "2").With("X-One-More", "3"))
				got := response.Echo.Header
				p.same("||3||", got.Get("X-One"), got.Get("X-Two"), got.Get("X-One-More"), response.Header.Get("Content-Type"), response.Header.Get("Date"))
			}},
		{name: "del by prefix", labels: legacyOptions(`reqidel ^X-Inner`),
			check: func(p trialProbe) {
				got := p.echo(p.http("/").With("X-Inner-Id", "1").With("X-Outer", "2")).Header
				p.same("|2", got.Get("X-Inner-Id"), got.Get("X-Outer"))
			}},
		{name: "rep on a header", labels: legacyOptions(`reqrep ^X-A:\ old(.*) X-A:\ new\1`, `reqirep ^(x-b:\ old.*) \1;\ more`,
			`rspirep ^location:\ HTTP://(.*) Location:\ https://\1`, `rsprep ^Content-Type:\ application/(.*) Content-Type:\ text/\1`),
			check: func(p trialProbe) {
				response := p.answer(p.http("/?redirect=http://a.test/x").With("X-A", "old,1").With("X-B", "OLD"))
				p.same("new,1|OLD; more|https://a.test/x|text/json", response.Echo.Header.Get("X-A"), response.Echo.Header.Get("X-B"),
					response.Header.Get("Location"), response.Header.Get("Content-Type"))
				p.same("OLD", p.echo(p.http("/").With("X-A", "OLD")).Header.Get("X-A"))
			}},
		{name: "rep on the request line", labels: legacyOptions(`reqrep ^([^\ :]*)\ /v1/(.*) \1\ /\2`, `reqirep ^([^\ ]*\ /)old/(.*)\ (HTTP.*) \1new/\2\ \3`),
			check: func(p trialProbe) {
				p.same("/x?q=1|/V1/x|/new/y?z", p.echo(p.http("/v1/x?q=1")).URI, p.echo(p.http("/V1/x")).URI, p.echo(p.http("/OLD/y?z")).URI)
			}},
		{name: "deny", labels: legacyOptions(`reqideny ^user-agent:.*crawler`, `reqdeny ^[^\ :]*\ /private`, `rspideny ^location:\ /inner`),
			check: func(p trialProbe) {
				p.status(p.http("/").With("User-Agent", "Some (a, b) CRAWLER"), 403)
				p.status(p.http("/private/x"), 403)
				p.status(p.http("/?redirect=/inner"), 502)
				p.served(p.http("/PRIVATE"))
			}},
		{name: "tarpit", labels: legacyOptions(`timeout tarpit 1ms`, `reqitarpit ^X-Slow:`),
			check: func(p trialProbe) { p.status(p.http("/").With("X-Slow", "1"), 500); p.served(p.http("/")) }},
		{name: "edits follow today's rules, and adds come last", labels: legacyOptions(
			`reqadd X-Trial:\ added`, `reqrep ^X-Trial:\ (.*) X-Trial:\ edited-\1`, `http-request add-header X-Trial today`,
			`rspadd X-Trial:\ added`, `rspdel ^X-Trial:`, `http-response add-header X-Trial today`),
			check: func(p trialProbe) {
				response := p.answer(p.http("/"))
				p.same("edited-today|added", response.Echo.Header["X-Trial"]...)
				p.same("added", response.Header["X-Trial"]...)
			}},
		{name: "rules work beside a network ACL", labels: append(legacyOptions(`reqadd X-Trial:\ in`, `reqrep ^([^\ ]*)\ /a/(.*) \1\ /\2`,
			`reqideny ^X-Bad:`), "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.1"),
			check: func(p trialProbe) {
				got := p.echo(p.http("/a/b"))
				p.same("in|/b", got.Header.Get("X-Trial"), got.URI)
				p.status(p.http("/").With("X-Bad", "1"), 403)
				p.status(fromOtherAddress(p.http("/a/b")), 403)
			}},
		{name: "block and a later ACL come before an allow", labels: legacyOptions(`http-request allow if { src 127.0.0.1 }`,
			`acl closed path /closed`, `block if closed`, `acl root path /`, `reqadd X-Trial:\ root if root`),
			check: func(p trialProbe) {
				p.status(p.http("/closed"), 403)
				p.same("root", p.echo(p.http("/")).Header["X-Trial"]...)
			}},
		{name: "a frontend routes by the rewritten path", labels: []string{"0_FRONTEND_BACKEND_GLUE",
			"use_backend {backend} if { path /new }\n" + `reqrep ^([^\ ]*)\ /(.*) \1\ /new\2`},
			check: func(p trialProbe) { p.same("/new", p.echo(p.port(0)).URI) }},
		{name: "the original's own three templates", labels: []string{
			"0_USE_HSTS", "true", "0_BACKEND_HSTS_OPTIONS", `rspadd  Strict-Transport-Security:\ max-age=60`,
			"0_HTTP_BACKEND_PROXYPASS_PATH", "/app", "0_HTTP_BACKEND_PROXYPASS_GLUE", `reqirep "^([^ :]*)\ {proxypath}/?(.*)" "\1\ /\2"`,
			"0_HTTP_BACKEND_REVPROXY_PATH", "/app", "0_HTTP_BACKEND_REVPROXY_GLUE",
			"acl moved res.hdr(Location) -m found\n" + `rspirep "^Location: (https?://{hostname}(:[0-9]+)?)?(/.*)" "Location: {rootpath}\3" if moved`},
			check: func(p trialProbe) {
				response := p.answer(p.http("/App/x?redirect=/login"))
				p.same("/x?redirect=/login|/app/login|max-age=60", response.Echo.URI, response.Header.Get("Location"), response.Header.Get("Strict-Transport-Security"))
			}},
		{name: "a password in a removed rule reaches no log", labels: legacyOptions(`reqadd Authorization:\ Basic\ c2VjcmV0`),
			check: func(p trialProbe) {
				p.same("Basic c2VjcmV0", p.echo(p.http("/")).Header.Get("Authorization"))
				if p.reported("Authorization"); p.b.Logged("c2VjcmV0") > 0 {
					p.Error("the password is in the log")
				}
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
	sim := rig.Marathon(t)
	runLabelTrials(t, rig.New(t, sim), sim, []labelTrial{
		{name: "srvtimeout", labels: legacyOptions("timeout server 1h", "contimeout 30s", "srvtimeout 50"),
			check: func(p trialProbe) {
				p.status(p.http("/?sleep=10m"), 504)
				p.reported("timeout connect 30s")
			}},
		{name: "clitimeout", labels: []string{"0_FRONTEND_HEAD", "timeout client 1h\ntimeout http-request 0\nclitimeout 50"},
			check: func(p trialProbe) {
				conn := dialTrial(p, rig.ServicePort(p, p.sim, p.id, 0))
				_, err := io.ReadAll(conn) // ends when HAProxy hangs up on the silent client
				rig.Must(p, err)
			}},
		{name: "redispatch", labels: legacyOptions("no option redispatch", "redispatch"),
			check: func(p trialProbe) {
				tasks := p.sim.Tasks(p.id)
				rig.Must(p, p.sim.Unplug(tasks[0].ID))
				for range 2 {
					p.same(tasks[1].ID, p.echo(p.http("/")).TaskID)
				}
			}},
		{name: "forceclose", labels: []string{"0_FRONTEND_HEAD", "option forceclose"},
			check: func(p trialProbe) {
				conn := dialTrial(p, rig.ServicePort(p, p.sim, p.id, 0))
				fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", p.host)
				response, err := http.ReadResponse(bufio.NewReader(conn), nil)
				rig.Must(p, err)
				defer response.Body.Close()
				if !response.Close {
					p.Error("the connection is kept alive")
				}
			}},
		{name: "monitor-net", labels: []string{"0_FRONTEND_HEAD", "http-request deny if { src 127.0.0.9 }\nmonitor-net 127.0.0.9/32"},
			check: func(p trialProbe) {
				response := p.answer(fromOtherAddress(p.port(0)))
				p.same("200|", fmt.Sprint(response.Status), response.Body)
				p.served(p.port(0))
			}},
		{name: "settings that have no effect today", labels: legacyOptions("option http-tunnel", "option http-use-htx", "grace 1000", "bind-process 1"),
			check: func(p trialProbe) { p.served(p.http("/")); p.reported("bind-process 1", "delete it") }},
		{name: "httpchk with headers, after an expect", labels: []string{"0_BACKEND_HEAD", "http-check expect status 200",
			"0_BACKEND_HTTP_HEALTHCHECK_OPTIONS", `option httpchk HEAD {healthCheckPath} HTTP/1.1\r\nHost:\ probe.test\r\nX-Probe:\ 5%\ more`},
			edit: func(app *marathonsim.App) {
				app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: "/up", IntervalSeconds: 1, Port: checker.Listener.Addr().(*net.TCPAddr).Port}}
			},
			check: func(p trialProbe) {
				testbed.Eventually(p, func() error {
					if probed.Load() == nil {
						return errors.New("no check has come")
					}
					return nil
				})
				p.same("HEAD /up HTTP/1.1 probe.test 5% more", fmt.Sprint(probed.Load()))
			}},
		{name: "a warning from HAProxy excludes nothing", labels: legacyOptions("timeout client 1h"),
			check: func(p trialProbe) { p.served(p.http("/")) }},
	})
}

func TestUntranslatableRulesExcludeTheirAppAndNameTheReplacement(t *testing.T) {
	t.Parallel()
	var trials []labelTrial
	for _, c := range []struct{ name, text, replacement string }{
		{"reqpass", `reqpass ^X-Skip:`, "conditions on the http-request rules"},
		{"a regex across header names", `reqidel ^X-.*-Id:`, "http-request del-header"},
		{"a renamed header", `reqrep ^X-Old:(.*) X-New:\1`, "http-request replace-header"},
		{"the status line", `rsprep ^HTTP/1.1\ 301(.*) HTTP/1.1\ 302\1`, "http-response replace-header"},
		{"a rewrite that would change an allow", "http-request allow if { path_beg /open }\nhttp-request deny\n" +
			`reqrep ^([^\ ]*)\ /(.*) \1\ /open/\2`, "place it yourself"},
	} {
		trials = append(trials, labelTrial{name: c.name, labels: legacyOptions(c.text),
			check: func(p trialProbe) { p.excluded("HAPROXY_0_BACKEND_HTTP_OPTIONS", c.replacement) }})
	}
	sim := rig.Marathon(t)
	runLabelTrials(t, rig.New(t, sim), sim, trials)
}
