package pipeline

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// A Result is one build. It is never changed once made.
type Result struct {
	Config *haproxy.Config
	// Apps holds every app by id, also those that are not exposed.
	Apps []*App
	// Partial is that of the input.
	Partial bool

	input    []*labels.App
	options  Options
	machine  haproxy.Machine
	feedback *Feedback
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

// Feedback returns what the result was built with.
func (r *Result) Feedback() *Feedback { return r.feedback }

// Options returns the settings and templates that the result was built with.
func (r *Result) Options() Options { return r.options }

// Problems returns the problems of all apps and between them, errors first.
func (r *Result) Problems() []problem.Problem {
	problems := slices.Clone(r.Config.Problems)
	if r.Config.Fault != nil {
		problems = append(problems, problem.Fail("", "", r.Config.Fault.Error()))
	}
	for _, app := range r.Apps {
		problems = append(problems, app.Problems...)
	}
	return problem.Abridged(problem.Sorted(problems))
}

// ServicePorts returns the addresses of the services' own frontends.
func (r *Result) ServicePorts() (addrs []netip.AddrPort) {
	for _, route := range r.Config.Routes {
		addrs = append(addrs, route.Binds...)
	}
	return addrs
}

// LabelCerts returns the certificate files and folders that served apps name.
func (r *Result) LabelCerts() (paths []string) {
	for _, app := range r.Apps {
		for i := range app.Services {
			paths = append(paths, app.Services[i].SSLCerts...)
		}
	}
	return paths
}

// Isolate finds the definitions to blame for HAProxy's alerts about the result's config. It
// spares an app that may lack only what another's last good labels will bring back.
func (r *Result) Isolate(ctx context.Context, validate haproxy.Validator, alerts []haproxy.Alert) (map[Key]problem.Problem, error) {
	refusals, err := r.Config.Isolate(ctx, validate, alerts)
	apps := make(map[*haproxy.App]*App, len(r.Apps))
	for _, app := range r.Apps {
		apps[app.rendered] = app
	}
	refused, spared := make(map[Key]problem.Problem, len(refusals)), map[*haproxy.App]bool{}
	for _, refusal := range refusals {
		switch app, cause := apps[refusal.App], refusal.Follows; {
		case cause != nil && (spared[cause] || r.hasOtherGoodLabels(apps[cause])):
			spared[refusal.App] = true
		case app.LastGood:
			refused[app.fallback.checkedKey()] = refusal.Problem
		default:
			refused[app.own.checkedKey()] = refusal.Problem
		}
	}
	return refused, err
}

func (r *Result) hasOtherGoodLabels(app *App) bool {
	good, ok := r.feedback.Memory.LastGood.all()[app.name]
	return ok && !app.LastGood && !maps.Equal(good.Labels, app.Definition.Labels)
}

// Recheck returns the refused definitions that HAProxy accepts by now, as it may
// once a missing file or name is back.
func (r *Result) Recheck(ctx context.Context, validate haproxy.Validator) ([]Key, error) {
	passing, err := r.passingVariants(ctx, validate)
	if err != nil {
		return nil, err
	}
	candidates, tried := map[*haproxy.App]Key{}, map[*App]*haproxy.App{}
	for app, v := range passing {
		candidates[v.rendered], tried[app] = v.checkedKey(), v.rendered
	}
	if len(candidates) == 0 {
		return nil, nil
	}
	together := r.render(nil, func(app *App) *haproxy.App { return cmp.Or(tried[app], app.rendered) })
	alerts, err := validate(ctx, together.Document)
	if err != nil || len(alerts) == 0 {
		return slices.Collect(maps.Values(candidates)), err
	}
	refusals, err := together.Isolate(ctx, validate, alerts)
	for _, refusal := range refusals {
		delete(candidates, refusal.App)
	}
	return slices.Collect(maps.Values(candidates)), err
}

// passingVariants returns for each app the first of its refused variants that is valid in a
// small config. Such a check costs little however large the cluster is.
func (r *Result) passingVariants(ctx context.Context, validate haproxy.Validator) (map[*App]*variant, error) {
	type candidate struct {
		app *App
		*variant
	}
	var edits []haproxy.Edit
	candidates := map[*haproxy.App]candidate{}
	for _, app := range r.Apps {
		for _, v := range []*variant{app.own, app.fallback} {
			if v != nil && v.rendered != nil && v.rendered.Served() && v.refusedAsItIs(r.feedback) {
				edits, candidates[v.rendered] = append(edits, haproxy.Edit{Old: app.rendered, New: v.rendered}), candidate{app, v}
			}
		}
	}
	valid, err := r.Config.ValidEdits(ctx, validate, edits)
	passing := map[*App]*variant{}
	for _, edit := range valid {
		c := candidates[edit.New]
		passing[c.app] = cmp.Or(passing[c.app], c.variant)
	}
	return passing, err
}

// App returns the app or deployment group of an id, or nil.
func (r *Result) App(id string) *App {
	if i, found := slices.BinarySearchFunc(r.Apps, id, func(app *App, id string) int { return cmp.Compare(app.name.id, id) }); found {
		return r.Apps[i]
	}
	return nil
}

// shouldHaveTasks reports whether an app of that id is ours, and neither deleted nor suspended.
func (r *Result) shouldHaveTasks(id string) bool {
	app := r.App(id)
	return app != nil && r.options.Labels.Concerns(app.Definition.Labels) && hasInstances(app.Sources)
}
