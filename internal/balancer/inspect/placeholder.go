package inspect

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// withPlaceholderTasks gives the app made-up tasks on loopback, unless it has a
// task in service.
func withPlaceholderTasks(app *labels.App, serial int) (_ *labels.App, added bool) {
	if slices.ContainsFunc(app.Tasks, func(t labels.Task) bool { return t.Why() == "" }) {
		return app, false
	}
	// Some templates break only on the second server, and more would show nothing new.
	tasks := make([]labels.Task, min(max(app.Definition.Instances, 1), 2))
	ports := make([]int, len(app.Definition.Ports))
	for i := range ports {
		ports[i] = 31000 + i
	}
	for i := range tasks {
		addr := netip.AddrFrom4([4]byte{127, byte(serial >> 8), byte(serial), byte(i + 1)})
		tasks[i] = labels.Task{Addr: addr, Task: marathon.Task{
			ID: fmt.Sprint("placeholder-", i+1), State: "TASK_RUNNING", Host: addr.String(), Ports: ports, Healthy: marathon.Yes,
		}}
	}
	return &labels.App{Definition: app.Definition, Tasks: tasks}, true
}

var digits = regexp.MustCompile(`[0-9]+`)

// withPlaceholderPorts makes up a service port wherever Marathon would pick
// one for a file. It returns the changed apps and the made-up ports, and avoids
// every number that the config or an app mentions.
func withPlaceholderPorts(subject Subject, options pipeline.Options) ([]*labels.App, map[int]bool) {
	taken, placeholders := mentionedPorts(subject.Apps, options), map[int]bool{}
	next := 65535
	apps := slices.Clone(subject.Apps)
	for i, app := range apps {
		if subject.Files[app.Definition.ID] == "" {
			continue
		}
		def := *app.Definition
		def.Ports = slices.Clone(def.Ports)
		for index, port := range def.Ports {
			for taken[next] {
				next--
			}
			if port.Service == 0 && !def.Pod && next > 0 {
				def.Ports[index].Service, taken[next], placeholders[next] = next, true, true
			}
		}
		apps[i] = &labels.App{Definition: &def, Tasks: app.Tasks}
	}
	return apps, placeholders
}

func mentionedPorts(apps []*labels.App, options pipeline.Options) map[int]bool {
	ports := map[int]bool{}
	for _, addr := range pipeline.New(options).Build(pipeline.Input{}).Config.Document.Binds() {
		ports[int(addr.Port())] = true
	}
	for _, app := range apps {
		for _, port := range app.Definition.Ports {
			ports[port.Service] = true
		}
		for _, value := range app.Definition.Labels {
			for _, number := range digits.FindAllString(value, -1) {
				if port, err := strconv.Atoi(number); err == nil {
					ports[port] = true
				}
			}
		}
	}
	return ports
}
