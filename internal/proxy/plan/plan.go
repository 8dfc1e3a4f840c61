// Package plan compares the config that HAProxy runs with the desired one, and says
// how to get from one to the other. It does no I/O.
package plan

import (
	"cmp"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A Plan takes a running HAProxy from one document towards another.
type Plan struct {
	// Steps can be done now, even if a reload has to follow. Those of one backend
	// stand together, and bring servers in before they take any out.
	Steps []Step
	// Reload is the reason why the steps are not enough, or empty.
	Reload string
	// After is what runs once the steps are done: the wanted document itself if
	// they are enough, and otherwise a valid config between the two.
	After *conf.Document
}

// Diff plans the way from the running document to the wanted one. It reads only
// the sections that the two do not share.
func Diff(running, wanted *conf.Document, v conf.Version) Plan {
	return DiffAround(running, wanted, v, nil)
}

// DiffAround is Diff for when HAProxy has refused steps in some backends. It
// treats those as if they needed a reload, but leaves the reason to the caller.
func DiffAround(running, wanted *conf.Document, v conf.Version, refused []string) Plan {
	d := differ{reader: conf.BackendReader{Version: v}, refused: refused, matcher: matcher{running: running.Sections, wanted: wanted.Sections}}
	for i, old := range running.Sections {
		d.reader.Pass(old)
		if next := d.match(old); next != old {
			d.compare(i, old, next)
		}
	}
	reason := cmp.Or(d.difference(), d.reason, mapsDifference(running.Maps, wanted.Maps))
	if reason == "" && len(d.stale) == 0 {
		return Plan{Steps: d.steps, After: wanted}
	}
	if pinned := d.pinned(); len(pinned) > 0 {
		return DiffAround(running, wanted, v, append(pinned, refused...))
	}
	after := running
	if len(d.updates) > 0 {
		after = &conf.Document{Sections: slices.Clone(running.Sections), Maps: running.Maps}
		for _, u := range d.updates {
			after.Sections[u.at] = u.section
		}
	}
	return Plan{Steps: d.steps, Reload: reason, After: after}
}

type differ struct {
	matcher
	reader  conf.BackendReader
	refused []string

	steps   []Step
	reason  string
	updates []update        // what the steps make of the running sections
	stale   []*conf.Section // running sections that stay until the reload
}

type update struct {
	at      int
	section *conf.Section
}

func (d *differ) compare(at int, old, next *conf.Section) {
	switch {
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
	running, wanted := d.reader.Read(old), d.reader.Read(next)
	steps, reason := serverSteps(running, wanted)
	if reason != "" {
		d.reason = cmp.Or(d.reason, titleOf(old)+": "+reason)
	}
	if reason != "" || len(steps) > 0 && slices.Contains(d.refused, old.Name) {
		d.stale = append(d.stale, old)
		steps = interimSteps(running, wanted)
		if len(steps) == 0 {
			return
		}
		next, steps = withDrains(old, steps)
	}
	d.steps, d.updates = append(d.steps, steps...), append(d.updates, update{at, next})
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
	for _, step := range d.steps {
		names := func(s *conf.Section) bool { return s.Contains(step.Backend + "/" + step.Server.Name) }
		if step.Action == Remove && slices.ContainsFunc(references, names) {
			backends = append(backends, step.Backend)
		}
	}
	return backends
}

func mapsDifference(running, wanted []conf.Map) string {
	for _, m := range wanted {
		if !slices.Contains(running, m) {
			return "map " + m.Name + " changed"
		}
	}
	for _, m := range running {
		if !slices.Contains(wanted, m) {
			return "map " + m.Name + " is gone"
		}
	}
	return ""
}
