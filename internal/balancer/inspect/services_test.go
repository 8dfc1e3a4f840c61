package inspect

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

func build(t *testing.T, in pipeline.Input) *pipeline.Result {
	t.Helper()
	renderer, err := haproxy.NewRenderer(haproxy.Options{Version: conf.Oldest, Dir: "/etc/haproxy"})
	if err != nil {
		t.Fatal(err)
	}
	return pipeline.New(pipeline.Options{Renderer: renderer, Labels: labels.Options{Groups: []string{everyGroup}}}).Build(in)
}

func TestServiceListsNoVHostThatStaysWithAnother(t *testing.T) {
	withVHosts := func(id string, port int, vhosts string) *labels.App {
		return &labels.App{
			Definition: &marathon.App{ID: id, Ports: []marathon.Port{{Service: port}}, Labels: map[string]string{"HAPROXY_0_VHOST": vhosts}},
			Tasks:      []labels.Task{{Task: marathon.Task{ID: id, Ports: []int{port + 21000}}, Addr: netip.MustParseAddr("127.0.0.1")}},
		}
	}
	memory := pipeline.Memory{Holders: &haproxy.Holders{Routes: map[string]string{"shop.test": "/shop"}}}
	services := slices.Collect(Services(build(t, pipeline.Input{
		Apps:  []*labels.App{withVHosts("/blog", 10000, "blog.test,shop.test"), withVHosts("/shop", 10001, "shop.test")},
		Certs: []string{"cert.pem"}, Feedback: &pipeline.Feedback{Memory: memory},
	})))
	if got := services[0].VHosts; !slices.Equal(got, []string{"blog.test"}) {
		t.Errorf("/blog has the vhosts %q", got)
	}
}

func TestOldTaskThatIsOutShowsThePortOfItsOwnVersion(t *testing.T) {
	old := &marathon.App{ID: "/shop", Ports: []marathon.Port{{Service: 10000}}}
	app := &labels.App{
		Definition: &marathon.App{ID: "/shop", Ports: []marathon.Port{{Service: 10001}, {Service: 10000}}},
		Tasks: []labels.Task{{
			Task: marathon.Task{ID: "old", Ports: []int{31000}}, Addr: netip.MustParseAddr("127.0.0.1"), Definition: old, Out: "it is unhealthy",
		}},
	}
	got := map[int]string{}
	for service := range Services(build(t, pipeline.Input{Apps: []*labels.App{app}})) {
		got[service.Port] = service.Tasks[0].Address
	}
	if len(got) != 2 || got[10000] != "127.0.0.1:31000" || got[10001] != "" {
		t.Errorf("the task's addresses by service port are %v", got)
	}
}
