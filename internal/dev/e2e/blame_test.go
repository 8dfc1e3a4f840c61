package e2e

import (
	"fmt"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestBlameSparesAnAppThatAGlobalTemplateNames(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		s := newSite(t)
		s.add("/a-bad", "0_VHOST", "bad~", "0_FRONTEND_BACKEND_GLUE", "  use_backend nowhere") // its alert has no line
		s.add("/good", "0_VHOST", "good~")
		s.add("/z-fallback", "0_MODE", "http")
		s.Env = []string{fmt.Sprintf(`HAPROXY_HTTP_FRONTEND_HEAD=frontend marathon_http_in\n  bind %s:%d\n  mode http\n  default_backend z-fallback_%d`,
			s.Addr, s.HTTPPort, rig.ServicePort(t, s.sim, "/z-fallback", 0))}
		s.Serve(flags...)
		s.routes("good~", "/", "/good")
		s.must(s.HTTP(s.host("bad~"), "/").Reaches("/z-fallback"))
		s.AwaitLog("/a-bad: HAPROXY_0_FRONTEND_BACKEND_GLUE", "nowhere")

		s.must(s.sim.Scale("/z-fallback", 0))
		s.must(s.sim.Deploy(s.app("/later", 1, "0_VHOST", "later~")))
		s.HTTP(s.host("later~"), "/").AwaitApp("/later")
	})
}

func TestBlameSparesAGlobalTemplateThatNamesAnAppWithABadLabel(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.add("/good", "0_VHOST", "good~")
	s.add("/fallback", "0_VHOST", "fallback~", "0_BACKEND_WEIGHT", "heavy")
	s.Env = []string{fmt.Sprintf(`HAPROXY_HTTP_FRONTEND_HEAD=frontend marathon_http_in\n  bind %s:%d\n  mode http\n  default_backend fallback_%d`,
		s.Addr, s.HTTPPort, rig.ServicePort(t, s.sim, "/fallback", 0))}
	s.Serve()
	s.routes("good~", "/", "/good")
	s.unrouted("fallback~", "/")
	s.AwaitLog("/fallback: HAPROXY_0_BACKEND_WEIGHT")
}

func TestBlameFallsOnAGlobalTemplateAndTheConfigStays(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.add("/good", "0_VHOST", "good~")
	s.Env = []string{"HAPROXY_BACKEND_HSTS_OPTIONS=  frobnicate on"}
	s.Serve()
	before := s.Config()
	s.must(s.sim.Deploy(s.app("/hsts", 1, "0_VHOST", "hsts~", "0_USE_HSTS", "true")))
	s.AwaitLog("the global template HAPROXY_BACKEND_HSTS_OPTIONS is at fault", "frobnicate")
	s.routes("good~", "/", "/good")
	if s.Config() != before || s.Logged("/hsts", "excluded") > 0 {
		t.Error("the config changed, or the app was blamed")
	}
}

func TestBlameFallsOnTheAppWhoseTextClashes(t *testing.T) {
	withAndWithoutMaps(t, func(t *testing.T, flags ...string) {
		s := newSite(t)
		s.Env = []string{
			`HAPROXY_BACKEND_HEAD=backend {backend}\n  mode {mode}\n  acl private path_beg /private`,
			"HAPROXY_BACKEND_HTTP_OPTIONS=  http-request deny if private",
		}
		s.add("/good", "0_VHOST", "good~")
		s.add("/a-namesake", "0_BACKEND_HEAD", fmt.Sprintf("backend good_%d\nbackend {backend}", rig.ServicePort(t, s.sim, "/good", 0)))
		s.add("/b-no-acl", "0_VHOST", "no-acl~", "0_BACKEND_HEAD", "backend {backend}\n  mode http")
		s.add("/c-first", "0_BACKEND_HEAD", "backend extra\nbackend {backend}")
		s.add("/d-second", "0_BACKEND_HEAD", "backend extra\nbackend {backend}")
		s.Serve(flags...)
		s.routes("good~", "/", "/good")
		s.must(s.HTTP(s.host("good~"), "/private").HasStatus(403))
		s.must(s.own("/c-first").Reaches("/c-first"))
		for _, id := range []string{"/a-namesake", "/b-no-acl", "/d-second"} {
			s.refuses(s.own(id))
			s.AwaitLog(id+": HAPROXY_0_BACKEND_HEAD", "HAProxy refuses it")
		}
	})
}

func TestUpdatesGoOnOnceTheAppThatAGlobalTemplateNamesIsGone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.add("/fallback", "0_MODE", "http")
	s.Env = []string{fmt.Sprintf(`HAPROXY_HTTP_FRONTEND_HEAD=frontend marathon_http_in\n  bind %s:%d\n  mode http\n  default_backend fallback_%d`,
		s.Addr, s.HTTPPort, rig.ServicePort(t, s.sim, "/fallback", 0))}
	s.Serve()
	s.must(s.sim.Delete("/fallback"))
	s.AwaitLog("HAPROXY_HTTP_FRONTEND_HEAD", "no app has the backend fallback_")
	s.must(s.sim.Deploy(s.app("/later", 1, "0_VHOST", "later~")))
	s.HTTP(s.host("later~"), "/").AwaitApp("/later")
}

func TestBlameFallsOnTheAppWhoseValueBreaksAGlobalTemplate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Env = []string{"HAPROXY_HTTP_FRONTEND_ACL_WITH_PATH=  use_backend {backend} if {{ {hostMatch} }} {{ path_reg {path} }}"}
	s.add("/no-regex", "0_VHOST", "no-regex~", "0_PATH", "/a[")
	s.add("/good", "0_VHOST", "good~")
	s.Serve()
	s.routes("good~", "/", "/good")
	s.AwaitLog("/no-regex: HAPROXY_0_PATH", "HAProxy refuses it")
}
