// Package plan compares the config that HAProxy runs with the desired one, and says
// how to get from one to the other. It does no I/O.
package plan

import (
	"cmp"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A Plan takes a running HAProxy from one document towards another. Servers and the
// entries of maps change by operations over the socket; every other change takes a reload.
type Plan struct {
	// Ops can be done now, even if a reload has to follow. Those of one backend
	// stand together, and bring servers in before they take any out.
	Ops []ServerOp
	// MapOps go first, since a new server's health check may look up its entry.
	MapOps []MapOp
	// Swaps go last. There are none if a reload has to follow, since an entry may need what that brings.
	Swaps []MapSwap
	// Reload is the reason why the operations are not enough, or empty.
	Reload string
	// Urgent is set if a backend has no lasting server until that reload.
	Urgent bool
	// After is what runs once the operations are done: the desired document itself if
	// they are enough, and otherwise a valid config between the two.
	After *conf.Document
}

// Diff plans the way from the running document to the desired one. It reads only
// the sections that the two do not share.
func Diff(running, desired *conf.Document, v conf.Version) Plan {
	return DiffWith(running, desired, Options{Version: v})
}

// Options tell DiffWith what the two documents do not show.
type Options struct {
	Version conf.Version
	// Refused lists the backends in which HAProxy has refused an operation. They are
	// planned as if they needed a reload, but the reason is left to the caller.
	Refused []string
	// FateOf may be nil. Then a server that the desired document has nowhere counts as Dead.
	FateOf FateOf
}

// DiffWith is Diff with more to go on.
func DiffWith(running, desired *conf.Document, o Options) Plan {
	if o.FateOf == nil {
		o.FateOf = fatesIn(desired, o.Version)
	}
	d := differ{Options: o, reader: conf.BackendReader{Version: o.Version}, matcher: matcher{running: running.Sections, desired: desired.Sections}}
	for i, old := range running.Sections {
		d.reader.Pass(old)
		if next := d.match(old); next != old {
			d.compare(i, old, next)
		}
	}
	swaps, mapReason := mapSwaps(running.Maps, desired.Maps)
	reason := cmp.Or(d.difference(), d.reason, mapReason)
	mapOps, maps := entryOps(running.Maps, desired.Maps)
	if reason == "" && len(d.stale) == 0 {
		return Plan{Ops: d.ops, MapOps: mapOps, Swaps: swaps, After: desired}
	}
	if pinned := d.pinned(); len(pinned) > 0 {
		o.Refused = append(pinned, o.Refused...)
		return DiffWith(running, desired, o)
	}
	after := running
	if len(d.updates)+len(mapOps) > 0 {
		after = &conf.Document{Sections: slices.Clone(running.Sections), Maps: maps}
		for _, u := range d.updates {
			after.Sections[u.at] = u.section
		}
	}
	return Plan{Ops: d.ops, MapOps: mapOps, Reload: reason, Urgent: d.urgent, After: after}
}

type differ struct {
	Options
	matcher
	reader conf.BackendReader

	ops     []ServerOp
	reason  string
	urgent  bool
	updates []update        // what the operations make of the running sections
	stale   []*conf.Section // running sections that stay until the reload
}

type update struct {
	at      int
	section *conf.Section
}

func (d *differ) compare(at int, old, next *conf.Section) {
	switch {
	case next == nil && old.IsBackend():
		d.drainAhead(at, old, vanishedDrains(d.reader.Read(old), d.FateOf))
	case next == nil:
		d.stale = append(d.stale, old)
	case sameWords(old, next):
		d.updates = append(d.updates, update{at, next})
	case old.IsBackend():
		d.compareBackends(at, old, next)
	default:
		d.stale, d.reason = append(d.stale, old), cmp.Or(d.reason, titleOf(old)+" changed")
	}
}

func (d *differ) compareBackends(at int, old, next *conf.Section) {
	running, desired := d.reader.Read(old), d.reader.Read(next)
	ops, reason := serverOps(running, desired)
	if reason != "" {
		d.reason = cmp.Or(d.reason, titleOf(old)+": "+reason)
	}
	if reason != "" || len(ops) > 0 && slices.Contains(d.Refused, old.Name) {
		d.drainAhead(at, old, changedDrains(running, desired, d.FateOf))
		return
	}
	d.ops, d.updates = append(d.ops, ops...), append(d.updates, update{at, next})
}

// drainAhead notes a backend that stays until the reload, less the servers that must not.
func (d *differ) drainAhead(at int, old *conf.Section, ahead drains) {
	d.stale, d.urgent = append(d.stale, old), d.urgent || ahead.urgent
	if len(ahead.servers) > 0 {
		next, ops := withDrains(old, ahead.servers)
		d.ops, d.updates = append(d.ops, ops...), append(d.updates, update{at, next})
	}
}

// pinned lists the backends that would lose a server which a stale section still
// names, in "track" or a fetch such as srv_is_up. That config would not load.
func (d *differ) pinned() (backends []string) {
	var references []*conf.Section
	for _, s := range d.stale {
		if s.Contains("track") || s.Contains("srv_") {
			references = append(references, s)
		}
	}
	for _, op := range d.ops {
		names := func(s *conf.Section) bool { return s.Contains(op.Backend + "/" + op.Server.Name) }
		if op.Action == Remove && slices.ContainsFunc(references, names) {
			backends = append(backends, op.Backend)
		}
	}
	return backends
}
