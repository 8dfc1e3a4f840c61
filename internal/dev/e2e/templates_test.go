package e2e

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestTemplateComesFromLabelEnvironmentSandboxFileOrDefault(t *testing.T) {
	t.Parallel()
	mark := func(header, source string) string {
		return "  http-response add-header " + header + " " + source + "\n"
	}
	all := []string{"0_USE_HSTS", "true", "0_STICKY", "true", "0_HTTP_BACKEND_PROXYPASS_PATH", "/in", "0_HTTP_BACKEND_REVPROXY_PATH", "/out"}
	app := func(name string, labels ...string) marathonsim.App {
		return rig.App("/"+name, 1, append(append(labels, "0_VHOST", name+".test"), all...)...)
	}
	sim := rig.Marathon(t, app("plain"), app("labelled", "0_BACKEND_HTTP_OPTIONS", mark("X-Options", "label")),
		app("blank", "0_BACKEND_HTTP_OPTIONS", ""))
	b := rig.New(t, sim)
	sandbox := filepath.Join(b.Dir, "sandbox")
	b.Env = []string{"MESOS_SANDBOX=" + sandbox, "HAPROXY_BACKEND_HSTS_OPTIONS=",
		`HAPROXY_BACKEND_HTTP_OPTIONS=http-response add-header X-Options env\nhttp-response add-header X-Options env2`}
	for dir, source := range map[string]string{sandbox: "sandbox", b.Dir: "file"} {
		saveUnder(t, dir, "templates/HAPROXY_BACKEND_HTTP_OPTIONS", mark("X-Options", source))
		saveUnder(t, dir, "templates/HAPROXY_BACKEND_HSTS_OPTIONS", mark("X-Hsts", source))
	}
	saveUnder(t, b.Dir, "templates/HAPROXY_HTTP_BACKEND_REVPROXY_GLUE", asNotepadSaves(mark("X-Glue", "file")+mark("X-Glue", "{rootpath}")))
	saveUnder(t, b.Dir, "templates/HAPROXY_HTTP_BACKEND_PROXYPASS_GLUE", "")
	b.Serve()

	for name, options := range map[string]string{"plain": "env|env2", "labelled": "label", "blank": ""} {
		p := trialProbe{T: t, b: b, sim: sim, id: "/" + name, host: name + ".test"}
		response := p.answer(p.http("/in/x"))
		p.same(options, response.Header["X-Options"]...)
		p.same("sandbox", response.Header["X-Hsts"]...)
		p.same("file|/out", response.Header["X-Glue"]...)
		p.same("/in/x", response.Echo.URI) // the empty file strips nothing
		cookie, _, _ := strings.Cut(response.Header.Get("Set-Cookie"), "=")
		p.same("mesosphere_server_id", cookie)
	}
}

func TestTemplateTextStaysInItsOwnApp(t *testing.T) {
	const mark = "  http-request set-header X-Trial yes\n"
	marked := func(p trialProbe, r rig.Request) { p.same("yes", p.echo(r).Header.Get("X-Trial")) }
	trials := []labelTrial{
		{name: "a backend head with no section line adds to the default", labels: []string{"0_BACKEND_HEAD", mark},
			check: func(p trialProbe) { marked(p, p.http("/")) }},
		{name: "a frontend head with no section line adds to the default", labels: []string{"0_FRONTEND_HEAD", mark},
			check: func(p trialProbe) { marked(p, p.port(0)) }},
		{name: "lines before the section line join it", labels: []string{"0_BACKEND_HEAD", mark + "backend {backend}\n  mode http\n  balance roundrobin"},
			check: func(p trialProbe) { marked(p, p.http("/")) }},
		{name: "an empty frontend head closes the port", labels: []string{"0_FRONTEND_HEAD", ""},
			check: func(p trialProbe) { p.unanswered(p.port(0)); p.served(p.http("/")) }},
		{name: "an empty backend head drops its servers and options", labels: []string{"0_BACKEND_HEAD", "", "0_BACKEND_HTTP_OPTIONS", mark},
			check: func(p trialProbe) { p.status(p.http("/"), 503); p.status(p.port(0), 503) }},
		{name: "a section opened among the shared rules takes in none of them",
			labels: []string{"0_HTTP_FRONTEND_ACL", "  use_backend gone if {{ hdr(host) {hostname} }}\nbackend gone\n  mode http\n  http-request deny deny_status 410"},
			check:  func(p trialProbe) { p.status(p.http("/"), 410) }},
		{name: "nor does one whose keyword is quoted",
			labels: []string{"0_HTTP_FRONTEND_ACL", "  use_backend left if {{ hdr(host) {hostname} }}\n'backend' left\n  mode http\n  http-request deny deny_status 410"},
			check:  func(p trialProbe) { p.status(p.http("/"), 410) }},
		{name: "a defaults section is refused", labels: []string{"0_BACKEND_SERVER_OPTIONS", "defaults\n  mode http\n"},
			check: func(p trialProbe) { p.excluded("HAPROXY_0_BACKEND_SERVER_OPTIONS", "would change other apps") }},
		{name: "an open conditional is refused", labels: []string{"0_BACKEND_HTTP_OPTIONS", ".if 0\n"},
			check: func(p trialProbe) { p.excluded("unpaired .if") }},
		{name: "a conditional section line is refused", labels: []string{"0_BACKEND_HEAD", ".if 0\nbackend {backend}\n.endif\n" + mark},
			check: func(p trialProbe) { p.excluded("inside .if") }},
		{name: "a plain label adds no rule", labels: []string{"0_HTTP_BACKEND_PROXYPASS_PATH", `/a'b"c#d`,
			"0_HTTP_BACKEND_PROXYPASS_GLUE", "  http-request set-header A {proxypath}\n  http-request set-header B '{proxypath}'\n  http-request set-header C \"{proxypath}\""},
			check: func(p trialProbe) {
				got := p.echo(p.http("/")).Header
				p.same(`/a'b"c#d|/a'b"c#d|/a'b"c#d`, got.Get("A"), got.Get("B"), got.Get("C"))
			}},
		{name: "a path in double quotes reads no variable", labels: []string{"0_PATH", "/$PATH",
			"0_BACKEND_HEAD", `http-request set-header X-Trial "{path}"`},
			check: func(p trialProbe) { p.same("/$PATH", p.echo(p.http("/$PATH")).Header.Get("X-Trial")) }},
		{name: "more paths than fit a line are all routed", labels: []string{"0_PATH", "-i " + numberedPaths(150)},
			check: func(p trialProbe) {
				p.served(p.http("/P0/"), p.http("/P61/"), p.http("/P149/"))
				p.status(p.http("/P150/"), 503)
			}},
	}
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		sim := rig.Marathon(t)
		runLabelTrials(t, rig.New(t, sim), sim, trials, flags...)
	})
}

