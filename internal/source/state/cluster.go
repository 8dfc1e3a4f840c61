// Package state holds what the balancer knows of the cluster: the apps, which of
// their tasks may be served, and the agents' addresses. One goroutine owns a
// Cluster; the apps that it hands out are never changed afterwards.
package state

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// Options say which tasks are served.
type Options struct {
	// HealthCheck serves only the tasks that Marathon calls healthy.
	HealthCheck bool
	// AllHealthChecks counts a task as unhealthy if any of its checks fails, and not only if all do.
	AllHealthChecks bool
	IgnoreReadiness bool
	// VersionWait is how long a task is out while its definition is being fetched. It is
	// 0 for a caller that makes no VersionRequests.
	VersionWait time.Duration
	// CacheCapacity bounds what is remembered of tasks and agents that are no longer listed.
	CacheCapacity int
	// MayServe tells by its labels whether we may serve an app. No lookup or poll is made for others.
	MayServe func(labels map[string]string) bool
	// InGroups narrows MayServe to the apps that count as served in a Loss. It may be nil.
	InGroups func(labels map[string]string) bool
	// TakesPorts tells whether an app takes service ports from others while it has tasks, even if we
	// do not serve it. It may be nil.
	TakesPorts func(*marathon.App) bool
	// AddressLifetime is how long a lookup's answer is used before the next lookup. 0 means 30 s.
	AddressLifetime time.Duration
	// LastAddress returns an agent's address from before a restart. It may be nil.
	LastAddress func(host string) netip.Addr
}

// A Stamp orders what we learn. Take one when a request starts: its answer
// is at least that new, and loses to anything with a later stamp.
type Stamp uint64

// A Kind is apps or pods, which Marathon lists apart.
type Kind int

// The two lists.
const (
	Apps Kind = iota
	Pods
)

// A Cluster is the apps and pods of one Marathon.
type Cluster struct {
	options Options
	clock   Stamp
	// reconnected is the stamp of the last reconnect. Any app fetched before it may be out of date.
	reconnected Stamp
	records     map[string]*record
	lists       [2]list
	// kills holds, by app, the deaths that no later fetch has confirmed or denied.
	kills map[string]kills
	// deaths holds the latest kills for longer, by the id that the event gave. They outrank any fetch.
	deaths *lru.Cache[string, kill]
	// incomplete has the records that lack a definition, each with its last answer.
	incomplete map[*record]answer
	// health holds the last results of tasks that left the list. Those of listed tasks are in their records.
	health    *lru.Cache[string, lastHealth]
	addresses *addresses
	// mayClash is set when two tasks may have come to have one address.
	mayClash bool
	// held has the records whose published app is an earlier one, and until when at most, or zero.
	held map[*record]time.Time
	// skipped has the unserved records whose news we have not fetched, and whether that came since the last call of Rivals.
	skipped map[*record]bool
}

type list struct {
	stamp Stamp
	order []*record
}

// An answer is what one fetch said of an app.
type answer struct {
	app       marathon.App
	stamp     Stamp
	firstList bool
}

// A record is what we know of one app or pod.
type record struct {
	id    string
	kind  Kind
	stamp Stamp
	// staleSince is the stamp of the last event about one of its tasks. The record is
	// out of date while that is later than stamp.
	staleSince Stamp
	// terminated is the stamp of the last event that said that the app is gone.
	terminated Stamp
	// missing is set from the first short list that lacked the served app, until a list has it or is accepted.
	missing bool
	// app is nil for an app that was deleted after the last list that was accepted.
	app *labels.App
	// published is what Apps hands out: app, or an earlier one while app waits for a lookup or a definition.
	published *labels.App
	// history belongs to app.Tasks, by index.
	history  []history
	versions versions
	mayServe bool
	// coldStart is set from the first list until any task of the app has a health result.
	coldStart bool
	poll      time.Duration
}

