package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/zdd"
)

// A view is the result of one poll of Marathon and the balancers.
type view struct {
	// grow is the colour that takes over, and shrink the one that gives way.
	grow, shrink colour
	// flipped is set while the balancers treat shrink as the new colour, because
	// it was scaled last. That is so after every kill, and at the start of a
	// rollback.
	flipped bool
	// stuck is set if scaling grow would not flip the roles back.
	stuck bool
	// reloading names a balancer that has old workers, if any has.
	reloading string
	// noPIDs is set if some balancer does not list its processes, so that its old
	// workers cannot be seen.
	noPIDs bool
	// untried is set while the balancers are yet to show that they accept grow's labels.
	untried bool
	// refusal quotes a balancer's error that is not shrink's fault, if any has one.
	refusal string
	// lagging names a balancer whose status is behind Marathon, if any is.
	lagging string
	// unserved is set while every balancer excludes the group for shrink's labels.
	unserved bool
	// overdue is set once the present wait has lasted --max-wait.
	overdue bool
}

// A colour is an app with the tasks that are not dying.
type colour struct {
	id        string
	instances int
	tasks     []task
	deploying bool
	// dying is set while tasks are being killed.
	dying   bool
	deleted bool
}

// A task combines what Marathon and all balancers report about one task.
type task struct {
	id string
	// notServing says why it does not serve on every balancer, and is empty if it does.
	notServing string
	// healthy is set if Marathon calls it healthy.
	healthy bool
	// shouldDrain is set if zdd.Merge drains it, whether or not the balancers
	// have done so yet.
	shouldDrain bool
	// Each of these is set if it holds for any of its ports on any balancer:
	getsRequests  bool
	confirmedUp   bool // gets requests, and not only because its health check has not failed yet
	inMaintenance bool
	busy          bool // has open or queued requests
	unlisted      bool
}

func (t task) serves() bool    { return t.notServing == "" }
func (t task) isToDrain() bool { return t.shouldDrain }

func (c colour) where(holds func(task) bool) []task {
	return slices.DeleteFunc(slices.Clone(c.tasks), func(t task) bool { return !holds(t) })
}

func (c colour) count(holds func(task) bool) int { return len(c.where(holds)) }

// newView works out the colours' roles, and which tasks should drain, as a
// balancer would. shrink is nil once it is deleted.
func newView(grow app, shrink *app, reports []report) view {
	v := view{grow: newColour(grow, reports), shrink: colour{deleted: true}}
	for _, r := range reports {
		if v.noPIDs = v.noPIDs || r.noPIDs; r.oldWorkers > 0 {
			v.reloading = r.balancer
		}
	}
	if shrink == nil {
		return v
	}
	v.shrink = newColour(*shrink, reports)
	growing, shrinking := withKnownHealth(grow.App, v.grow), withKnownHealth(shrink.App, v.shrink)
	merged := merge(growing, shrinking)
	for _, t := range merged.Tasks {
		if t.Draining {
			v.grow.markToDrain(t.ID)
			v.shrink.markToDrain(t.ID)
		}
	}
	v.flipped = isOld(merged, growing)
	growing.Definition.ScaledAt = shrinking.Definition.ScaledAt.Add(time.Second)
	v.stuck = isOld(merge(growing, shrinking), growing)
	return v
}

// merge passes the colours in the order of their ids, as Marathon lists them.
func merge(colours ...labels.App) labels.App {
	slices.SortFunc(colours, func(a, b labels.App) int { return cmp.Compare(a.Definition.ID, b.Definition.ID) })
	merged, _ := zdd.Merge(colours)
	return merged
}

// isOld reports whether a is the old colour, which is the one whose definition
// the merged app has.
func isOld(merged, a labels.App) bool {
	return maps.Equal(merged.Definition.Labels, a.Definition.Labels) && merged.Definition.ScaledAt.Equal(a.Definition.ScaledAt)
}

// withKnownHealth returns a copy of an app in which every serving task is
// healthy. A Marathon election erases health results, but the balancers
// remember them.
func withKnownHealth(a labels.App, c colour) labels.App {
	a = labels.App{Definition: new(*a.Definition), Tasks: slices.Clone(a.Tasks)}
	for i, t := range a.Tasks {
		if slices.ContainsFunc(c.tasks, func(seen task) bool { return seen.id == t.ID && seen.serves() }) {
			a.Tasks[i].Healthy = marathon.Yes
		}
	}
	return a
}

func (c colour) markToDrain(id string) {
	if i := slices.IndexFunc(c.tasks, func(t task) bool { return t.id == id }); i >= 0 {
		c.tasks[i].shouldDrain = true
	}
}

func newColour(a app, reports []report) colour {
	c := colour{id: a.id(), instances: a.instances(), deploying: a.deploying}
	for _, t := range a.Tasks {
		switch t.State {
		case "", "TASK_STAGING", "TASK_STARTING", "TASK_RUNNING", "TASK_LOST", "TASK_UNREACHABLE":
			c.tasks = append(c.tasks, newTask(t, len(a.Definition.HealthChecks) > 0, reports))
		case "TASK_KILLING":
			c.dying = true
		}
	}
	// Without Marathon's task_killing feature, a dying task reads as running.
	c.dying = c.dying || len(c.tasks) > c.instances
	slices.SortFunc(c.tasks, func(a, b task) int { return cmp.Compare(a.id, b.id) })
	return c
}

func newTask(from labels.Task, checked bool, reports []report) task {
	running := from.State == "" || from.State == "TASK_RUNNING"
	t := task{id: from.ID, healthy: running && (!checked || from.Healthy == marathon.Yes)}
	switch {
	case !running:
		t.notServing = "its state is " + from.State
	case checked && from.Healthy == marathon.No:
		t.notServing = "Marathon reports it as unhealthy"
	default:
		t.notServing = from.Why()
	}
	for _, r := range reports {
		servers := r.serversOf(from)
		if len(servers) == 0 {
			t.unlisted, t.notServing = true, cmp.Or(t.notServing, "the balancer at "+r.balancer+" does not list it")
		}
		for _, server := range servers {
			t.add(server, r.balancer)
		}
	}
	return t
}

func (t *task) add(server stats.Server, balancer string) {
	t.getsRequests = t.getsRequests || server.State != stats.Down && server.State != stats.Maint
	t.confirmedUp = t.confirmedUp || server.State == stats.Up || server.State == stats.Sticky
	t.inMaintenance = t.inMaintenance || server.State == stats.Maint
	t.busy = t.busy || server.Pending > 0
	if server.State != stats.Up && server.State != stats.Unconfirmed {
		t.notServing = cmp.Or(t.notServing, fmt.Sprintf("%s/%s is not up on the balancer at %s", server.Backend, server.Name, balancer))
	}
}

// serversOf returns a task's rows. A balancer may expose only some of its ports.
func (r report) serversOf(t labels.Task) (servers []stats.Server) {
	for _, port := range t.Ports {
		servers = append(servers, r.servers[labels.ServerName(t.Host, netip.AddrPortFrom(t.Addr, uint16(port)))]...)
	}
	return servers
}
