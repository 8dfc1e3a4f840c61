package pipeline

import (
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/labels"
)

func TestEarlierConfigTellsWhichAppsAreUnlisted(t *testing.T) {
	a, b, taker := newApp("/team/a", 10001, 1), newApp("/b", 10002, 1, "HAPROXY_DEPLOYMENT_GROUP", "shop"), newApp("/taker", 10003, 1)
	a.Tasks[0].Ports, b.Tasks[0].Ports, taker.Tasks[0].Ports = []int{31001}, []int{31002}, []int{31001}
	earlier := ReadInherited(newRun(t, options(t, haproxy.Options{})).apply(a, b).Config.Document, "")
	for name, c := range map[string]struct {
		listed []*labels.App
		want   int
	}{
		"all":                 {[]*labels.App{a, b}, 0},
		"none":                {nil, 2},
		"one without tasks":   {[]*labels.App{{Definition: a.Definition}, b}, 1},
		"an address is taken": {[]*labels.App{taker}, 0},
	} {
		if unlisted, served := earlier.Unlisted(c.listed); unlisted != c.want || served != 2 {
			t.Errorf("%s: %d of %d are unlisted, want %d of 2", name, unlisted, served, c.want)
		}
	}
	if !earlier.Serves(b, b.Tasks[0]) || earlier.Serves(taker, taker.Tasks[0]) {
		t.Error("a server belongs to the app of its backend, and to no other")
	}
}
