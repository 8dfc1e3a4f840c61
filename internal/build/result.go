package build

import (
	"context"
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A Result is one build. It is never changed once made.
type Result struct {
	Config *haproxy.Config
	// Apps holds every app by id, also those that are not exposed.
	Apps []*App

	options  Options
	machine  haproxy.Machine
	findings *Findings
}

// Findings is what applying earlier builds has taught us. It is never changed once made.
type Findings struct {
	// Refused holds the definitions that HAProxy does not accept.
	Refused map[Key]problem.Problem
	Busy    []haproxy.BusyPort

	lastGood map[name]good
}

var noFindings = &Findings{}

// good is what an app was last served with.
type good struct {
	key    Key
	labels map[string]string
	ports  []int
}

// render lays out what pick returns for each app.
func (r *Result) render(previous *haproxy.Config, pick func(*App) *haproxy.App) *haproxy.Config {
	apps := make([]*haproxy.App, 0, len(r.Apps))
	for _, app := range r.Apps {
		if rendered := pick(app); rendered != nil {
			apps = append(apps, rendered)
		}
	}
	return r.options.Renderer.Render(apps, r.machine, previous)
}

// Findings returns those that the result was built with.
func (r *Result) Findings() *Findings { return r.findings }

// Problems returns the problems of all apps and between them, errors first.
func (r *Result) Problems() []problem.Problem {
	problems := slices.Clone(r.Config.Problems)
	if r.Config.Fault != nil {
		problems = append(problems, problem.Fail("", "", r.Config.Fault.Error()))
	}
	for _, app := range r.Apps {
		problems = append(problems, app.Problems...)
	}
	return problem.Sorted(problems)
}

// Isolate finds the definitions to blame for the alerts that the result's config
// drew, and returns the findings with them added.
func (r *Result) Isolate(ctx context.Context, validate haproxy.Validator, alerts []haproxy.Alert, f Findings) (*Findings, error) {
	refusals, err := r.Config.Isolate(ctx, validate, alerts)
	if err != nil {
		return nil, err
	}
	refused := make(map[Key]problem.Problem, len(f.Refused)+len(refusals))
	maps.Copy(refused, f.Refused)
	for _, refusal := range refusals {
		app := r.Apps[slices.IndexFunc(r.Apps, func(app *App) bool { return app.rendered == refusal.App })]
		if app.LastGood {
			refused[app.fallback.key] = refusal.Problem
		} else {
			refused[app.own.key] = refusal.Problem
		}
	}
	f.Refused = refused
	return &f, nil
}

// Retry returns the refused definitions that HAProxy accepts by now, as it may
// once a missing file or name is back.
func (r *Result) Retry(ctx context.Context, validate haproxy.Validator) ([]Key, error) {
	hopeful := map[*haproxy.App]Key{}
	for _, app := range r.Apps {
		if _, refused := r.findings.Refused[app.own.key]; !refused || !app.own.rendered.Served() {
			continue
		}
		// Most fail again, and a check of one app costs little however large the cluster is.
		alerts, err := validate(ctx, r.alone(app).Document)
		if err != nil {
			return nil, err
		}
		if len(alerts) == 0 {
			hopeful[app.own.rendered] = app.own.key
		}
	}
	if len(hopeful) == 0 {
		return nil, nil
	}
	together := r.render(nil, func(app *App) *haproxy.App {
		if _, ok := hopeful[app.own.rendered]; ok {
			return app.own.rendered
		}
		return app.rendered
	})
	alerts, err := validate(ctx, together.Document)
	if err != nil || len(alerts) == 0 {
		return slices.Collect(maps.Values(hopeful)), err
	}
	refusals, err := together.Isolate(ctx, validate, alerts)
	for _, refusal := range refusals {
		delete(hopeful, refusal.App)
	}
	return slices.Collect(maps.Values(hopeful)), err
}

func (r *Result) alone(only *App) *haproxy.Config {
	return r.render(nil, func(app *App) *haproxy.App {
		switch {
		case app == only:
			return app.own.rendered
		case app.rendered == nil:
			return nil
		}
		return app.rendered.Withheld()
	})
}

// Applied returns the findings once HAProxy runs the result: its labels are the
// last good ones, and refusals that no app needs are gone. If that changes
// nothing, it returns f itself.
func (r *Result) Applied(f *Findings) *Findings {
	next := &Findings{Busy: f.Busy, Refused: map[Key]problem.Problem{}, lastGood: make(map[name]good, len(f.lastGood))}
	changed := false
	for _, app := range r.Apps {
		for _, v := range []*variant{app.own, app.fallback} {
			if v != nil && len(f.Refused) > 0 {
				if refusal, ok := f.Refused[v.key]; ok {
					next.Refused[v.key] = refusal
				}
			}
		}
		last, known := f.lastGood[app.name]
		switch failing := app.Excluded || app.LastGood; {
		case !failing && app.rendered != nil && app.rendered.Served() && last.key != app.own.key:
			next.lastGood[app.name], changed = good{app.own.key, app.Definition.Labels, app.own.ports()}, true
		case known && (failing || app.rendered != nil):
			next.lastGood[app.name] = last
		}
	}
	if !changed && len(next.lastGood) == len(f.lastGood) && len(next.Refused) == len(f.Refused) {
		return f
	}
	return next
}
