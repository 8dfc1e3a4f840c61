package build

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// An App is an app, a pod or a deployment group, with what became of it. It is
// never changed once a build has returned it.
type App struct {
	// App has the colours merged and service ports assigned.
	labels.App
	// Sources is the app itself, or the colours of the group.
	Sources []*labels.App
	// Services are those that are exposed, with or without tasks. An excluded app has none.
	Services []labels.MarathonService
	// Problems are the app's own; those between apps are in the result.
	Problems []problem.Problem
	// Excluded is set when an error keeps the whole app out of the config.
	Excluded bool
	// LastGood is set when it is served with earlier labels, because of an error in the present ones.
	LastGood bool

	name          name
	merged        labels.App
	mergeProblems []problem.Problem
	assigned      []int
	own, fallback *variant
	findings      *Findings
	// rendered is nil for an app that has no services.
	rendered *haproxy.App
}

// A variant is an app read with one set of labels.
type variant struct {
	key      Key
	app      labels.App
	services []labels.MarathonService
	rendered *haproxy.App
	problems []problem.Problem
}

// A Key identifies a definition: all of an app that shapes its config, apart from tasks.
type Key struct {
	app string
	sum [16]byte
}

func keyOf(def *marathon.App) Key {
	hash := sha256.New()
	for _, label := range slices.Sorted(maps.Keys(def.Labels)) {
		fmt.Fprintf(hash, "%q%q", label, def.Labels[label])
	}
	fmt.Fprint(hash, def.Ports, def.HealthChecks, def.Pod, def.IPPerTask)
	return Key{def.ID, [16]byte(hash.Sum(nil))}
}

// read parses and renders an app with its own labels.
func (b *Builder) read(app App, assigned []int, previous *App) *App {
	app.App, app.assigned, app.findings = app.merged, assigned, nil
	if assigned != nil {
		def := *app.Definition
		def.Ports = slices.Clone(def.Ports)
		for i, port := range assigned {
			def.Ports[i].Service = port
		}
		app.Definition = &def
	}
	if previous != nil {
		app.own, app.fallback = previous.own, previous.fallback
	}
	app.own = b.variant(app.App, app.own)
	return &app
}

func (b *Builder) variant(app labels.App, previous *variant) *variant {
	v := &variant{app: app}
	if v.services, v.problems = labels.Services(app, b.options.Labels); len(v.services) == 0 {
		v.rendered = b.standIn(app.Definition, v.problems)
		return v
	}
	var reusable *haproxy.App
	v.key = keyOf(app.Definition)
	if previous != nil && previous.key == v.key && previous.app.Definition.ConfiguredAt.Equal(app.Definition.ConfiguredAt) {
		reusable = previous.rendered
	}
	v.rendered = b.options.Renderer.App(v.services, reusable)
	for _, p := range v.rendered.Problems {
		if p.App != "" { // the config reports those of global templates, once
			v.problems = append(v.problems, p)
		}
	}
	return v
}

// standIn keeps the backends of an app whose labels do not parse known by name,
// or a template that names one would be refused. It returns nil if there is none.
func (b *Builder) standIn(broken *marathon.App, problems []problem.Problem) *haproxy.App {
	if !problem.Fatal(problems) {
		return nil
	}
	def := *broken
	def.Labels = maps.Clone(def.Labels)
	for _, p := range problems {
		if p.Severity == problem.Error {
			delete(def.Labels, p.Label)
		}
	}
	services, _ := labels.Services(labels.App{Definition: &def}, b.options.Labels)
	if len(services) == 0 {
		return nil
	}
	return b.options.Renderer.App(services, nil).Withheld()
}

// verdict returns the variant's problems, HAProxy's refusal among them.
func (v *variant) verdict(findings *Findings) []problem.Problem {
	if refusal, refused := findings.Refused[v.key]; refused {
		return append(slices.Clone(v.problems), refusal)
	}
	return v.problems
}

func (v *variant) ports() []int {
	ports := make([]int, len(v.services))
	for i := range v.services {
		ports[i] = v.services[i].Port
	}
	return ports
}

// decide serves an app with its own labels, with its last good ones, or not at all.
func (b *Builder) decide(app App, findings *Findings) *App {
	chosen, problems := app.own, app.own.verdict(findings)
	app.findings, app.Excluded, app.LastGood = findings, false, false
	if !problem.Fatal(problems) {
		app.fallback = nil
	} else if app.fallback = b.lastGood(&app, findings); app.fallback != nil && !problem.Fatal(app.fallback.verdict(findings)) {
		chosen, app.LastGood = app.fallback, true
		problems = explain(problems, "; until then the app keeps its last good labels")
	} else {
		app.Excluded = true
		problems = explain(problems, "; the app is excluded")
	}
	app.Services, app.rendered, app.Problems = chosen.services, chosen.rendered, problems
	if b.options.Labels.Concerns(app.Definition.Labels) {
		app.Problems = slices.Concat(problems, app.mergeProblems, app.portProblems(b.options))
	}
	if app.Excluded && app.rendered != nil {
		app.Services, app.rendered = nil, app.rendered.Withheld()
	}
	return &app
}

func explain(problems []problem.Problem, outcome string) []problem.Problem {
	problems = slices.Clone(problems)
	for i := range problems {
		if problems[i].Severity == problem.Error {
			problems[i].Message += outcome
		}
	}
	return problems
}

// lastGood reads an app with the labels that it was last served with. It returns
// nil where those would open it to clients or on ports that it no longer names.
func (b *Builder) lastGood(app *App, findings *Findings) *variant {
	good, ok := findings.lastGood[app.name]
	if !ok || !labels.SameGuards(good.labels, app.Definition.Labels) {
		return nil
	}
	def := *app.Definition
	def.Labels = good.labels
	v := b.variant(labels.App{Definition: &def, Tasks: app.Tasks}, app.fallback)
	if !slices.Equal(v.ports(), good.ports) {
		return nil
	}
	return v
}
