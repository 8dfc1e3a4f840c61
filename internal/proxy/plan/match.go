package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A matcher pairs each running section, in order, with the desired one of its name.
type matcher struct {
	running, desired []*conf.Section

	next    int
	index   map[[2]string]int // made only if the two lists part ways
	changed string
}

func (m *matcher) match(old *conf.Section) *conf.Section {
	if m.next < len(m.desired) && (m.desired[m.next] == old || m.desired[m.next].NamedAs(old)) {
		m.next++
		return m.desired[m.next-1]
	}
	if m.index == nil {
		m.index = make(map[[2]string]int, len(m.desired)-m.next)
		for i := len(m.desired) - 1; i >= m.next; i-- {
			m.index[[2]string{m.desired[i].Kind, m.desired[i].Name}] = i
		}
	}
	at, found := m.index[[2]string{old.Kind, old.Name}]
	if !found {
		m.changed = cmp.Or(m.changed, titleOf(old)+" is gone")
		return nil
	}
	m.changed, m.next = m.difference(), at+1
	return m.desired[at]
}

// difference describes the first place so far where the lists of sections differ.
func (m *matcher) difference() string {
	if m.changed != "" || m.next == len(m.desired) {
		return m.changed
	}
	extra := m.desired[m.next]
	if extra.Name != "" && slices.ContainsFunc(m.running, extra.NamedAs) {
		return titleOf(extra) + " moved"
	}
	return "new " + titleOf(extra)
}

func titleOf(s *conf.Section) string {
	if !conf.IsName(s.Name) {
		return cmp.Or(s.Kind, "text before the first section")
	}
	return s.Kind + " " + s.Name
}

// sameWords compares two sections apart from spacing, comments and fragments.
func sameWords(a, b *conf.Section) bool {
	x, y := lineReader{rest: a.Fragments}, lineReader{rest: b.Fragments}
	for {
		p, q := x.next(), y.next()
		if p != q {
			pWords, _ := conf.Split(p)
			qWords, _ := conf.Split(q)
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
	rest []conf.Fragment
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
