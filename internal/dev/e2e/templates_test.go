package e2e

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestTemplateComesFromLabelEnvironmentSandboxFileOrDefault(t *testing.T) {
	t.Parallel()
	mark := func(header, source string) string {
		return "  http-response add-header " + header + " " + source + "\n"
	}
	all := []string{"0_USE_HSTS", "true", "0_STICKY", "true", "0_HTTP_BACKEND_PROXYPASS_PATH", "/in", "0_HTTP_BACKEND_REVPROXY_PATH", "/out"}
	app := func(name string, labels ...string) marathonsim.App {
		return rig.WebApp("/"+name, 1, append(labels, all...)...)
	}
	sim := rig.Marathon(t, app("plain"), app("labelled", "0_BACKEND_HTTP_OPTIONS", mark("X-Options", "label")),
		app("blank", "0_BACKEND_HTTP_OPTIONS", ""))
	b := rig.New(t, sim)
	sandbox := filepath.Join(b.Dir, "sandbox")
	b.Env = []string{"MESOS_SANDBOX=" + sandbox, "HAPROXY_BACKEND_HSTS_OPTIONS=",
		`HAPROXY_BACKEND_HTTP_OPTIONS=http-response add-header X-Options env\nhttp-response add-header X-Options env2`}
	for dir, source := range map[string]string{sandbox: "sandbox", b.Dir: "file"} {
		testbed.WriteFile(t, dir, "templates/HAPROXY_BACKEND_HTTP_OPTIONS", mark("X-Options", source))
		testbed.WriteFile(t, dir, "templates/HAPROXY_BACKEND_HSTS_OPTIONS", mark("X-Hsts", source))
	}
	testbed.WriteFile(t, b.Dir, "templates/HAPROXY_HTTP_BACKEND_REVPROXY_GLUE", asNotepadSaves(mark("X-Glue", "file")+mark("X-Glue", "{rootpath}")))
	testbed.WriteFile(t, b.Dir, "templates/HAPROXY_HTTP_BACKEND_PROXYPASS_GLUE", "")
	b.Serve()

	for name, options := range map[string]string{"plain": "env|env2", "labelled": "label", "blank": ""} {
		response := b.App("/" + name).HTTP("/in/x").Get()
		rig.WantText(t, options, response.Header["X-Options"]...)
		rig.WantText(t, "sandbox", response.Header["X-Hsts"]...)
		rig.WantText(t, "file|/out", response.Header["X-Glue"]...)
		rig.WantText(t, "/in/x", response.Echo.URI) // the empty file strips nothing
		cookie, _, _ := strings.Cut(response.Header.Get("Set-Cookie"), "=")
		rig.WantText(t, "mesosphere_server_id", cookie)
	}
}

