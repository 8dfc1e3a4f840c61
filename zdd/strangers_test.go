package zdd

import (
	"maps"
	"testing"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

func TestUnrelatedAppsInOneGroupAreReported(t *testing.T) {
	for name, c := range map[string]struct {
		id       string
		labels   map[string]string
		reported bool
	}{
		"the other colour":      {id: "/shop-green"},
		"the same vhost":        {id: "/shop-v2", labels: map[string]string{"HAPROXY_0_VHOST": "new.test, Shop.test"}},
		"the same service port": {id: "/shop-v2", labels: map[string]string{"HAPROXY_0_PORT": "10000"}},
		"nothing in common":     {id: "/blog-green", labels: map[string]string{"HAPROXY_0_VHOST": "blog.test"}, reported: true},
	} {
		t.Run(name, func(t *testing.T) {
			blue, other := colour("blue", "2026-01-01", 1), colour("green", "2026-01-02", 1)
			blue.Definition.Ports, blue.Definition.Labels["HAPROXY_0_VHOST"] = []marathon.Port{{Service: 10000}}, "shop.test"
			other.Definition.ID, other.Definition.Ports = c.id, []marathon.Port{{Service: 10001}}
			maps.Copy(other.Definition.Labels, c.labels)
			_, problems := Merge([]labels.App{other, blue})
			if reported := len(problems) == 1 && problems[0].App == c.id; reported != c.reported || len(problems) > 1 {
				t.Errorf("got %v", problems)
			}
		})
	}
}
