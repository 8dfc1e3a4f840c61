package pipeline

import (
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/labels"
)

func TestHolderKeepsItsRouteUntilItIsSuspendedOrDeleted(t *testing.T) {
	shop, demo := newApp("/shop", 10000, 1, "0_VHOST", "shop.test"), newApp("/demo", 10001, 1, "0_VHOST", "shop.test")
	for name, c := range map[string]struct {
		away []*labels.App
		// awaits is set for a balancer that follows events.
		awaits           bool
		meanwhile, after string
	}{
		"it has no task":                 {[]*labels.App{withTasks(shop, 0)}, true, "/shop", "/shop"},
		"it has none, in a single sync":  {[]*labels.App{withTasks(shop, 0)}, false, "/demo", "/shop"},
		"it is excluded":                 {[]*labels.App{newApp("/shop", 10000, 1, "0_VHOST", "shop.test", "0_AUTH", "broken")}, true, "/demo", "/shop"},
		"it is suspended":                {[]*labels.App{newApp("/shop", 10000, 0, "0_VHOST", "shop.test")}, true, "/demo", "/demo"},
		"it is deleted":                  {nil, true, "/demo", "/demo"},
		"it asks for another vhost":      {[]*labels.App{newApp("/shop", 10000, 1, "0_VHOST", "other.test")}, true, "/demo", "/demo"},
		"it gives way by a lower weight": {[]*labels.App{newApp("/shop", 10000, 1, "0_VHOST", "shop.test", "0_BACKEND_WEIGHT", "-1")}, true, "/demo", "/demo"},
	} {
		t.Run(name, func(t *testing.T) {
			o := options(t, haproxy.Options{Maps: true})
			o.AwaitTasks = c.awaits
			r := newRun(t, o)
			winner := func(apps ...*labels.App) string {
				_, rest, _ := strings.Cut("\n"+r.apply(apps...).Config.Document.Maps[0].Text, "\nshop.test ")
				name, _, _ := strings.Cut(rest, "_")
				return "/" + name
			}
			got := []string{winner(shop), winner(shop, demo), winner(append(c.away, demo)...), winner(shop, demo)}
			if want := "/shop /shop " + c.meanwhile + " " + c.after; strings.Join(got, " ") != want {
				t.Errorf("the route went to %v, want %s", got, want)
			}
		})
	}
}

// Otherwise each start without a memory would take a second reload.
func TestLearningTheHoldersChangesNoLine(t *testing.T) {
	for _, second := range [][]string{nil, {"0_AUTH", "r:u:$6$s$h"}, {"0_REDIRECT_TO_HTTPS", "true"}, {"0_PORT", "10000"}} {
		for _, maps := range []bool{false, true} {
			r := newRun(t, options(t, haproxy.Options{Maps: maps}))
			apps := []*labels.App{newApp("/a", 10000, 1, "0_VHOST", "shop.test"), newApp("/b", 10001, 1, append([]string{"0_VHOST", "shop.test"}, second...)...)}
			if before, after := text(r.apply(apps...)), text(r.apply(apps...)); before != after {
				t.Errorf("with %q, first\n%s\nand then\n%s", second, before, after)
			}
		}
	}
}

func TestPortStaysWithItsHolderInAFolderWithoutAMemory(t *testing.T) {
	byLabel, assigned := newApp("/team/old", 10001, 1, "0_PORT", "10000"), newApp("/new", 10000, 1)
	o := options(t, haproxy.Options{})
	r := newRun(t, o)
	if got := text(r.apply(byLabel, assigned)); !strings.Contains(got, "frontend new_10000") {
		t.Errorf("without a holder, the assigned port does not win:\n%s", got)
	}
	r.feedback = &Feedback{Memory: MemoryIn(newRun(t, o).apply(byLabel).Config.Document)}
	if got := text(r.apply(byLabel, assigned)); !strings.Contains(got, "frontend team_old_10000") {
		t.Errorf("the port has changed hands:\n%s", got)
	}
}
