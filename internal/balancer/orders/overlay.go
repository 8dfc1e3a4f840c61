package orders

import (
	"cmp"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/labels"
)

const outFrozen = "the balancer is frozen, and did not serve its app before"

// An Overlay lays orders over the apps of the sources. As they do, it returns the same
// pointer for an app that has not changed. The zero value is ready for use.
type Overlay struct {
	orders *Orders
	byID   map[string]overlaid
}

// overlaid is what became of a source's app, which is nil if the source lacks it.
type overlaid struct{ source, result *labels.App }

// Apply returns the apps as the orders have them.
func (v *Overlay) Apply(o *Orders, apps []*labels.App) []*labels.App {
	earlier := v.byID
	if o != v.orders {
		earlier = nil
	}
	if v.orders, v.byID = o, nil; o == nil {
		return apps
	}
	v.byID = make(map[string]overlaid, len(apps))
	result := make([]*labels.App, 0, len(apps))
	add := func(id string, source *labels.App, derive func() *labels.App) {
		known, ok := earlier[id]
		if !ok || known.source != source {
			known = overlaid{source, o.drained(derive())}
		}
		v.byID[id], result = known, append(result, known.result)
	}
	current := map[string]*labels.App{}
	for _, app := range apps {
		if id := app.Definition.ID; o.Freezes(appid.Cluster(id)) {
			current[id] = app
		} else {
			add(id, app, func() *labels.App { return app })
		}
	}
	for _, frozen := range o.frozenApps() {
		if frozen.Definition == nil { // the stored file was edited
			continue
		}
		app := current[frozen.Definition.ID]
		add(frozen.Definition.ID, app, func() *labels.App { return frozen.withTasksOf(app) })
	}
	return result
}

func (o *Orders) drained(app *labels.App) *labels.App {
	if !slices.ContainsFunc(app.Tasks, o.Drains) {
		return app
	}
	tasks := slices.Clone(app.Tasks)
	for i := range tasks {
		if o.Drains(tasks[i]) {
			tasks[i].Draining, tasks[i].DrainOrdered = true, true
		}
	}
	return &labels.App{Definition: app.Definition, Tasks: tasks}
}

// withTasksOf gives the frozen definition the tasks that its app has now. That may be nil.
func (f FrozenApp) withTasksOf(app *labels.App) *labels.App {
	if app == nil || !f.Served && !f.HadTasks {
		return &labels.App{Definition: f.Definition}
	}
	def, now, tasks := *f.Definition, app.Definition, slices.Clone(app.Tasks)
	if f.Served && now.Instances > 0 { // a deployment group drains by these
		def.Instances, def.ScaledAt = now.Instances, now.ScaledAt
	}
	for i := range tasks {
		task := &tasks[i]
		if own := cmp.Or(task.Definition, now); labels.SameRouting(own, &def) {
			task.Definition = nil
		} else {
			task.Definition = own
		}
		if !f.Served {
			task.Out = outFrozen
		}
	}
	return &labels.App{Definition: &def, Tasks: tasks}
}
