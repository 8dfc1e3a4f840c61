package labels

import (
	"fmt"
	"slices"
	"testing"

	"github.com/marathonlb/marathon-lb/marathon"
)

func TestOldTaskIsDialledOnThePortThatItsVersionGaveTheService(t *testing.T) {
	type ports = []marathon.Port
	for name, c := range map[string]struct {
		old, current       ports
		oldVHost, newVHost string // the label that has the vhost
		want               []int  // for each current service by port, the old task's port or 0
	}{
		"nothing has moved":           {old: ports{{Service: 1}, {Service: 2}}, current: ports{{Service: 1}, {Service: 2}}, want: []int{31000, 31001}},
		"a port was put in front":     {old: ports{{Service: 1}}, current: ports{{Service: 2}, {Service: 1}}, want: []int{31000, 0}},
		"two were swapped":            {old: ports{{Service: 1}, {Service: 2}}, current: ports{{Service: 2}, {Service: 1}}, want: []int{31000, 31001}},
		"the first was removed":       {old: ports{{Service: 1}, {Service: 2}}, current: ports{{Service: 2}}, want: []int{31001}},
		"the service port changed":    {old: ports{{Service: 1}}, current: ports{{Service: 5}}, want: []int{31000}},
		"only container ports remain": {old: ports{{Service: 1, Container: 80}}, current: ports{{Service: 5, Container: 90}, {Service: 6, Container: 80}}, want: []int{0, 31000}},
		"the vhost has moved": {
			old: ports{{Service: 1}, {Service: 2}}, current: ports{{Service: 1}, {Service: 2}, {Service: 3}},
			oldVHost: "0_VHOST", newVHost: "2_VHOST", want: []int{31000, 31001, 31000},
		},
	} {
		t.Run(name, func(t *testing.T) {
			app, old := shop(c.newVHost, "shop.test"), shop(c.oldVHost, "shop.test").Definition
			app.Definition.Ports, old.Ports = c.current, c.old
			app.Tasks[0].Definition, app.Tasks[0].Ports = old, []int{31000, 31001}[:len(c.old)]
			services, _ := Services(app, external)
			got := make([]int, len(services))
			for i, s := range services {
				for _, server := range s.Servers {
					got[i] = int(server.Addr.Port())
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestCheckAsksWhatMarathonAsks(t *testing.T) {
	type check = marathon.HealthCheck
	for name, c := range map[string]struct {
		check  check
		labels []string
		own    bool // tasks have their own address
		want   string
	}{
		"a path gets its slash":            {check: check{Protocol: "HTTP", Path: "up"}, want: "http /up 0"},
		"Mesos means the container's port": {check: check{Protocol: "MESOS_HTTP", Port: 8088, PortIndex: -1}, want: "tcp  31001"},
		"Marathon means the agent's":       {check: check{Protocol: "HTTP", Port: 8088, PortIndex: -1}, want: "http  0"},
		"a task's own address has no bridge": {
			check: check{Protocol: "MESOS_HTTP", Port: 8088, PortIndex: -1}, own: true, want: "tcp  0"},
		"a port that is not mapped cannot be checked": {check: check{Protocol: "MESOS_HTTP", Port: 9, PortIndex: -1}, want: "tcp none 0"},
		"a borrowed check sets the mode": {
			check: check{Protocol: "MESOS_HTTP", PortIndex: 1}, labels: []string{"0_" + checkIndexLabel, "1"}, want: "http  31001"},
		"but not against the label": {
			check: check{Protocol: "HTTP", PortIndex: 1}, labels: []string{"0_" + checkIndexLabel, "1", "0_MODE", "tcp"}, want: "tcp  31001"},
	} {
		t.Run(name, func(t *testing.T) {
			app := shop(c.labels...)
			def := app.Definition
			def.HealthChecks, def.IPPerTask, def.Ports[0].Container, def.Ports[1].Container = []check{c.check}, c.own, 8080, 8088
			services, _ := Services(app, external)
			s, path := services[0], "none"
			if s.Check != nil {
				path = s.Check.Path
			}
			if got := fmt.Sprintf("%s %s %d", s.Mode, path, s.Servers[0].CheckPort); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
