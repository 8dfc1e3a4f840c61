package pipeline

import (
	"slices"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

func TestIPPerTaskAppsGetServicePorts(t *testing.T) {
	// The ports are 10050 + sha1("<id>-<container port>-<try>")[:4] mod 51. The first tries of /a and /t114 agree.
	a, rival, twoPorts, own := newApp("/a", 0, 1), newApp("/t114", 0, 1), newApp("/a", 0, 0), newApp("/own", 0, 1)
	twoPorts.Definition.Ports = []marathon.Port{{Container: 80}, {Container: 443}}
	own.Definition.Ports[0].Service = 12345
	for name, c := range map[string]struct {
		apps    []*labels.App
		adjust  func(*Options)
		want    []int
		problem bool
	}{
		"one for each container port": {apps: []*labels.App{withTasks(twoPorts, 1)}, want: []int{10065, 10052}},
		"the next tries again":        {apps: []*labels.App{a, rival}, want: []int{10065, 10071}},
		"hidden apps use ports up":    {apps: []*labels.App{newApp("/a", 0, 1, "GROUP", "internal"), rival}, want: []int{10071}},
		"apps without tasks do not":   {apps: []*labels.App{withTasks(a, 0), rival}, want: []int{10065}},
		"a service port stays":        {apps: []*labels.App{own}, want: []int{12345}},
		"a spent range is a problem":  {apps: []*labels.App{a, rival}, adjust: func(o *Options) { o.MaxPort = o.MinPort }, want: []int{10050}, problem: true},
	} {
		t.Run(name, func(t *testing.T) {
			o := options(t, haproxy.Options{})
			if c.adjust != nil {
				c.adjust(&o)
			}
			result := newRun(t, o).apply(c.apps...)
			var got []int
			for _, app := range result.Apps {
				for _, service := range app.Services {
					got = append(got, service.Port)
				}
			}
			slices.Sort(got)
			if slices.Sort(c.want); !slices.Equal(got, c.want) || hasProblem(result, "no service port is left") != c.problem {
				t.Errorf("ports %v with problems %v, want %v", got, result.Problems(), c.want)
			}
		})
	}
}
