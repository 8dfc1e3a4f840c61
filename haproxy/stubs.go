package haproxy

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A mention is a word of an override that looks like the name of a service's backend.
type mention struct {
	name string
	// routedBy is the global template that sends traffic there, if any.
	routedBy string
}

var (
	backendName = regexp.MustCompile(`[A-Za-z0-9_.-]+_[0-9]+\b`)
	// The backend of another cluster need not end in a number.
	clusterBackendName = regexp.MustCompile(`\b` + appid.ClusterPattern + `:[A-Za-z0-9_.-]+_[a-z0-9.-]+`)
)

// backendNamesIn spares the regexp most of the text, since it is slow on megabytes.
func backendNamesIn(text string) (names []string) {
	for word := range strings.FieldsSeq(text) {
		if strings.Contains(word, "_") {
			names = append(names, backendName.FindAllString(word, -1)...)
			if strings.Contains(word, ":") {
				names = append(names, clusterBackendName.FindAllString(word, -1)...)
			}
		}
	}
	return names
}

func (e *emitter) noteMentions(text string, origin conf.Origin) {
	for _, name := range backendNamesIn(text) {
		m := mention{name: name}
		if origin.Label == "" && routesTo(text, m.name) {
			m.routedBy = origin.Template
		}
		own := e.service != nil && m.name == e.service.Backend() || m.name == e.server
		if own || e.mentioned[m] {
			continue
		}
		if e.mentioned == nil {
			e.mentioned = map[mention]bool{}
		}
		e.mentions, e.mentioned[m] = append(e.mentions, m), true
	}
}

// stubs returns an empty backend for each one that a template names but the
// config lacks. That keeps the template valid when the backend's app is gone or
// excluded.
func (l *layout) stubs(sections []*conf.Section) []*conf.Section {
	missing := l.missingBackends(sections)
	if len(missing) == 0 {
		return nil
	}
	var stubs []*conf.Section
	for _, app := range l.apps {
		for _, name := range app.backendNames() {
			if _, ok := missing[name]; ok {
				delete(missing, name)
				stubs = append(stubs, stub(name, app.id()))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		if template := missing[name]; template != "" {
			stubs = append(stubs, stub(name, ""))
			l.Problems = append(l.Problems, problem.Warn("", "HAPROXY_"+template, fmt.Sprintf(
				"no app has the backend %s, so its requests get a 503; deploy that app, or fix the name", name)))
		}
	}
	return stubs
}

// missingBackends maps each mentioned name that no section has to its routedBy.
func (l *layout) missingBackends(sections []*conf.Section) map[string]string {
	mentions := slices.Concat(l.renderer.head.mentions, l.global.mentions)
	for _, p := range l.placed {
		mentions = append(append(mentions, p.mentions...), p.backendMentions...)
	}
	missing := map[string]string{}
	for _, m := range mentions {
		missing[m.name] = cmp.Or(missing[m.name], m.routedBy)
	}
	for _, s := range sections {
		if s.IsBackend() {
			delete(missing, s.Name)
		}
	}
	return missing
}

// stub returns an empty backend. It is in http mode, which frontends of both
// modes can use.
func stub(name, app string) *conf.Section {
	return conf.Sections(conf.Fragment{Text: "\nbackend " + name + "\n  mode http\n", Origin: conf.Origin{App: app}})[0]
}

// backendNames names each of the app's services, served or not.
func (a *App) backendNames() []string {
	names := make([]string, len(a.services))
	for i := range a.services {
		names[i] = a.services[i].Backend()
	}
	return names
}

// routesTo reports whether any line of the text sends traffic to the backend.
func routesTo(text, backend string) bool {
	for target := range targetsOf(text) {
		if target == backend {
			return true
		}
	}
	return false
}

// targetsOf yields the backends that the text sends traffic to.
func targetsOf(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range strings.Lines(text) {
			keyword := conf.Keyword(line)
			if (keyword == "use_backend" || keyword == "default_backend") && !yield(wordAt(conf.Words(line), 1)) {
				return
			}
		}
	}
}
