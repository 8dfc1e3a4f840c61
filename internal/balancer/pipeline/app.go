package pipeline

import (
	"slices"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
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
	feedback      *Feedback
	// rendered is nil for an app that has no backend to name.
	rendered *haproxy.App
}

// read parses and renders an app with its own labels.
func (b *Builder) read(app App, assigned []int, previous *App) *App {
	app.App, app.assigned, app.feedback = app.merged, assigned, nil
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

// decide serves an app with its own labels, with its last good ones, or not at all.
func (b *Builder) decide(app App, feedback *Feedback) *App {
	chosen, problems := app.own, app.own.problemsGiven(feedback)
	app.feedback, app.Excluded, app.LastGood = feedback, false, false
	if problem.HasOutage(problems) {
		if good := b.lastGood(&app, feedback); good != nil {
			problems = problem.Escalate(problems, good.problemsGiven(feedback))
		}
	}
	if problem.Fatal(problems) {
		app.fallback = b.lastGood(&app, feedback)
		app.LastGood = app.fallback != nil && !problem.Fatal(app.fallback.problemsGiven(feedback))
		app.Excluded = !app.LastGood
	} else {
		app.fallback = nil
	}
	switch {
	case app.LastGood:
		chosen, problems = app.fallback, explain(problems, "; until then the app keeps its last good labels")
	case app.Excluded:
		problems = explain(problems, "; the app is excluded")
	}
	app.Services, app.rendered, app.Problems = chosen.services, chosen.rendered, problems
	if b.options.Labels.Concerns(app.Definition.Labels) {
		app.Problems = slices.Concat(problems, app.mergeProblems, app.portProblems(b.options))
	}
	if app.Excluded && app.rendered != nil {
		app.Services, app.rendered = nil, app.rendered.Withheld()
	} else if chosen.refusedAsItIs(feedback) { // it may only lack a server, so that is no problem yet
		app.rendered = app.rendered.Withheld()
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
// nil if those would open it to clients that it now keeps out, or on other ports.
func (b *Builder) lastGood(app *App, feedback *Feedback) *variant {
	good, ok := feedback.Memory.LastGood.all()[app.name]
	if !ok || !labels.SameGuards(good.Labels, app.Definition.Labels) {
		return nil
	}
	def := *app.Definition
	def.Labels = good.Labels
	v := b.variant(labels.App{Definition: &def, Tasks: app.Tasks, WantsTasks: app.WantsTasks}, app.fallback)
	if !slices.Equal(v.ports(), good.Ports) || !slices.Equal(v.portNames(), good.PortNames) {
		return nil
	}
	return v
}
