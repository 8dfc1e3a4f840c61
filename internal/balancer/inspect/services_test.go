package inspect

import (
	"net/netip"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

func TestOldTaskThatIsOutShowsThePortOfItsOwnVersion(t *testing.T) {
	renderer, err := haproxy.NewRenderer(haproxy.Options{Version: conf.Oldest, Dir: "/etc/haproxy"})
	if err != nil {
		t.Fatal(err)
	}
	old := &marathon.App{ID: "/shop", Ports: []marathon.Port{{Service: 10000}}}
	app := &labels.App{
		Definition: &marathon.App{ID: "/shop", Ports: []marathon.Port{{Service: 10001}, {Service: 10000}}},
		Tasks: []labels.Task{{
			Task: marathon.Task{ID: "old", Ports: []int{31000}}, Addr: netip.MustParseAddr("127.0.0.1"), Definition: old, Out: "it is unhealthy",
		}},
	}
	options := pipeline.Options{Renderer: renderer, Labels: labels.Options{Groups: []string{everyGroup}}}
	got := map[int]string{}
	for service := range Services(pipeline.New(options).Build(pipeline.Input{Apps: []*labels.App{app}})) {
		got[service.Port] = service.Tasks[0].Address
	}
	if len(got) != 2 || got[10000] != "127.0.0.1:31000" || got[10001] != "" {
		t.Errorf("the task's addresses by service port are %v", got)
	}
}
