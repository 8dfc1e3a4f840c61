package inspect

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/labels"
)

// A Route says how requests reach one port of an app. It holds no secret.
type Route struct {
	PortIndex int         `json:"portIndex"`
	Mode      labels.Mode `json:"mode"`
	// Port is the service port. It is 0, and Backend empty, until Marathon picks one.
	Port    int    `json:"port"`
	Backend string `json:"backend"`
	// Binds is empty for a service that has no frontend of its own.
	Binds           []string `json:"binds"`
	VHosts          []string `json:"vhosts"`
	Path            []string `json:"path"`
	Weight          int      `json:"weight"`
	ByAppID         bool     `json:"byAppId"`
	Auth            bool     `json:"auth"`
	RedirectToHTTPS bool     `json:"redirectToHttps"`
	ACME            bool     `json:"acme"`
	Passthrough     bool     `json:"sslPassthrough"`
	// RateLimit is such as 100/10s, or empty.
	RateLimit string `json:"rateLimit"`
	// TrafficPercent is that of the label, or nil.
	TrafficPercent *float64 `json:"trafficPercent"`
	// Custom is set when labels replace the routing rules, which may then match anything.
	Custom bool `json:"customRules"`
	// These hold the labels of the same names, and are left out without them.
	BackendProto   labels.Proto   `json:"backendProto,omitempty"`
	BackendCAFile  string         `json:"backendCaFile,omitempty"`
	BackendTLSName string         `json:"backendTlsName,omitempty"`
	TimeoutServer  labels.Timeout `json:"timeoutServer,omitempty"`
	TimeoutTunnel  labels.Timeout `json:"timeoutTunnel,omitempty"`
	MaxConn        int            `json:"maxconn,omitzero"`
}

// A Service is a route with the tasks behind it.
type Service struct {
	App string `json:"app"`
	// InConfig is false for a service that is left out, for example because its
	// app is scaled to 0.
	InConfig bool `json:"inConfig"`
	Route
	Tasks []Task `json:"tasks"`
}

// A Task is a task as one service sees it.
type Task struct {
	ID      string    `json:"id"`
	Address string    `json:"address"`
	State   TaskState `json:"state"`
	// Reason says why the task is draining or out.
	Reason string `json:"reason"`
}

// A TaskState says whether a task gets traffic.
type TaskState string

// The states of a task.
const (
	In       TaskState = "in"
	Draining TaskState = "draining"
	Out      TaskState = "out"
)

// Services yields the exposed services of a build, by app and port.
func Services(result *pipeline.Result) iter.Seq[Service] {
	return func(yield func(Service) bool) {
		routes := routesOf(result)
		for _, app := range result.Apps {
			for _, service := range routes.services(app) {
				if !yield(service) {
					return
				}
			}
		}
	}
}

// routes holds the services that are in the config, by backend.
type routes struct {
	byBackend map[string]placement
	config    *haproxy.Config
}

type placement struct {
	haproxy.Route
	app     *pipeline.App
	service *labels.MarathonService
}

func routesOf(result *pipeline.Result) routes {
	all := make(map[string]placement, len(result.Config.Routes))
	for _, route := range result.Config.Routes {
		all[route.Backend] = placement{Route: route}
	}
	for _, app := range result.Apps {
		for i := range app.Services {
			s := &app.Services[i]
			if p := all[s.Backend()]; p.AppID == s.AppID && (p.service == nil || displaces(s, p.service)) {
				all[p.Backend] = placement{p.Route, app, s}
			}
		}
	}
	return routes{all, result.Config}
}