// New returns a cluster of which nothing is known yet.
func New(options Options) *Cluster {
	capacity := max(options.CacheCapacity, 1)
	health, _ := lru.New[string, lastHealth](capacity) // fails only for a size below 1
	deaths, _ := lru.New[string, kill](maxDeaths)
	return &Cluster{
		options: options, records: map[string]*record{}, kills: map[string]kills{}, held: map[*record]time.Time{},
		deaths: deaths, incomplete: map[*record]answer{}, skipped: map[*record]bool{},
		health: health, addresses: newAddresses(capacity, cmp.Or(options.AddressLifetime, addressLifetime), options.LastAddress),
	}
}

// NewStamp returns a stamp later than all before it.
func (c *Cluster) NewStamp() Stamp {
	c.clock++
	return c.clock
}

// SetList takes in Marathon's whole list of apps or of pods.
func (c *Cluster) SetList(kind Kind, stamp Stamp, apps []marathon.App, now time.Time) {
	c.setList(kind, stamp, apps, false, now)
}

func (c *Cluster) setList(kind Kind, stamp Stamp, apps []marathon.App, short bool, now time.Time) {
	previous := c.lists[kind]
	if stamp < previous.stamp {
		return
	}
	next := list{stamp: stamp, order: make([]*record, 0, len(apps))}
	listed := make(map[*record]bool, len(apps))
	for i := range apps {
		r := c.record(kind, apps[i].ID)
		lacks := short && !r.isShownBy(&apps[i])
		keep := lacks && r.stamp < stamp && c.stillServes(r)
		r.missing = keep || lacks && r.missing
		if r.stamp < stamp && !keep {
			r.kind, r.coldStart = kind, r.coldStart || previous.stamp == 0
			c.update(r, answer{apps[i], stamp, previous.stamp == 0}, now)
		}
		if r.kind == kind && !listed[r] {
			listed[r] = true
			next.order = append(next.order, r)
		}
	}
	for _, r := range previous.order {
		switch {
		case listed[r] || r.kind != kind:
		case r.stamp > stamp:
			r.missing = r.missing && short
			next.order = append(next.order, r)
		case short:
			r.missing = r.missing || c.stillServes(r)
			if r.isTerminated() {
				c.clear(r, stamp)
			}
			next.order = append(next.order, r)
		default:
			c.cacheHealthOf(r)
			delete(c.records, r.id)
			delete(c.incomplete, r)
		}
	}
	c.lists[kind] = next
	if kind == Apps {
		c.forgetUnused(stamp, now)
	}
}

// forgetUnused drops the kills and agents that have no task after a whole list of apps.
func (c *Cluster) forgetUnused(stamp Stamp, now time.Time) {
	for id := range c.kills {
		if c.records[id] == nil {
			c.forgetKills(id, stamp)
		}
	}
	c.addresses.listedAt = now
	for _, r := range c.records {
		if r.stamp != stamp { // a pod, or an app of which we know something newer
			c.addresses.retain(r, now)
		}
	}
}

func (c *Cluster) record(kind Kind, id string) *record {
	if c.records[id] == nil {
		c.records[id] = &record{id: id, kind: kind}
	}
	return c.records[id]
}

// recordInList returns an app's record, which joins the end of the list if it is new.
func (c *Cluster) recordInList(id string) *record {
	if c.records[id] == nil {
		c.lists[Apps].order = append(c.lists[Apps].order, c.record(Apps, id))
	}
	return c.records[id]
}

// SetApp takes in one app, and reports whether that changed anything. Before
// the first list it does nothing.
func (c *Cluster) SetApp(stamp Stamp, app marathon.App, now time.Time) bool {
	if !c.Listed(Apps) || stamp < c.lists[Apps].stamp {
		return false
	}
	r := c.recordInList(app.ID)
	before := r.app
	// An answer without tasks is no better than the short list was.
	if r.stamp < stamp && r.kind == Apps && (!r.missing || r.isShownBy(&app) || !c.stillServes(r)) {
		c.update(r, answer{app: app, stamp: stamp}, now)
	}
	return r.app != before
}

