// Package pipeline is the pure pipeline from apps to config, which the balancer,
// `check` and `explain` share. It keeps what did not change between two builds.
package pipeline

import (
	"cmp"
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/templates"
	"github.com/marathonlb/marathon-lb/zdd"
)

// Options are the settings that stay the same from one build to the next.
type Options struct {
	Labels   labels.Options
	Renderer *haproxy.Renderer
	// Templates are those that the renderer was made with.
	Templates *templates.Set
	// FrameworkName is the id, without its slash, of an app that is never served.
	FrameworkName string
	// MinPort and MaxPort bound the service ports of IP-per-task apps. Both 0: none is assigned.
	MinPort, MaxPort int
	// KeepEmptyBackends assigns ports to apps without tasks too.
	KeepEmptyBackends bool
	// AwaitTasks keeps a place in the config for an app that should have tasks and has none.
	AwaitTasks bool
}

// MayServe tells by its labels whether an app's tasks can end up in the config.
// A colour always counts, since its tasks can be served with the other colour's labels.
func (o Options) MayServe(appLabels map[string]string) bool {
	return o.Labels.Concerns(appLabels) || zdd.GroupID(appLabels) != ""
}

// GroupOf returns the id of the deployment group that an app is a colour of, or "". Each cluster has its own groups.
func GroupOf(def *marathon.App) string {
	if group := zdd.GroupID(def.Labels); group != "" {
		return appid.In(appid.Cluster(def.ID), group)
	}
	return ""
}

// Input is all that a build depends on.
type Input struct {
	// Apps are in Marathon's order. One that has not changed must be the same pointer as before.
	Apps  []*labels.App
	Certs []string
	ACME  haproxy.ACMECerts
	// Partial is set while the apps of a cluster are expected any moment.
	Partial bool
	// Shifts are the shares that an operator has set, by app.
	Shifts map[string]float64
	// Feedback may be nil.
	Feedback *Feedback
}

// A Builder builds configs. It is not safe for concurrent use; its results are.
type Builder struct {
	options Options
	apps    map[name]*App
	last    *Result
}

// A name tells a deployment group from an app of the same id.
type name struct {
	id    string
	group bool
}

// New returns a builder that has built nothing yet.
func New(options Options) *Builder {
	options.Labels.TCPVHosts = options.Renderer.RoutesTCP()
	return &Builder{options: options, apps: map[name]*App{}, last: &Result{}}
}

// Build returns the config for the input. The result depends on nothing else.
func (b *Builder) Build(in Input) *Result {
	feedback := cmp.Or(in.Feedback, noFeedback)
	result := &Result{Apps: b.mergeAll(in.Apps), Partial: in.Partial, input: in.Apps, options: b.options, feedback: feedback,
		machine: haproxy.Machine{Certs: in.Certs, ACME: in.ACME, Busy: feedback.Busy, Holders: feedback.Memory.Holders, Shifts: in.Shifts}}
	for i, assigned := range b.options.assignPorts(result.Apps) {
		result.Apps[i] = b.update(result.Apps[i], assigned, feedback)
	}
	slices.SortStableFunc(result.Apps, func(a, b *App) int { return cmp.Compare(a.name.id, b.name.id) })
	b.prune(result.Apps)
	result.Config = result.render(b.last.Config, func(app *App) *haproxy.App { return app.rendered })
	b.last = result
	return result
}

// mergeAll returns the ordinary apps in Marathon's order, and then the deployment groups.
func (b *Builder) mergeAll(apps []*labels.App) []*App {
	merged := make([]*App, 0, len(apps))
	add := func(n name, sources []*labels.App) {
		if n.id != "/"+b.options.FrameworkName {
			merged = append(merged, b.merge(n, sources))
		}
	}
	var groups []string
	colours := map[string][]*labels.App{}
	for i, app := range apps {
		group := GroupOf(app.Definition)
		if group == "" {
			add(name{id: app.Definition.ID}, apps[i:i+1])
			continue
		}
		if colours[group] == nil {
			groups = append(groups, group)
		}
		colours[group] = append(colours[group], app)
	}
	for _, group := range groups {
		add(name{group, true}, colours[group])
	}
	return merged
}

// merge returns the app of the last build if its sources are the same, and else one that is yet to be read.
func (b *Builder) merge(n name, sources []*labels.App) *App {
	if previous := b.apps[n]; previous != nil && slices.Equal(previous.Sources, sources) {
		return previous
	}
	app := &App{name: n, Sources: slices.Clone(sources), merged: *sources[0]}
	if n.group {
		colours := make([]labels.App, len(sources))
		for i, source := range sources {
			colours[i] = *source
		}
		app.merged, app.mergeProblems = zdd.Merge(colours)
	}
	app.merged.WantsTasks = b.options.AwaitTasks && hasInstances(sources)
	return app
}

func hasInstances(sources []*labels.App) bool {
	return slices.ContainsFunc(sources, func(source *labels.App) bool { return source.Definition.Instances > 0 })
}

// update returns the same pointer if nothing about the app has changed.
func (b *Builder) update(merged *App, assigned []int, feedback *Feedback) *App {
	app := merged
	if app.own == nil || !slices.Equal(assigned, app.assigned) {
		app = b.read(*app, assigned, b.apps[app.name])
	}
	if app.feedback != feedback {
		app = b.decide(*app, feedback)
	}
	if app != merged {
		b.apps[app.name] = app
	}
	return app
}

func (b *Builder) prune(current []*App) {
	if len(b.apps) > len(current) {
		keep := make(map[*App]bool, len(current))
		for _, app := range current {
			keep[app] = true
		}
		maps.DeleteFunc(b.apps, func(_ name, app *App) bool { return !keep[app] })
	}
}