func numberedPaths(count int) string {
	paths := make([]string, count)
	for i := range paths {
		paths[i] = "/p" + strconv.Itoa(i) + "/"
	}
	return strings.Join(paths, " ")
}

func TestTemplateLabelsWorkAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	gives := func(want string) func(trialProbe) {
		return func(p trialProbe) { p.same(want, p.echo(p.http("/")).Header["X-Trial"]...) }
	}
	const add = "http-request add-header X-Trial "
	sim := rig.Marathon(t)
	runLabelTrials(t, rig.New(t, sim), sim, []labelTrial{
		{name: "BOM, CRLF and no final newline", labels: []string{"0_BACKEND_HTTP_OPTIONS", asNotepadSaves(add + "a\n" + add + "b")}, check: gives("a|b")},
		{name: "a typed line break", labels: []string{"0_BACKEND_HTTP_OPTIONS", add + `a\n` + add + `b\n`}, check: gives("a|b")},
		{name: "a backslash and n in quotes stay", labels: []string{"0_BACKEND_HTTP_OPTIONS", add + `'a\nb'`}, check: gives(`a\nb`)},
		{name: "HAProxy's own braces", labels: []string{"0_BACKEND_HEAD", add + "{mode} if { path / } {{ method GET }}"}, check: gives("http")},
		{name: "verbatim templates keep every brace", labels: []string{"0_BACKEND_HTTP_OPTIONS", add + "{mode}{{"}, check: gives("{mode}{{")},
		{name: "a placeholder of another template",
			labels: []string{"0_BACKEND_HEAD", add + "{appId},{hostname},{healthCheck[path]},{healthCheckFalls}"},
			edit: func(app *marathonsim.App) {
				app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: "/up", MaxConsecutiveFailures: 4}}
			},
			check: func(p trialProbe) { gives(p.id + "," + p.host + ",/up,5")(p) }},
		{name: "an unknown placeholder is named", labels: []string{"0_BACKEND_HEAD", add + "{hostnme}"},
			check: func(p trialProbe) { p.excluded("HAPROXY_0_BACKEND_HEAD", "unknown placeholder", "{hostnme}") }},
		{name: "a placeholder with no value is named", labels: []string{"0_BACKEND_HEAD", add + "{realm}"},
			check: func(p trialProbe) { p.excluded("{realm}", "has no value here") }},
	})
}

func TestGlobalHeadsCanBeExtendedOrDropped(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.App("/shop", 1, "0_VHOST", "shop.test"),
		rig.App("/blog", 1, "0_VHOST", "blog.test", "0_BACKEND_HEAD", "http-request add-header X-From label"))
	b := rig.New(t, sim)
	b.Env = []string{"HAPROXY_HTTP_FRONTEND_HEAD=http-request add-header X-From frontend", "HAPROXY_BACKEND_HEAD=http-request add-header X-From backend"}
	saveUnder(t, b.Dir, "templates/HAPROXY_HTTP_FRONTEND_APPID_HEAD", "\r\n")
	b.Serve()
	p := trialProbe{T: t, b: b}
	p.same("frontend|backend", b.HTTP("shop.test", "/").Get().Echo.Header["X-From"]...)
	p.same("frontend|backend|label", b.HTTP("blog.test", "/").Get().Echo.Header["X-From"]...)
	p.unanswered(b.AppID("/shop", "/"))
}
