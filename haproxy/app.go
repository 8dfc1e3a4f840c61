package haproxy

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// An App is the rendered services of one app. It is never changed once made.
type App struct {
	// Problems are those of the app's templates. If one is an error, the whole
	// app is excluded.
	Problems []problem.Problem

	services []labels.MarathonService
	// parts holds the services that are served.
	parts []part
	fault *TemplateError
	// awaited is set if the app should have tasks and has none.
	awaited bool
	cost    cost
}

// A part is a rendered service. Only its backend depends on its tasks.
type part struct {
	*entry
	backend []*conf.Section
	// checkEntries are the backend's lines in the map of checks.
	checkEntries string
}

// An entry holds the config that routes traffic to a service. It is reused
// while only tasks change, so an unchanged pointer means that the layout is
// still valid.
type entry struct {
	// service has no servers.
	service  *labels.MarathonService
	name     string
	userlist []*conf.Section
	frontend []*conf.Section
	rules    rules
	binds    []netip.AddrPort
	// backendless is set when an empty head has dropped the backend.
	backendless bool
	mentions    []mention
	// used holds the names of the template labels that it was rendered from.
	used     map[string]bool
	problems []problem.Problem
	fault    *TemplateError
	size     size

	// The backend's binds and mentions when the entry was made. With an override,
	// they can change with the tasks.
	backendBinds    []netip.AddrPort
	backendMentions []mention
}

// App renders the services of one app. If only its tasks have changed since an
// earlier call, pass that result as previous, and only backends are rendered again.
func (r *Renderer) App(services []labels.MarathonService, previous *App) *App {
	app := r.renderApp(services, previous)
	if fault := app.fault; fault != nil && r.rendersWithPlainValues(services) {
		app.fault = nil
		app.Problems = append(app.Problems, problem.Fail(app.id(), "HAPROXY_"+fault.template,
			"with this app's values, "+fault.err.Error()))
	}
	app.Problems = problem.Sorted(app.Problems)
	if app.fault != nil || problem.Fatal(app.Problems) {
		app.parts = nil
	}
	if app.awaited { // an app that serves nothing must not hold up the others
		app.fault = nil
	}
	app.cost = r.budget.costOf(app, r.options)
	return app
}

func (r *Renderer) renderApp(services []labels.MarathonService, previous *App) *App {
	app, m, entries := &App{services: services}, newMeter(services), previous.entries()
	for i := range services {
		s := &services[i]
		app.awaited = s.Awaited
		if len(s.Servers) == 0 && !s.Awaited && !r.options.KeepEmptyBackends {
			continue
		}
		e := r.newEmitter(s)
		e.meter = m
		p := part{backend: e.backend(), entry: entries[s.Index]}
		p.checkEntries = e.checkEntries.String()
		if p.entry != nil && p.fits(p.backend, e.mentions) {
			m.add(p.size, conf.Origin{})
		} else {
			p.entry = r.newEntry(s, p.backend, e.mentions, m)
		}
		switch {
		case m.exceeded() && previous != nil: // the problem must not depend on what was reused
			return r.renderApp(services, nil)
		case m.exceeded():
			return &App{services: services, awaited: s.Awaited, Problems: []problem.Problem{m.problem(s)}}
		}
		e.checkBackend(p)
		app.parts = append(app.parts, p)
		app.Problems = append(append(app.Problems, e.problems...), p.problems...)
		app.fault = cmp.Or(app.fault, e.fault, p.fault)
	}
	return app
}

// checkBackend runs the checks that need the lines of the servers.
func (e *emitter) checkBackend(p part) {
	if len(e.service.Servers) == 0 || p.backendless || e.failed() {
		return
	}
	e.checkServers(p)
	e.checkSticky(p)
	e.checkUnused(p)
}

// fits reports whether the entry can be reused with a newly rendered backend.
func (en *entry) fits(backend []*conf.Section, mentions []mention) bool {
	return slices.Equal(en.backendBinds, sectionBinds(backend)) && slices.Equal(en.backendMentions, mentions)
}

// entries returns them by port index. The app may be nil.
func (a *App) entries() map[int]*entry {
	if a == nil {
		return nil
	}
	entries := make(map[int]*entry, len(a.parts))
	for _, p := range a.parts {
		entries[p.service.Index] = p.entry
	}
	return entries
}

func (r *Renderer) newEntry(service *labels.MarathonService, backend []*conf.Section, mentions []mention, m *meter) *entry {
	s := *service
	s.Servers, s.OtherChecks, s.Awaited, s.AwaitedCheckPort = nil, nil, false, 0
	e, before := r.newEmitter(&s), m.used
	e.meter = m
	en := &entry{service: &s, name: s.Backend(), backendless: backend == nil, backendBinds: sectionBinds(backend), backendMentions: mentions}
	if s.Auth != nil {
		en.userlist = e.sections(e.head("USERLIST_HEAD")...)
		e.checkAuth(en.userlist)
	}
	if head := e.portHead(); head != nil {
		glue := en.dropDeadRules(e.emit("FRONTEND_BACKEND_GLUE"))
		en.frontend = r.options.renameFrontend(e.sections(append(head, glue)...), en.name)
	}
	en.rules = e.rules(en, neighbours{})
	e.meterRepeats(en.rules)
	en.size = m.since(before)
	en.binds = sectionBinds(slices.Concat(en.userlist, en.frontend, en.rules.sections, backend))
	if !e.failed() {
		e.checkRoutes(en)
		e.checkLabels(en, backend)
	}
	en.mentions, en.used, en.problems, en.fault = e.mentions, e.used, e.problems, e.fault
	return en
}

// portHead renders the head of the service's own frontend, if it has a port.
func (e *emitter) portHead() []conf.Fragment {
	if e.service.PortName != "" {
		return nil
	}
	return e.head("FRONTEND_HEAD")
}

// dropDeadRules drops the rules that lead to the service's backend, if that has
// been left out.
func (en *entry) dropDeadRules(f conf.Fragment) conf.Fragment {
	if en.backendless && f.Label == "" {
		f.Text = conf.EditLines(f.Text, func(line string) string {
			if routesTo(line, en.name) {
				return ""
			}
			return line
		})
	}
	return f
}

func sectionBinds(sections []*conf.Section) []netip.AddrPort {
	return (&conf.Document{Sections: sections}).Binds()
}

// Withheld returns the app with none of its services served. Other templates
// can still name its backends, which are then empty.
func (a *App) Withheld() *App {
	// Its own problems say which of its guards could not be read.
	own := slices.DeleteFunc(slices.Clone(a.Problems), func(p problem.Problem) bool { return p.App == "" })
	return &App{services: a.services, Problems: own}
}

// unserved yields the services that are not in the config.
func (a *App) unserved() iter.Seq[*labels.MarathonService] {
	return func(yield func(*labels.MarathonService) bool) {
		if len(a.parts) == len(a.services) {
			return
		}
		served := a.entries()
		for i := range a.services {
			if s := &a.services[i]; served[s.Index] == nil && !yield(s) {
				return
			}
		}
	}
}

// Served reports whether any of the app's services is in the config.
func (a *App) Served() bool { return len(a.parts) > 0 }

func (a *App) id() string { return a.services[0].AppID }

func (a *App) configuredAt() time.Time { return a.services[0].ConfiguredAt }
