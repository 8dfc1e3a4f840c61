// Package orders holds what an operator has told a running balancer to do, whatever
// Marathon says: to freeze the apps, to drain tasks, or to shift a share. It does no I/O.
package orders

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// Orders are those that stand. A value is never changed once made, and nil is none.
// Its JSON is stored in the state folder.
type Orders struct {
	Freeze *Freeze `json:"freeze,omitzero"`
	// ClusterFreezes are those of single clusters, by the operator's word for each.
	ClusterFreezes map[string]*Freeze `json:"clusterFreezes,omitempty"`
	// Tasks holds the app of each drained task, by the task's id.
	Tasks map[string]string `json:"tasks,omitempty"`
	// Agents are drained, by lower-case name or by address.
	Agents []string `json:"agents,omitempty"`
	// Shifts holds the percentage that replaces an app's TRAFFIC_PERCENT, by its id.
	Shifts map[string]float64 `json:"shifts,omitempty"`
}

// A Freeze keeps the apps as they were.
type Freeze struct {
	// Until is zero if only a thaw ends it.
	Until time.Time `json:"until,omitzero"`
	// Apps are in Marathon's order.
	Apps []FrozenApp `json:"apps"`
}

// A FrozenApp is an app at the start of a freeze.
type FrozenApp struct {
	Definition *marathon.App `json:"definition"`
	// Served is set if it was in the config. Only then do its tasks get requests.
	Served bool `json:"served"`
	// HadTasks matters for any app, since those with tasks use up service ports.
	HadTasks bool `json:"hadTasks"`
}

// A Summary is the orders as the status shows them.
type Summary struct {
	Frozen         bool            `json:"frozen"`
	FrozenUntil    *time.Time      `json:"frozenUntil"`
	FrozenClusters []FrozenCluster `json:"frozenClusters"`
	DrainedTasks   []string        `json:"drainedTasks"`
	DrainedAgents  []string        `json:"drainedAgents"`
	Shifts         []Shift         `json:"shifts"`
}

// A Shift is the share that an operator has given an app.
type Shift struct {
	App     string  `json:"app"`
	Percent float64 `json:"percent"`
}

// Summary leaves out the frozen definitions, whose labels can hold secrets.
func (o *Orders) Summary() Summary {
	if o == nil {
		return Summary{}
	}
	s := Summary{Frozen: o.Frozen(), DrainedTasks: slices.Sorted(maps.Keys(o.Tasks)), DrainedAgents: o.Agents}
	for _, app := range slices.Sorted(maps.Keys(o.Shifts)) {
		s.Shifts = append(s.Shifts, Shift{app, o.Shifts[app]})
	}
	s.FrozenUntil = o.Freeze.end()
	for name, freeze := range o.clusterFreezes() {
		s.FrozenClusters = append(s.FrozenClusters, FrozenCluster{name, freeze.end()})
	}
	return s
}

// Frozen reports whether a freeze of all clusters stands.
func (o *Orders) Frozen() bool { return o != nil && o.Freeze != nil }

// ThawAt returns when the next freeze ends by itself, or zero.
func (o *Orders) ThawAt() (at time.Time) {
	if o == nil {
		return at
	}
	if o.Frozen() {
		at = o.Freeze.Until
	}
	for _, freeze := range o.clusterFreezes() {
		at = schedule.Earliest(at, freeze.Until)
	}
	return at
}

// ShiftsByApp returns the Shifts, which must not be changed.
func (o *Orders) ShiftsByApp() map[string]float64 {
	if o == nil {
		return nil
	}
	return o.Shifts
}

// Drains reports whether a task, or its agent, is drained.
func (o *Orders) Drains(task labels.Task) bool {
	if o == nil {
		return false
	}
	return o.Tasks[task.ID] != "" || runsOn(task, o.Agents)
}

func runsOn(task labels.Task, agents []string) bool {
	return slices.ContainsFunc(agents, func(agent string) bool {
		return strings.EqualFold(agent, task.Host) || agent == task.Addr.String()
	})
}

// edited returns a changed copy, or nil if no order is left.
func (o *Orders) edited(edit func(*Orders)) *Orders {
	next := &Orders{ClusterFreezes: map[string]*Freeze{}, Tasks: map[string]string{}, Shifts: map[string]float64{}}
	if o != nil {
		next.Freeze, next.Agents = o.Freeze, slices.Clone(o.Agents)
		maps.Copy(next.Tasks, o.Tasks)
		maps.Copy(next.Shifts, o.Shifts)
		maps.Insert(next.ClusterFreezes, o.clusterFreezes())
	}
	if edit(next); next.Freeze == nil && len(next.ClusterFreezes)+len(next.Tasks)+len(next.Agents)+len(next.Shifts) == 0 {
		return nil
	}
	slices.Sort(next.Agents)
	next.Agents = slices.Compact(next.Agents)
	return next
}

// Current returns the orders without those that have run their course: a freeze whose
// time is up, and the drain of a task that its app no longer has. If there are none, it returns o.
func (o *Orders) Current(apps []*labels.App, now time.Time) *Orders {
	if o == nil {
		return nil
	}
	var gone []string
	for task, appID := range o.Tasks {
		// An app that is missing may only be left out of a list.
		i := slices.IndexFunc(apps, func(app *labels.App) bool { return app.Definition.ID == appID })
		if i >= 0 && len(apps[i].Tasks) > 0 && !slices.ContainsFunc(apps[i].Tasks, func(t labels.Task) bool { return t.ID == task }) {
			gone = append(gone, task)
		}
	}
	thaws := !o.ThawAt().IsZero() && !now.Before(o.ThawAt())
	if gone == nil && !thaws {
		return o
	}
	return o.edited(func(next *Orders) {
		for _, task := range gone {
			delete(next.Tasks, task)
		}
		if next.Freeze.isOver(now) {
			next.Freeze = nil
		}
		maps.DeleteFunc(next.ClusterFreezes, func(_ string, f *Freeze) bool { return f.isOver(now) })
	})
}
