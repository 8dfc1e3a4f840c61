package status

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A Service is one exposed port of an app, as HAProxy runs it.
type Service struct {
	App      string `json:"app"`
	InConfig bool   `json:"inConfig"`
	inspect.Route
	State   State   `json:"state"`
	Pending Pending `json:"pending"`
	Shares  []Share `json:"shares"`
	Tasks   []Task  `json:"tasks"`

	// outage says why no task gets its requests, and is empty if one does or none should.
	outage     string
	deployedAt time.Time
}

// A State says whether a service can be reached.
type State string

// The states of a service.
const (
	Up   State = "up"
	Down State = "down"
	// Starting is Down for an app that has just been deployed, and has not been up yet.
	Starting State = "starting"
	// Suspended means that the app is scaled to 0.
	Suspended State = "suspended"
	// Omitted means that it has tasks, and another problem keeps it out of the config.
	Omitted State = "omitted"
)

// Pending is what the next reload will do to a service, or empty.
type Pending string

// What can be pending.
const (
	Added   Pending = "added"
	Changed Pending = "changed"
	Removed Pending = "removed"
	// Unconfirmed is a backend of the last good config, whose routes we cannot vouch for.
	Unconfirmed Pending = "unconfirmed"
)

// A ServicesKey is equal for two snapshots only if they have the same services.
type ServicesKey struct {
	build, running *pipeline.Result
	document       *conf.Document
	waiting        string
	watched        *findings
}

// ServicesKey lets a reader keep what it has made of Services.
func (s Snapshot) ServicesKey() ServicesKey {
	return ServicesKey{s.Build, s.Running, s.Document, s.Waiting, s.watched}
}

// Services returns what HAProxy runs and what waits to be added, by app and port.
// It goes over every task, so a caller that is asked often should keep the answer.
func (s Snapshot) Services() []Service {
	services := slices.AppendSeq([]Service{}, s.eachService)
	slices.SortStableFunc(services, func(a, b Service) int { return cmp.Compare(a.App, b.App) })
	return services
}

// eachService yields the wanted services and then those that are left over, and keeps none in memory.
func (s Snapshot) eachService(yield func(Service) bool) {
	v, shares := s.view(), sharesIn(s.Document)
	judged := func(service Service) Service {
		service.Shares = shares[service.Backend]
		v.judge(&service)
		return service
	}
	for wanted := range servicesOf(s.Build) {
		if !yield(judged(v.service(wanted))) {
			return
		}
	}
	for _, service := range v.leftOver() {
		if !yield(judged(service)) {
			return
		}
	}
}

// A view compares what runs with what is wanted.
type view struct {
	Snapshot
	apps map[string]*pipeline.App
	// The sections of backends by name. Both are nil if HAProxy runs the very document of the build.
	runningBackends, wantedBackends map[string]*conf.Section
	// earlier holds the running services by backend, while a reload waits.
	earlier map[string]inspect.Service
	// shown holds the backends that a service stands for.
	shown map[string]bool
}

func (s Snapshot) view() *view {
	v := &view{Snapshot: s, apps: map[string]*pipeline.App{}, earlier: map[string]inspect.Service{}, shown: map[string]bool{}}
	var wanted *conf.Document
	if s.Build != nil {
		wanted = s.Build.Config.Document
		for _, app := range s.Build.Apps {
			if len(app.Services) > 0 {
				v.apps[app.Definition.ID] = app
			}
		}
	}
	if wanted != s.Document {
		v.runningBackends, v.wantedBackends = backendsOf(s.Document), backendsOf(wanted)
	}
	if s.Running != s.Build {
		for service := range servicesOf(s.Running) {
			if service.InConfig {
				v.earlier[service.Backend] = service
			}
		}
	}
	return v
}

func servicesOf(build *pipeline.Result) iter.Seq[inspect.Service] {
	if build == nil {
		return slices.Values([]inspect.Service{})
	}
	return inspect.Services(build)
}

func backendsOf(doc *conf.Document) map[string]*conf.Section {
	if doc == nil {
		return nil
	}
	backends := map[string]*conf.Section{}
	for _, section := range doc.Sections {
		if section.IsBackend() {
			backends[section.Name] = section
		}
	}
	return backends
}

// service returns what runs of a wanted service.
func (v *view) service(wanted inspect.Service) Service {
	s := Service{App: wanted.App, InConfig: wanted.InConfig, Route: wanted.Route}
	earlier, runs := v.earlier[s.Backend]
	switch {
	case v.Running == v.Build:
	case v.Running == nil && v.runningBackends[s.Backend] != nil:
		s.InConfig, s.Pending = true, Unconfirmed
	case !runs && wanted.InConfig:
		s.InConfig, s.Pending, s.Binds, s.ByAppID = false, Added, nil, false
	case runs && !wanted.InConfig:
		s.InConfig, s.Pending, s.Route = true, Removed, earlier.Route
	case runs && (!reflect.DeepEqual(earlier.Route, wanted.Route) || !v.sameSettings(s.Backend)):
		s.Pending, s.Route = Changed, earlier.Route
	}
	v.shown[s.Backend] = true
	s.Tasks = v.tasks(&s, wanted, earlier.Tasks)
	return s
}

func (v *view) sameSettings(backend string) bool {
	running, wanted := v.runningBackends[backend], v.wantedBackends[backend]
	return running == wanted || conf.SameSettings(readBackend(running), readBackend(wanted))
}

// leftOver returns the services that run, though no app wants them.
func (v *view) leftOver() (services []Service) {
	for backend, earlier := range v.earlier {
		if !v.shown[backend] {
			s := Service{App: earlier.App, InConfig: true, Route: earlier.Route, Pending: Removed}
			s.Tasks = v.tasks(&s, inspect.Service{}, earlier.Tasks)
			services = append(services, s)
		}
	}
	if v.Running == nil {
		for backend := range v.runningBackends {
			if s, ok := serviceNamed(backend); ok && !v.shown[backend] {
				s.Tasks = v.tasks(&s, inspect.Service{}, nil)
				services = append(services, s)
			}
		}
	}
	slices.SortFunc(services, func(a, b Service) int { return cmp.Compare(a.Port, b.Port) })
	return services
}

// serviceNamed returns as much of a service as the name of its backend tells.
func serviceNamed(backend string) (Service, bool) {
	app := appid.OfBackend(backend)
	port, _ := strconv.Atoi(backend[strings.LastIndexByte(backend, '_')+1:]) // 0 for a service without one
	return Service{App: app, InConfig: true, Route: inspect.Route{Port: port, Backend: backend}, Pending: Unconfirmed}, app != ""
}