func TestTemplateTextStaysInItsOwnApp(t *testing.T) {
	const mark = "  http-request set-header X-Mark yes\n"
	wantMarked := func(t *testing.T, got marathonsim.Echo) { rig.WantText(t, "yes", got.Header.Get("X-Mark")) }
	cases := []labelCase{
		{name: "a backend head with no section line adds to the default", labels: []string{"0_BACKEND_HEAD", mark},
			check: func(t *testing.T, app rig.AppHandle) { wantMarked(t, app.HTTP("/").WantApp(app.ID)) }},
		{name: "a frontend head with no section line adds to the default", labels: []string{"0_FRONTEND_HEAD", mark},
			check: func(t *testing.T, app rig.AppHandle) { wantMarked(t, app.Port(0).WantApp(app.ID)) }},
		{name: "lines before the section line join it", labels: []string{"0_BACKEND_HEAD", mark + "backend {backend}\n  mode http\n  balance roundrobin"},
			check: func(t *testing.T, app rig.AppHandle) { wantMarked(t, app.HTTP("/").WantApp(app.ID)) }},
		{name: "an empty frontend head closes the port", labels: []string{"0_FRONTEND_HEAD", ""},
			check: func(_ *testing.T, app rig.AppHandle) {
				app.Port(0).WantNoAnswer()
				app.WantServed(app.HTTP("/"))
			}},
		{name: "an empty backend head drops its servers and options", labels: []string{"0_BACKEND_HEAD", "", "0_BACKEND_HTTP_OPTIONS", mark},
			check: func(_ *testing.T, app rig.AppHandle) {
				app.HTTP("/").WantStatus(503)
				app.Port(0).WantStatus(503)
			}},
		{name: "a section opened among the shared rules takes in none of them",
			labels: []string{"0_HTTP_FRONTEND_ACL", "  use_backend gone if {{ hdr(host) {hostname} }}\nbackend gone\n  mode http\n  http-request deny deny_status 410"},
			check:  func(_ *testing.T, app rig.AppHandle) { app.HTTP("/").WantStatus(410) }},
		{name: "nor does one whose keyword is quoted",
			labels: []string{"0_HTTP_FRONTEND_ACL", "  use_backend left if {{ hdr(host) {hostname} }}\n'backend' left\n  mode http\n  http-request deny deny_status 410"},
			check:  func(_ *testing.T, app rig.AppHandle) { app.HTTP("/").WantStatus(410) }},
		{name: "a defaults section is refused", labels: []string{"0_BACKEND_SERVER_OPTIONS", "defaults\n  mode http\n"},
			check: func(t *testing.T, app rig.AppHandle) {
				wantExcluded(t, app, "HAPROXY_0_BACKEND_SERVER_OPTIONS", "would change other apps")
			}},
		{name: "an open conditional is refused", labels: []string{"0_BACKEND_HTTP_OPTIONS", ".if 0\n"},
			check: func(t *testing.T, app rig.AppHandle) {
				wantExcluded(t, app, "HAPROXY_0_BACKEND_HTTP_OPTIONS", "unpaired .if")
			}},
		{name: "a conditional section line is refused", labels: []string{"0_BACKEND_HEAD", ".if 0\nbackend {backend}\n.endif\n" + mark},
			check: func(t *testing.T, app rig.AppHandle) { wantExcluded(t, app, "HAPROXY_0_BACKEND_HEAD", "inside .if") }},
		{name: "a plain label adds no rule", labels: []string{"0_HTTP_BACKEND_PROXYPASS_PATH", `/a'b"c#d`,
			"0_HTTP_BACKEND_PROXYPASS_GLUE", "  http-request set-header A {proxypath}\n  http-request set-header B '{proxypath}'\n  http-request set-header C \"{proxypath}\""},
			check: func(t *testing.T, app rig.AppHandle) {
				got := app.HTTP("/").WantApp(app.ID).Header
				rig.WantText(t, `/a'b"c#d|/a'b"c#d|/a'b"c#d`, got.Get("A"), got.Get("B"), got.Get("C"))
			}},
		{name: "a path in double quotes reads no variable", labels: []string{"0_PATH", "/$PATH",
			"0_BACKEND_HEAD", `http-request set-header X-Mark "{path}"`},
			check: func(t *testing.T, app rig.AppHandle) {
				rig.WantText(t, "/$PATH", app.HTTP("/$PATH").WantApp(app.ID).Header.Get("X-Mark"))
			}},
		{name: "more paths than fit a line are all routed", labels: []string{"0_PATH", "-i " + numberedPaths(150)},
			check: func(_ *testing.T, app rig.AppHandle) {
				app.WantServed(app.HTTP("/P0/"), app.HTTP("/P61/"), app.HTTP("/P149/"))
				app.HTTP("/P150/").WantStatus(503)
			}},
	}
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		runLabelCases(t, rig.New(t, rig.Marathon(t)), cases, flags...)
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
	gives := func(want string) func(*testing.T, rig.AppHandle) {
		return func(t *testing.T, app rig.AppHandle) {
			rig.WantText(t, want, app.HTTP("/").WantApp(app.ID).Header["X-Mark"]...)
		}
	}
	const add = "http-request add-header X-Mark "
	runLabelCases(t, rig.New(t, rig.Marathon(t)), []labelCase{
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
			check: func(t *testing.T, app rig.AppHandle) { gives(app.ID+","+rig.VHost(app.ID)+",/up,5")(t, app) }},
		{name: "an unknown placeholder is named", labels: []string{"0_BACKEND_HEAD", add + "{hostnme}"},
			check: func(t *testing.T, app rig.AppHandle) {
				wantExcluded(t, app, "HAPROXY_0_BACKEND_HEAD", "unknown placeholder", "{hostnme}")
			}},
		{name: "a placeholder with no value is named", labels: []string{"0_BACKEND_HEAD", add + "{realm}"},
			check: func(t *testing.T, app rig.AppHandle) {
				wantExcluded(t, app, "HAPROXY_0_BACKEND_HEAD", "{realm}", "has no value here")
			}},
	})
}

func TestGlobalHeadsCanBeExtendedOrDropped(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1),
		rig.WebApp("/blog", 1, "0_BACKEND_HEAD", "http-request add-header X-From label"))
	b := rig.New(t, sim)
	b.Env = []string{"HAPROXY_HTTP_FRONTEND_HEAD=http-request add-header X-From frontend", "HAPROXY_BACKEND_HEAD=http-request add-header X-From backend"}
	testbed.WriteFile(t, b.Dir, "templates/HAPROXY_HTTP_FRONTEND_APPID_HEAD", "\r\n")
	b.Serve()
	rig.WantText(t, "frontend|backend", b.HTTP("shop.test", "/").Get().Echo.Header["X-From"]...)
	rig.WantText(t, "frontend|backend|label", b.HTTP("blog.test", "/").Get().Echo.Header["X-From"]...)
	b.AppID("/shop", "/").WantNoAnswer()
}

func TestSIGHUPReadsTheTemplateFilesAgainAndABadOneKeepsTheOld(t *testing.T) {
	t.Parallel()
	const options = "HAPROXY_BACKEND_HTTP_OPTIONS"
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim)
	load := b.App("/shop").HTTP("/").Load(2)
	edit := func(name, text string) {
		testbed.WriteFile(t, b.Dir, "templates/"+name, text)
		b.Signal(syscall.SIGHUP)
	}
	mark := func(id string) string { return b.App(id).HTTP("/").Get().Header.Get("X-Mark") }
	edit(options, "  http-response add-header X-Mark first\n")
	rig.Await(t, "the new template is in use", func() bool { return mark("/shop") == "first" })

	for i, bad := range [][2]string{{"  no-such-directive\n", "no-such-directive"}, {strings.Repeat("# too long\n", 100_000), "read template"}} {
		edit(options, bad[0])
		b.AwaitError("", "", "the old templates stay", options, bad[1])
		id := fmt.Sprint("/new", i)
		b.AddApp(id)
		rig.WantText(t, "first", mark(id))
	}
	edit(options, "  http-response add-header X-Mark second\n")
	rig.Await(t, "the fixed template is in use", func() bool { return mark("/shop") == "second" })
	b.AwaitNoError("")

	edit("HAPROXY_HEAD", "global\n  stats socket "+filepath.Join(b.Dir, "socket")+" level user\n") // so ours needs another path
	b.AwaitError("", "", "the old templates stay", "takes a restart")
	load.Stop()
}