// displaces reports whether s, rather than holder, is the service in the
// config. An app and a deployment group can have the same id and port, and then
// a route does not say which it belongs to. One that has a task is served
// before one that waits for it, and then the older one.
func displaces(s, holder *labels.MarathonService) bool {
	claim := func(s *labels.MarathonService) int {
		switch {
		case len(s.Servers) > 0:
			return 2
		case s.Awaited:
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(claim(s), claim(holder)), holder.ConfiguredAt.Compare(s.ConfiguredAt)) > 0
}

func (r routes) services(app *pipeline.App) []Service {
	services := make([]Service, len(app.Services))
	for i := range app.Services {
		services[i] = r.service(app, &app.Services[i])
	}
	return services
}

func (r routes) service(app *pipeline.App, s *labels.MarathonService) Service {
	service := Service{App: s.AppID, Tasks: tasksOf(app, s, r.config.Servers(s)), Route: Route{
		PortIndex: s.Index, Mode: s.Mode, Port: s.Port, Backend: s.Backend(), VHosts: s.VHosts, Path: s.Path,
		Weight: s.Weight, Auth: s.Auth != nil, RedirectToHTTPS: s.RedirectToHTTPS, ACME: s.ACME,
		BackendProto: s.Transport.Proto, BackendCAFile: s.Transport.CAFile, BackendTLSName: s.Transport.TLSName,
		TimeoutServer: s.ServerTimeout, TimeoutTunnel: s.TunnelTimeout, MaxConn: s.MaxConn,
		Passthrough: s.Passthrough, RateLimit: s.RateLimit.String(), TrafficPercent: s.TrafficPercent,
	}}
	placed := r.byBackend[service.Backend]
	if placed.service != s {
		return service
	}
	service.InConfig, service.ByAppID, service.Custom = true, placed.ByAppID, placed.Custom
	for _, addr := range placed.Binds {
		service.Binds = append(service.Binds, addr.String())
	}
	if service.VHosts, service.Path = placed.VHosts, placed.Path; !placed.ByVHost {
		service.VHosts, service.Path = nil, nil
	}
	return service
}

// tasksOf lists a service's servers, followed by the app's other tasks. inConfig
// holds some or all of the servers, in the same order.
func tasksOf(app *pipeline.App, s *labels.MarathonService, inConfig []labels.Server) []Task {
	tasks := make([]Task, 0, len(app.Tasks))
	serving := make(map[string]bool, len(s.Servers))
	for _, server := range s.Servers {
		task := Task{ID: server.TaskID, Address: server.Addr.String(), State: In}
		if server.DrainOrdered {
			task.State, task.Reason = Draining, "an operator has drained it"
		} else if server.Draining {
			task.State, task.Reason = Draining, "a task of the new colour has taken its place"
		}
		if len(inConfig) > 0 && inConfig[0].ID == server.ID {
			inConfig = inConfig[1:]
		} else {
			task.State, task.Reason = Out, "HAProxy has no file descriptor left for it"
		}
		tasks, serving[task.ID] = append(tasks, task), true
	}
	for _, task := range app.Tasks {
		if !serving[task.ID] {
			tasks = append(tasks, taskOut(task, app.PortOf(task, s.Index), s.Index))
		}
	}
	return tasks
}

func taskOut(task labels.Task, port, index int) Task {
	out := Task{ID: task.ID, State: Out, Reason: task.Why()}
	if port != 0 && task.Addr.IsValid() {
		out.Address = hostPort(task.Addr.String(), port)
	}
	switch {
	case out.Reason != "":
	case port != 0:
		out.Reason = "another task has its address"
	default:
		out.Reason = fmt.Sprintf("it has no port of index %d", index)
	}
	return out
}

func countIn(tasks []Task) (n int) {
	for _, task := range tasks {
		if task.State == In {
			n++
		}
	}
	return n
}

// whyNoService says why one of an app's ports is not exposed, and is empty if it is.
func (o *outcome) whyNoService(app *pipeline.App, index int) string {
	def := app.Definition
	switch hidden := o.options.Labels.Hidden(def.Labels, index); {
	case hidden != "":
		return hidden
	case app.Excluded:
		return "an error excludes the app"
	case index >= len(def.Ports):
		return "the app has no such port"
	case slices.ContainsFunc(app.Services, func(s labels.MarathonService) bool { return s.Index == index }):
		return ""
	case !appid.IsMain(def.ID) && def.Ports[index].Service == 0:
		return fmt.Sprintf("it has no service port, so it needs TCP and HAPROXY_%d_VHOST or HAPROXY_%[1]d_PORT", index)
	case def.Pod:
		return fmt.Sprintf("a pod's endpoint needs TCP and HAPROXY_%d_PORT", index)
	case def.Ports[index].Service != 0:
		return "another of the app's ports has its service port"
	case len(app.Tasks) == 0:
		return "the app has no task, and so no service port yet"
	}
	return "it has no service port"
}

// hiddenPorts says for each port that is not exposed why it is not.
func (o *outcome) hiddenPorts(app *pipeline.App) (reasons []string) {
	if app.Excluded {
		return nil
	}
	if len(app.Definition.Ports) == 0 {
		return []string{"the app has no ports"}
	}
	for index := range app.Definition.Ports {
		if why := o.whyNoService(app, index); why != "" {
			reasons = append(reasons, fmt.Sprintf("port index %d is not exposed: %s", index, why))
		}
	}
	return reasons
}
