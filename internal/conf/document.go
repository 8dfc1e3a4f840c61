// Package conf reads and writes HAProxy's config language: documents whose
// lines know their origin, words and quoting, backends, and removed directives.
// It does no I/O.
package conf

import (
	"iter"
	"strings"
)

// An Origin says who wrote a fragment. App is empty for the balancer's own
// text, and Label is empty unless a label supplied the template.
type Origin struct{ App, Label, Template string }

// A Fragment is one or more whole lines of config, each ending in a line break.
type Fragment struct {
	Text string
	Origin
}

// A Section is one section of the config. It is never changed once made, so
// documents share sections, and equal pointers mean equal text.
type Section struct {
	Kind, Name string
	Fragments  []Fragment
}

// A Map is a map file in the same folder as the config.
type Map struct{ Name, Text string }

// MapEntries yields the keys and values of the map with a name, if there is one.
func MapEntries(maps []Map, name string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for _, m := range maps {
			if m.Name != name {
				continue
			}
			for line := range strings.Lines(m.Text) {
				if key, value, _ := strings.Cut(strings.TrimSpace(line), " "); !yield(key, value) {
					return
				}
			}
		}
	}
}

// CheckMap names the map that gives servers their own health check requests. Only a server
// looks up its entry, so entries can change at run time, and a leftover one does no harm.
const CheckMap = "marathon-lb-checks.map"

// A Document is a whole config with its map files. It is never changed once made.
type Document struct {
	Sections []*Section
	Maps     []Map
}

// Parse reads a config that is already text. Its fragments have no origin.
func Parse(config string, maps ...Map) *Document {
	return &Document{Sections: Sections(Fragment{Text: config}), Maps: maps}
}

// OpensSection reports whether a line starts a new section.
func OpensSection(line string) bool {
	keyword := Keyword(line)
	if strings.ContainsAny(keyword, `'"\`) { // HAProxy unquotes it like any other word
		keyword = Words(line)[0]
	}
	switch keyword {
	case "global", "defaults", "frontend", "backend", "listen", "userlist", "resolvers", "peers",
		"mailers", "cache", "program", "http-errors", "ring", "log-forward", "fcgi-app",
		"crt-store", "traces", "log-profile", "acme", "healthcheck":
		return true
	}
	return false
}

// Sections groups fragments by the section that their lines fall into, and
// cuts a fragment where it opens another. Blank lines go with the section that
// follows them. Text before the first section line gets a section with no kind.
func Sections(fragments ...Fragment) []*Section {
	var sections []*Section
	current := &Section{}
	add := func(f Fragment, from, to int) {
		if from < to {
			current.Fragments = append(current.Fragments, Fragment{f.Text[from:to], f.Origin})
		}
	}
	for _, f := range fragments {
		start, cut, at := 0, 0, 0
		for line := range strings.Lines(f.Text) {
			if OpensSection(line) {
				add(f, start, cut)
				if len(current.Fragments) > 0 {
					sections = append(sections, current)
				}
				words := append(Words(line), "")
				current, start = &Section{Kind: words[0], Name: words[1]}, cut
			}
			at += len(line)
			if strings.TrimSpace(line) != "" {
				cut = at
			}
		}
		add(f, start, len(f.Text))
	}
	if len(current.Fragments) > 0 {
		sections = append(sections, current)
	}
	return sections
}

// Lines yields each line of the section, with its line break and its origin.
func (s *Section) Lines() iter.Seq2[string, Origin] {
	return func(yield func(string, Origin) bool) {
		for _, f := range s.Fragments {
			for line := range strings.Lines(f.Text) {
				if !yield(line, f.Origin) {
					return
				}
			}
		}
	}
}

// Directives yields the arguments of each line that starts with the keyword.
func (s *Section) Directives(keyword string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range s.Lines() {
			if Keyword(line) == keyword && !yield(Words(line)[1:]) {
				return
			}
		}
	}
}

// Bytes returns the text of the config.
func (d *Document) Bytes() []byte {
	size := 0
	for _, s := range d.Sections {
		for _, f := range s.Fragments {
			size += len(f.Text)
		}
	}
	text := make([]byte, 0, size)
	for _, s := range d.Sections {
		for _, f := range s.Fragments {
			text = append(text, f.Text...)
		}
	}
	return text
}

// Line returns the text and origin of a line, counted from 1 as HAProxy does.
func (d *Document) Line(number int) (string, Origin, bool) {
	if number < 1 {
		return "", Origin{}, false
	}
	for _, s := range d.Sections {
		for line, origin := range s.Lines() {
			if number--; number == 0 {
				return strings.TrimSpace(line), origin, true
			}
		}
	}
	return "", Origin{}, false
}

// NamedAs reports whether two sections have the same kind and name.
func (s *Section) NamedAs(other *Section) bool { return s.Name == other.Name && s.Kind == other.Kind }
