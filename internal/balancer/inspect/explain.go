package inspect

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/xrash/smetrics"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// An Explanation is the answer of `explain`: one sentence, and the facts behind it.
type Explanation struct {
	*outcome
	// running is nil if the config was built only to be explained.
	running  *Running
	sentence string
	facts    Sheet
}

// Explain says where a balancer that started now would send a target.
func (i Inspector) Explain(ctx context.Context, apps []*labels.App, target Target) (*Explanation, error) {
	o, err := i.build(ctx, apps)
	if err != nil {
		return nil, err
	}
	e := &Explanation{outcome: o}
	e.target(target)
	if e.facts.Problems(o.problems[""]); problem.Fatal(o.problems[""]) {
		e.sentence = "The balancer would not apply this config. If it did: " + e.sentence
	}
	e.facts.notes(i.notes())
	return e, nil
}

func (e *Explanation) target(target Target) {
	switch app := e.appOf(target.id); {
	case app != nil:
		e.app(app, target.id)
	case target.url != nil:
		e.url(target)
	case target.port != 0:
		e.port(target.port)
	default:
		e.noApp(target.id)
	}
}

// shownProblems include what a running balancer has found out since it built the app.
func (e *Explanation) shownProblems(app *pipeline.App) []problem.Problem {
	if e.running != nil {
		return e.running.problemsOf(app.Definition.ID)
	}
	return e.problemsOf(app)
}

// WriteText writes the explanation for people.
func (e *Explanation) WriteText(w io.Writer) error {
	var s Sheet
	s.Heading(e.sentence + ".")
	s.lines = append(s.lines, e.facts.lines...)
	return s.Print(w)
}

// appOf finds an app by the id that it is served under, or else by a colour's own.
func (o *outcome) appOf(id string) *pipeline.App {
	var found *pipeline.App
	for _, app := range o.Apps {
		named := app.Definition.ID == id ||
			slices.ContainsFunc(app.Sources, func(source *labels.App) bool { return source.Definition.ID == id })
		if named && (found == nil || len(found.Services) == 0) {
			found = app
		}
	}
	return found
}

func (e *Explanation) noApp(id string) {
	if id == "/"+e.options.FrameworkName && id != "/" {
		e.sentence = id + " is not served: " + isBalancer
		return
	}
	e.sentence = "Marathon has no app or pod " + id
	const maxSuggestions, maxTypos = 5, 2
	for _, app := range e.Apps {
		other := app.Definition.ID
		if len(e.facts.lines) < maxSuggestions && (path.Base(other) == path.Base(id) || strings.HasPrefix(other, id+"/") ||
			smetrics.WagnerFischer(id, other, 1, 1, 1) <= maxTypos) {
			e.facts.Row("similar", other)
		}
	}
}

func (e *Explanation) app(app *pipeline.App, id string) {
	services := e.routes.services(app)
	if e.sentence = id + " is "; id != app.Definition.ID {
		e.sentence += "a colour of " + app.Definition.ID + ", which is "
	}
	if app.Sources[0].Definition.ID != app.Definition.ID || len(app.Sources) > 1 {
		for _, colour := range app.Sources {
			e.facts.Row("colour", colour.Definition.ID+", with "+count(len(colour.Tasks), "task"))
		}
	}
	servers := 0
	for _, service := range services {
		if e.facts.Route(service.Route); e.listSplits(service.Backend) {
			e.doubtShares()
		}
		servers += e.backend(service)
	}
	switch status := e.statusOf(app, services); {
	case servers > 0:
		e.sentence += string(Served)
	case status == string(Served):
		e.sentence += noneInService
	default:
		e.sentence += status
	}
	e.facts.Problems(e.shownProblems(app))
	if e.facts.notes(e.hiddenPorts(app)); app.Excluded && e.running == nil {
		e.facts.Row("note", "a balancer that served the app before this error may still do so, with its last good labels; ask it with -l")
	}
}

const noneInService = "not served: none of its tasks is in service"

// statusOf returns the end of the sentence "the app is …".
func (o *outcome) statusOf(app *pipeline.App, services []Service) string {
	serves := func(s Service) bool { return s.InConfig && countIn(s.Tasks) > 0 }
	switch {
	case slices.ContainsFunc(services, serves):
		return string(Served)
	case problem.Fatal(o.problemsOf(app)):
		return "not served: an error excludes it"
	case len(services) == 0:
		return "not served: it exposes no port to this balancer"
	case len(app.Tasks) == 0:
		return "not served: it has no task"
	}
	return noneInService
}

