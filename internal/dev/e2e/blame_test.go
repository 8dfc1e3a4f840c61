package e2e

import (
	"fmt"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// headWithDefaultBackend returns the variable for a global template that names an app's backend.
func headWithDefaultBackend(b *rig.Balancer, id string) string {
	return fmt.Sprintf(`HAPROXY_HTTP_FRONTEND_HEAD=frontend marathon_http_in\n  bind %s:%d\n  mode http\n  default_backend %s`,
		b.Addr, b.HTTPPort, b.App(id).Backend())
}

func TestAppThatAGlobalTemplateNamesIsNotBlamed(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		b.Load(rig.App("/a-bad", 1, "0_VHOST", "bad.test", "0_FRONTEND_BACKEND_GLUE", "  use_backend nowhere")) // its alert has no line
		b.Load(rig.WebApp("/good", 1))
		b.Load(rig.App("/z-fallback", 1, "0_MODE", "http"))
		b.Env = []string{headWithDefaultBackend(b, "/z-fallback")}
		b.Serve(flags...)
		b.WantRoute("good.test", "/", "/good")
		b.HTTP("bad.test", "/").WantApp("/z-fallback")
		b.AwaitError("/a-bad", "HAPROXY_0_FRONTEND_BACKEND_GLUE", "nowhere")

		rig.Must(t, b.Sim.Scale("/z-fallback", 0))
		b.AddApp("/later")
	})
}

func TestGlobalTemplateThatNamesAnAppWithABadLabelIsNotBlamed(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t))
	b.Load(rig.WebApp("/good", 1))
	b.Load(rig.WebApp("/fallback", 1, "0_BACKEND_WEIGHT", "heavy"))
	b.Env = []string{headWithDefaultBackend(b, "/fallback")}
	b.Serve()
	b.WantRoute("good.test", "/", "/good")
	b.WantNoRoute("fallback.test", "/")
	b.AwaitError("/fallback", "HAPROXY_0_BACKEND_WEIGHT")
}

func TestBlameFallsOnAGlobalTemplateAndTheConfigStays(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t))
	b.Load(rig.WebApp("/good", 1))
	b.Env = []string{"HAPROXY_BACKEND_HSTS_OPTIONS=  frobnicate on"}
	b.Serve()
	wantUnchanged := b.Watch()
	b.Deploy(rig.WebApp("/hsts", 1, "0_USE_HSTS", "true"))
	b.AwaitError("", "", "HAPROXY_BACKEND_HSTS_OPTIONS", "frobnicate")
	b.WantRoute("good.test", "/", "/good")
	wantUnchanged()
	b.WantMetric(rig.ExcludedApps, 0)
	b.WantNotLogged("/hsts: ")
}

func TestBlameFallsOnTheAppWhoseTextClashes(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		b.Env = []string{
			`HAPROXY_BACKEND_HEAD=backend {backend}\n  mode {mode}\n  acl private path_beg /private`,
			"HAPROXY_BACKEND_HTTP_OPTIONS=  http-request deny if private",
		}
		b.Load(rig.WebApp("/good", 1))
		b.Load(rig.App("/a-namesake", 1, "0_BACKEND_HEAD", fmt.Sprintf("backend good_%d\nbackend {backend}", b.App("/good").ServicePort(0))))
		b.Load(rig.App("/b-no-acl", 1, "0_VHOST", "no-acl.test", "0_BACKEND_HEAD", "backend {backend}\n  mode http"))
		b.Load(rig.App("/c-first", 1, "0_BACKEND_HEAD", "backend extra\nbackend {backend}"))
		b.Load(rig.App("/d-second", 1, "0_BACKEND_HEAD", "backend extra\nbackend {backend}"))
		b.Serve(flags...)
		b.WantRoute("good.test", "/", "/good")
		b.HTTP("good.test", "/private").WantStatus(403)
		b.App("/c-first").Port(0).WantApp("/c-first")
		for id, alert := range map[string]string{"/a-namesake": "same name", "/b-no-acl": "no such ACL", "/d-second": "same name"} {
			b.App(id).Port(0).WantNoAnswer()
			b.AwaitError(id, "HAPROXY_0_BACKEND_HEAD", alert)
		}
	})
}

func TestUpdatesGoOnOnceTheAppThatAGlobalTemplateNamesIsGone(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t))
	b.Load(rig.App("/fallback", 1, "0_MODE", "http"))
	b.Env = []string{headWithDefaultBackend(b, "/fallback")}
	b.Serve()
	rig.Must(t, b.Sim.Delete("/fallback"))
	b.AwaitWarning("", "HAPROXY_HTTP_FRONTEND_HEAD", "fallback_")
	b.AddApp("/later")
}

func TestBlameFallsOnTheAppWhoseValueBreaksAGlobalTemplate(t *testing.T) {
	t.Parallel()
	b := rig.New(t, rig.Marathon(t))
	b.Env = []string{"HAPROXY_HTTP_FRONTEND_ACL_WITH_PATH=  use_backend {backend} if {{ {hostMatch} }} {{ path_reg {path} }}"}
	b.Load(rig.WebApp("/no-regex", 1, "0_PATH", "/a["))
	b.Load(rig.WebApp("/good", 1))
	b.Serve()
	b.WantRoute("good.test", "/", "/good")
	b.AwaitError("/no-regex", "HAPROXY_0_PATH", "regex '/a['")
}

func TestInvalidAppsCostOnlyThemselves(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		bad := []struct{ id, label, value, words string }{
			{"/b-algorithm", "0_BALANCE", "fastest", "balance only supports"},
			{"/d-directive", "0_HTTP_FRONTEND_ACL", "  frobnicate on\n", "unknown keyword 'frobnicate'"},
			{"/f-backend", "0_FRONTEND_BACKEND_GLUE", "  use_backend nowhere\n", "nowhere"},
			{"/h-port", "0_PORT", "80a", "80a"},
		}
		sim := rig.Marathon(t)
		good := []string{"/a", "/c", "/e", "/g"}
		for _, id := range good {
			rig.Must(t, sim.Load(rig.WebApp(id, 1)))
		}
		for _, app := range bad {
			rig.Must(t, sim.Load(rig.WebApp(app.id, 1, app.label, app.value)))
		}
		b := rig.Serve(t, sim, flags...)
		for _, id := range good {
			b.App(id).HTTP("/").WantApp(id)
		}

		// Later syncs go on, and neither a task of a bad app nor a reload repeats its problem.
		rig.Must(t, sim.Scale("/b-algorithm", 2))
		b.AddApp("/new")
		for _, app := range bad {
			b.App(app.id).HTTP("/").WantStatus(503)
			b.AwaitError(app.id, "HAPROXY_"+app.label, app.words)
			b.AwaitLogLines(1, app.id, "HAPROXY_"+app.label, app.words)
		}

		b.Deploy(rig.WebApp("/b-algorithm", 1, "0_BALANCE", "leastconn"))
		b.HTTP("b-algorithm.test", "/").AwaitApp("/b-algorithm")
	})
}
