package source

import (
	"net/netip"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
)

// A Union joins the latest snapshots of several clusters. They can share agents, so it does
// between them what each does within itself: a task that may be dead loses its address once
// another task has it. The zero value is ready for use.
type Union struct {
	// displaced holds the tasks that have lost their address, for as long as they are in doubt.
	displaced map[taskName]bool
	// copies keeps the pointer of an app that has such tasks, while nothing changes.
	copies map[*labels.App]*labels.App
}

// Apps returns the apps of all snapshots, in their order.
func (u *Union) Apps(snapshots []Snapshot) (apps []*labels.App) {
	for _, s := range snapshots {
		apps = append(apps, s.Apps...)
	}
	if len(snapshots) < 2 {
		return apps
	}
	u.displace(snapshots)
	earlier := u.copies
	u.copies = map[*labels.App]*labels.App{}
	for i, app := range apps {
		if len(u.displaced) > 0 && slices.ContainsFunc(app.Tasks, func(t labels.Task) bool { return u.displaced[taskName{app.Definition.ID, t.ID}] }) {
			apps[i] = u.withoutDisplaced(app, earlier[app])
			u.copies[app] = apps[i]
		}
	}
	return apps
}

// A clusterTask is a task with the place of its snapshot.
type clusterTask struct {
	*labels.Task
	name    taskName
	cluster int
}

func (u *Union) displace(snapshots []Snapshot) {
	doubted, displaced := map[netip.AddrPort][]clusterTask{}, map[taskName]bool{}
	eachAddress(snapshots, true, func(t clusterTask, at netip.AddrPort) {
		if doubted[at] = append(doubted[at], t); u.displaced[t.name] {
			displaced[t.name] = true
		}
	})
	if u.displaced = displaced; len(doubted) == 0 {
		return
	}
	eachAddress(snapshots, false, func(rival clusterTask, at netip.AddrPort) {
		for _, t := range doubted[at] {
			// Two clusters can list one process, which then has not taken the address from itself.
			isOlder := !rival.StartedAt.IsZero() && !rival.StartedAt.After(t.StartedAt)
			if rival.cluster != t.cluster && !isOlder {
				displaced[t.name] = true
			}
		}
	})
}

// eachAddress visits the addresses of the tasks that may be dead, or of all others.
func eachAddress(snapshots []Snapshot, mayBeDead bool, visit func(clusterTask, netip.AddrPort)) {
	for cluster, s := range snapshots {
		for _, app := range s.Apps {
			for i := range app.Tasks {
				task := &app.Tasks[i]
				if mayBeDead != (s.Stale || state.MayBeDead(task)) || !task.Addr.IsValid() {
					continue
				}
				for _, port := range task.Ports {
					if port != 0 {
						visit(clusterTask{task, taskName{app.Definition.ID, task.ID}, cluster}, netip.AddrPortFrom(task.Addr, uint16(port)))
					}
				}
			}
		}
	}
}

// withoutDisplaced returns earlier, which may be nil, if that lacks the same addresses.
func (u *Union) withoutDisplaced(app, earlier *labels.App) *labels.App {
	tasks := slices.Clone(app.Tasks)
	for i := range tasks {
		if u.displaced[taskName{app.Definition.ID, tasks[i].ID}] {
			tasks[i].Addr, tasks[i].Out = netip.Addr{}, "a task of another cluster has had its address"
		}
	}
	if earlier != nil && slices.EqualFunc(tasks, earlier.Tasks, func(a, b labels.Task) bool { return a.Addr == b.Addr }) {
		return earlier
	}
	return &labels.App{Definition: app.Definition, Tasks: tasks}
}