// backend lists a service's tasks, and returns how many servers take requests.
func (e *Explanation) backend(service Service) (servers int) {
	section := sectionNamed(e.doc, service.Backend, "backend")
	if !service.InConfig || section == nil {
		e.facts.Row("backend", service.Backend+" is not in the config")
		e.facts.tasks(service.Tasks)
		return 0
	}
	if e.running != nil && e.running.Tasks[service.Backend] != nil {
		service.Tasks = e.running.Tasks[service.Backend]
	}
	e.facts.Row("backend", service.Backend)
	if e.retriesSafeRequests(section) {
		e.facts.Row("retries", "a GET, HEAD or OPTIONS goes to another task if its own dies before answering")
	}
	return e.servers(section, service.Tasks, "from a custom template")
}

// retriesSafeRequests reads the settings that hold for a backend, since templates can overrule the flag.
func (e *Explanation) retriesSafeRequests(backend *conf.Section) bool {
	last := func(keyword string) []string {
		for _, s := range []*conf.Section{backend, defaultsOf(e.doc, backend)} {
			if s != nil && s.Has(keyword) {
				lines := slices.Collect(s.Directives(keyword))
				return lines[len(lines)-1]
			}
		}
		return nil
	}
	return backend.Has("http-request", "disable-l7-retry", "unless", "{", "method", "GET", "HEAD", "OPTIONS") && !slices.Contains(last("retries"), "0") &&
		(slices.Contains(last("retry-on"), "empty-response") || slices.Contains(last("retry-on"), "all-retryable-errors"))
}

// servers lists a backend's tasks, then any other servers with where they are from, and
// returns how many take requests. It reads the server lines, since a custom template
// can give them other addresses.
func (e *Explanation) servers(backend *conf.Section, tasks []Task, othersFrom string) (in int) {
	lines, tasks := slices.Collect(backend.Directives("server")), slices.Clone(tasks)
	lines = slices.DeleteFunc(lines, func(args []string) bool { return len(args) < 2 })
	for i, task := range tasks {
		switch at := slices.IndexFunc(lines, func(args []string) bool { return args[1] == task.Address }); {
		case task.State == Out:
		case at < 0:
			tasks[i].State, tasks[i].Reason = Out, "a custom template leaves its address out of the server lines"
		default:
			tasks[i] = e.running.withVerdict(task, backend.Name, lines[at][0])
			lines = slices.Delete(lines, at, at+1)
		}
	}
	e.facts.tasks(tasks)
	for _, args := range lines {
		server := Task{Address: args[1], State: In}
		if slices.Contains(args[2:], "disabled") {
			server.State = Draining
		}
		server = e.running.withVerdict(server, backend.Name, args[0])
		e.facts.Row("server", string(server.State), server.Address, colonJoin(othersFrom, server.Reason))
		tasks = append(tasks, server)
	}
	return countIn(tasks)
}

// serviceOf finds the service that a backend belongs to.
func (e *Explanation) serviceOf(backend string) (*pipeline.App, Service) {
	placed := e.routes.byBackend[backend]
	if placed.app == nil {
		return nil, Service{}
	}
	return placed.app, e.routes.service(placed.app, placed.service)
}

// A rival is an app that claims the target's host or port, but does not get its
// requests.
type rival struct {
	app *pipeline.App
	why string
}

// serviceOrReason returns the service on one of an app's ports, or else the
// reason why it is not in the config.
func (e *Explanation) serviceOrReason(app *pipeline.App, index int) (Service, string) {
	if why := e.whyNoService(app, index); why != "" {
		return Service{}, why
	}
	services := e.routes.services(app)
	i := slices.IndexFunc(services, func(s Service) bool { return s.PortIndex == index })
	if !services[i].InConfig {
		return Service{}, "it is " + e.statusOf(app, services[i:i+1])
	}
	return services[i], ""
}

func (e *Explanation) listRivals(rivals []rival) {
	for i, r := range rivals {
		e.facts.Row("other", r.app.Definition.ID+": "+r.why)
		if i+1 < len(rivals) && rivals[i+1].app == r.app {
			continue
		}
		for _, p := range e.shownProblems(r.app) {
			e.facts.Row(string(p.Severity), p.String())
		}
	}
}
