package conf

import (
	"cmp"
	"slices"
	"strings"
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
	After *Document
}

// Diff plans the way from the running document to the wanted one. It reads only
// the sections that the two do not share.
func Diff(running, wanted *Document, v Version) Plan { return DiffAround(running, wanted, v, nil) }

// DiffAround is Diff for when HAProxy has refused steps in some backends. It
// treats those as if they needed a reload, but leaves the reason to the caller.
func DiffAround(running, wanted *Document, v Version, refused []string) Plan {
	d := differ{reader: backendReader{version: v}, refused: refused, matcher: matcher{running: running.Sections, wanted: wanted.Sections}}
	for i, old := range running.Sections {
		d.reader.pass(old)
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
		after = &Document{Sections: slices.Clone(running.Sections), Maps: running.Maps}
		for _, u := range d.updates {
			after.Sections[u.at] = u.section
		}
	}
	return Plan{Steps: d.steps, Reload: reason, After: after}
}

type differ struct {
	matcher
	reader  backendReader
	refused []string

	steps   []Step
	reason  string
	updates []update   // what the steps make of the running sections
	stale   []*Section // running sections that stay until the reload
}

type update struct {
	at      int
	section *Section
}

func (d *differ) compare(at int, old, next *Section) {
	switch {
	case next == nil:
		d.stale = append(d.stale, old)
	case sameWords(old, next):
		d.updates = append(d.updates, update{at, next})
	case old.IsBackend():
		d.compareBackends(at, old, next)
	default:
		d.stale, d.reason = append(d.stale, old), cmp.Or(d.reason, old.title()+" changed")
	}
}

func (d *differ) compareBackends(at int, old, next *Section) {
	running, wanted := d.reader.read(old), d.reader.read(next)
	steps, reason := serverSteps(running, wanted)
	if reason != "" {
		d.reason = cmp.Or(d.reason, old.title()+": "+reason)
	}
	if reason != "" || len(steps) > 0 && slices.Contains(d.refused, old.Name) {
		d.stale = append(d.stale, old)
		if steps = interimSteps(running, wanted); len(steps) == 0 {
			return
		}
		next, steps = old.withDrains(steps)
	}
	d.steps, d.updates = append(d.steps, steps...), append(d.updates, update{at, next})
}

// pinned lists the backends that would lose a server which a stale section still
// names, in "track" or a fetch such as srv_is_up. That config would not load.
func (d *differ) pinned() (backends []string) {
	var references []*Section
	for _, s := range d.stale {
		if s.Contains("track") || s.Contains("srv_") {
			references = append(references, s)
		}
	}
	for _, step := range d.steps {
		names := func(s *Section) bool { return s.Contains(step.Backend + "/" + step.Server.Name) }
		if step.Action == Remove && slices.ContainsFunc(references, names) {
			backends = append(backends, step.Backend)
		}
	}
	return backends
}

// A matcher pairs each running section, in order, with the wanted one of its name.
type matcher struct {
	running, wanted []*Section

	next    int
	index   map[[2]string]int // made only if the two lists part ways
	changed string
}

func (m *matcher) match(old *Section) *Section {
	if m.next < len(m.wanted) && (m.wanted[m.next] == old || m.wanted[m.next].NamedAs(old)) {
		m.next++
		return m.wanted[m.next-1]
	}
	if m.index == nil {
		m.index = make(map[[2]string]int, len(m.wanted)-m.next)
		for i := len(m.wanted) - 1; i >= m.next; i-- {
			m.index[[2]string{m.wanted[i].Kind, m.wanted[i].Name}] = i
		}
	}
	at, found := m.index[[2]string{old.Kind, old.Name}]
	if !found {
		m.changed = cmp.Or(m.changed, old.title()+" is gone")
		return nil
	}
	m.changed, m.next = m.difference(), at+1
	return m.wanted[at]
}

// difference describes the first place so far where the lists of sections differ.
func (m *matcher) difference() string {
	if m.changed != "" || m.next == len(m.wanted) {
		return m.changed
	}
	extra := m.wanted[m.next]
	if extra.Name != "" && slices.ContainsFunc(m.running, extra.NamedAs) {
		return extra.title() + " moved"
	}
	return "new " + extra.title()
}

// NamedAs reports whether two sections have the same kind and name.
func (s *Section) NamedAs(other *Section) bool { return s.Name == other.Name && s.Kind == other.Kind }

func (s *Section) title() string {
	if !isName(s.Name) {
		return cmp.Or(s.Kind, "text before the first section")
	}
	return s.Kind + " " + s.Name
}

// sameWords compares two sections apart from spacing, comments and fragments.
func sameWords(a, b *Section) bool {
	x, y := lineReader{rest: a.Fragments}, lineReader{rest: b.Fragments}
	for {
		p, q := x.next(), y.next()
		if p != q {
			pWords, _ := Split(p)
			qWords, _ := Split(q)
			if !slices.Equal(pWords, qWords) {
				return false
			}
		}
		if p == "" {
			return true
		}
	}
}

type lineReader struct {
	text string
	rest []Fragment
}

// next returns the next line that says something, or "" at the end.
func (r *lineReader) next() (line string) {
	for line == "" || line[0] == '#' {
		if r.text == "" {
			if len(r.rest) == 0 {
				return ""
			}
			r.text, r.rest = r.rest[0].Text, r.rest[1:]
		}
		line, r.text, _ = strings.Cut(r.text, "\n")
		line = strings.TrimLeft(line, " \t\r")
	}
	return line
}

func mapsDifference(running, wanted []Map) string {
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