// Delete takes in that an app is gone. It stays so until a fetch with a later stamp lists it.
func (c *Cluster) Delete(stamp Stamp, id string) (changed bool) {
	if stamp < c.lists[Apps].stamp {
		return false
	}
	r := c.recordInList(id)
	if stamp < r.stamp || r.kind != Apps {
		return false
	}
	changed = r.app != nil
	c.clear(r, stamp)
	return changed
}

func (c *Cluster) clear(r *record, stamp Stamp) {
	c.cacheHealthOf(r)
	delete(c.incomplete, r)
	r.app, r.published, r.history, r.versions, r.poll, r.stamp = nil, nil, nil, versions{}, 0, stamp
}

func (c *Cluster) update(r *record, a answer, now time.Time) {
	if r.stamp == 0 { // new, or restored from an earlier run
		r.app, r.published, r.history = nil, nil, nil
	}
	c.forgetKills(r.id, a.stamp)
	r.stamp, r.mayServe = a.stamp, c.options.MayServe(a.app.Labels)
	tasks := make([]labels.Task, len(a.app.Tasks))
	for i, task := range a.app.Tasks {
		c.kills[r.id].apply(&task)
		c.applyDeath(&task)
		if c.options.AllHealthChecks && task.Failing {
			task.Healthy = marathon.No
		}
		tasks[i].Task = task
	}
	def := r.definition(&a.app)
	c.define(r, def, tasks, now)
	if len(r.versions.missing) > 0 {
		c.incomplete[r] = a
	} else {
		delete(c.incomplete, r)
	}
	c.setTasks(r, def, tasks, a.firstList, now)
	c.publish(r)
	c.mayClash = true
}

// definition returns the app without its tasks: the same pointer as before if nothing changed.
func (r *record) definition(app *marathon.App) *marathon.App {
	if r.app != nil && sameDefinition(r.app.Definition, app) {
		return r.app.Definition
	}
	def := *app
	def.Tasks = nil
	return &def
}

// setApp keeps the same pointer if nothing changed.
func (r *record) setApp(def *marathon.App, tasks []labels.Task) {
	if r.app == nil || r.app.Definition != def || !slices.EqualFunc(r.app.Tasks, tasks, sameTask) {
		r.app = &labels.App{Definition: def, Tasks: tasks}
	}
}

// Apps returns the apps and then the pods, in Marathon's order. One that has not
// changed is the same pointer as before.
func (c *Cluster) Apps() []*labels.App {
	apps := make([]*labels.App, 0, len(c.records))
	for kind, list := range c.lists {
		for _, r := range list.order {
			if r.app != nil && r.kind == Kind(kind) {
				apps = append(apps, r.published)
			}
		}
	}
	return apps
}

// Listed reports whether a whole list of that kind has been taken in.
func (c *Cluster) Listed(kind Kind) bool { return c.lists[kind].stamp != 0 }

// Has reports whether any app or pod of that kind is known.
func (c *Cluster) Has(kind Kind) bool {
	return slices.ContainsFunc(c.lists[kind].order, func(r *record) bool { return r.app != nil && r.kind == kind })
}

// KindOf returns an id's kind. An unknown id counts as an app.
func (c *Cluster) KindOf(id string) Kind {
	if r := c.records[id]; r != nil && r.app != nil {
		return r.kind
	}
	return Apps
}

// Polls says, by id, how soon to fetch again those of a kind that await results which no event will announce.
func (c *Cluster) Polls(kind Kind) map[string]time.Duration {
	polls := map[string]time.Duration{}
	for _, r := range c.lists[kind].order {
		if r.kind == kind && r.poll != 0 {
			polls[r.id] = r.poll
		}
	}
	return polls
}
