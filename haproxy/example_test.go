package haproxy_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// A program brings its own Validator, which would usually run `haproxy -c`, and
// learns which apps to leave out.
func ExampleConfig_Isolate() {
	var validate haproxy.Validator = func(_ context.Context, doc *haproxy.Document) ([]haproxy.Alert, error) {
		for i, line := range strings.Split(string(doc.Bytes()), "\n") {
			if strings.Contains(line, "balance fastest") {
				return []haproxy.Alert{{Line: i + 1, Text: "no such balance algorithm"}}, nil
			}
		}
		return nil, nil
	}

	renderer, err := haproxy.NewRenderer(haproxy.Options{Version: haproxy.Version{Major: 2, Minor: 6}})
	if err != nil {
		panic(err)
	}
	app := func(id string, port int, balance string) *haproxy.App {
		services, _ := labels.Services(labels.App{
			Definition: &marathon.App{ID: id, Ports: []marathon.Port{{Service: port}}, Labels: map[string]string{"HAPROXY_0_BALANCE": balance}},
			Tasks:      []labels.Task{{Task: marathon.Task{Host: "agent", Ports: []int{port + 21000}}, Addr: netip.MustParseAddr("127.0.0.1")}},
		}, labels.Options{Groups: []string{"*"}})
		return renderer.App(services, nil)
	}
	config := renderer.Render([]*haproxy.App{app("/blog", 10000, "fastest"), app("/shop", 10001, "leastconn")}, haproxy.Machine{}, nil)

	alerts, _ := validate(context.Background(), config.Document)
	refusals, err := config.Isolate(context.Background(), validate, alerts)
	if err != nil {
		panic(err)
	}
	for _, refusal := range refusals {
		fmt.Println(refusal.Problem.Severity == labels.SeverityError, refusal.Problem)
	}
	// Output: true /blog: HAPROXY_0_BALANCE: HAProxy refuses it: no such balance algorithm; the line is "balance fastest"
}
