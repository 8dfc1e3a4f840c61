package pipeline

import (
	"slices"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
)

func TestSharerWithoutATaskTakesNoRequestFromAShorterPath(t *testing.T) {
	o := options(t, haproxy.Options{})
	o.AwaitTasks = true
	r := newRun(t, o)
	api, v2 := newApp("/m-api", 10000, 1, "0_VHOST", "shop.test", "0_PATH", "/api"), newApp("/a-v2", 10001, 1, "0_VHOST", "shop.test", "0_PATH", "/api/v2")
	next := newApp("/z-next", 10002, 1, "0_VHOST", "shop.test", "0_PATH", "/api/v2", "0_TRAFFIC_PERCENT", "5")
	if got := routedApps(r.apply(api, withTasks(next, 0))); !slices.Equal(got, []string{"/m-api"}) {
		t.Errorf("alone on its path: the vhost leads to %q", got)
	}
	// Here the base service gets its requests, and its first task then needs no reload.
	if got := routedApps(r.apply(api, v2, withTasks(next, 0))); len(got) != 3 {
		t.Errorf("beside its base service: the vhost leads to %q", got)
	}
}

func TestSharerIsToldOfACertificateThatWouldGoWithItsBaseService(t *testing.T) {
	host, acme, share := []string{"0_VHOST", "shop.test"}, []string{"0_ACME", "true"}, []string{"0_TRAFFIC_PERCENT", "5"}
	r := newRun(t, options(t, haproxy.Options{ACMEThumbprint: "key"}))
	base, next := newApp("/shop", 10000, 1, slices.Concat(host, acme)...), newApp("/z-next", 10001, 1, slices.Concat(host, share)...)
	if result := r.apply(base, next); !hasProblem(result, `/z-next: HAPROXY_0_ACME: without /shop, "shop.test" would lose its certificate`) {
		t.Errorf("got the problems %v", result.Problems())
	}
	for _, result := range []*Result{
		r.apply(base, newApp("/z-next", 10001, 1, slices.Concat(host, share, acme)...)),
		r.apply(base, next, newApp("/z-other", 10002, 1, slices.Concat(host, acme, []string{"0_PATH", "/other"})...)),
	} {
		if len(result.Problems()) > 0 {
			t.Errorf("another service asks for it too, but got %v", result.Problems())
		}
	}
}
