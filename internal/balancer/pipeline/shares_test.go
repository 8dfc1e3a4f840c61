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
