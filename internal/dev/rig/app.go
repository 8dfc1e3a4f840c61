package rig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/labels"
)

// App returns an app in our group. The labels are pairs of a name without HAPROXY_ and a value.
func App(id string, instances int, labels ...string) marathonsim.App {
	app := marathonsim.App{ID: id, Instances: instances, Labels: map[string]string{"HAPROXY_GROUP": Group}}
	for pair := range slices.Chunk(labels, 2) {
		app.Labels["HAPROXY_"+pair[0]] = pair[1]
	}
	return app
}

// WebApp is like App, with the vhost that VHost gives, unless the labels name another.
func WebApp(id string, instances int, labels ...string) marathonsim.App {
	return App(id, instances, append([]string{"0_VHOST", VHost(id)}, labels...)...)
}

// VHost returns the vhost of a WebApp: shop.test for /shop.
func VHost(id string) string { return id[1:] + ".test" }

// Expand replaces each ~ with a domain that no other balancer uses. Tests of
// --group-https-by-vhost need one, because that mode names machine-wide sockets
// after vhosts. Load and Deploy expand labels, and HTTP and HTTPS expand the host.
func (b *Balancer) Expand(text string) string {
	return strings.ReplaceAll(text, "~", fmt.Sprintf(".p%d.test", b.HTTPPort))
}

// Load puts apps into Marathon without an event, as if they had always been there.
func (b *Balancer) Load(apps ...marathonsim.App) {
	b.t.Helper()
	Must(b.t, b.Sim.Load(b.expandLabels(apps)...))
}

// Deploy creates or replaces apps in Marathon, and does not wait for the balancer.
func (b *Balancer) Deploy(apps ...marathonsim.App) {
	b.t.Helper()
	Must(b.t, b.Sim.Deploy(b.expandLabels(apps)...))
}

func (b *Balancer) expandLabels(apps []marathonsim.App) (expanded []marathonsim.Definition) {
	for _, app := range apps {
		original := app.Labels
		app.Labels = map[string]string{}
		for name, value := range original {
			app.Labels[name] = b.Expand(value)
		}
		expanded = append(expanded, app)
	}
	return expanded
}

// AddApp deploys a WebApp with one task, which takes a reload, and waits until it is served.
func (b *Balancer) AddApp(id string) {
	b.t.Helper()
	b.Deploy(WebApp(id, 1))
	b.App(id).HTTP("/").AwaitApp(id)
}

// An AppHandle is one app as one balancer serves it.
type AppHandle struct {
	ID       string
	Balancer *Balancer
}

// App returns the handle of an app, which need not exist yet.
func (b *Balancer) App(id string) AppHandle { return AppHandle{id, b} }

// HTTP returns a request for the vhost of a WebApp.
func (a AppHandle) HTTP(path string) Request { return a.Balancer.HTTP(VHost(a.ID), path) }

// HTTPS returns a request for the vhost of a WebApp over TLS.
func (a AppHandle) HTTPS(path string) Request { return a.Balancer.HTTPS(VHost(a.ID), path) }

// Port returns a request to the service port of one of the app's ports.
func (a AppHandle) Port(index int) Request { return a.Balancer.Port(a.ServicePort(index), "/") }

// ServicePort returns the service port of one of the app's ports.
func (a AppHandle) ServicePort(index int) int {
	a.Balancer.t.Helper()
	return ServicePort(a.Balancer.t, a.Balancer.Sim, a.ID, index)
}

// Backend returns the name of the backend of the app's first port.
func (a AppHandle) Backend() string { return labels.BackendName(a.ID, a.ServicePort(0)) }

// Tasks returns the tasks that Marathon runs for the app now.
func (a AppHandle) Tasks() []marathonsim.Task { return a.Balancer.Sim.Tasks(a.ID) }

// Scale scales a WebApp, and waits until traffic has followed.
func (a AppHandle) Scale(instances int) {
	a.Balancer.t.Helper()
	Must(a.Balancer.t, a.Balancer.Sim.Scale(a.ID, instances))
	a.AwaitServed()
}

// AddTask scales a WebApp up by one task, and waits until traffic has followed.
func (a AppHandle) AddTask() {
	a.Balancer.t.Helper()
	a.Scale(len(a.Tasks()) + 1)
}

// AwaitServed waits until the vhost of a WebApp reaches all its tasks and no other.
func (a AppHandle) AwaitServed() {
	a.Balancer.t.Helper()
	a.HTTP("/").AwaitTasks(a.Tasks()...)
}

// WantServed checks that each request reaches all the app's tasks and no other.
func (a AppHandle) WantServed(requests ...Request) {
	a.Balancer.t.Helper()
	for _, r := range requests {
		r.WantTasks(a.Tasks()...)
	}
}

// EndGrace lets the app's killed tasks die now. It goes with UntilEndGrace.
func (a AppHandle) EndGrace() {
	a.Balancer.t.Helper()
	info, _ := a.Balancer.Sim.Info(a.ID)
	for _, task := range info.Tasks {
		if task.State == marathonsim.Killing {
			Must(a.Balancer.t, a.Balancer.Sim.EndGrace(task.ID))
		}
	}
}

// AwaitTaskEnd lets a killed task die, and waits until Marathon says that it has.
func (b *Balancer) AwaitTaskEnd(task marathonsim.Task) {
	b.t.Helper()
	Must(b.t, b.Sim.EndGrace(task.ID))
	Await(b.t, "the task has ended", func() bool { return !b.Sim.HasTask(task.ID) })
}
