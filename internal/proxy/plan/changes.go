package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
)

// Changes describes how one document differs from another, for a log: at most
// a number of lines, each marked + or - and without secrets. old may be nil.
func Changes(old, next *conf.Document, most int) []string {
	if old == nil {
		old = &conf.Document{}
	}
	var (
		lines []string
		count int
	)
	note := func(place, a, b string) {
		if count > 100*most { // enough to say "many"
			return
		}
		for _, side := range [][3]string{{"-", a, b}, {"+", b, a}} {
			for _, line := range linesOnlyIn(side[1], side[2]) {
				if count++; count <= most {
					lines = append(lines, fmt.Sprintf("%s %s: %s", side[0], place, logging.RedactConfig(line)))
				}
			}
		}
	}
	pairUp(old.Sections, next.Sections, func(a, b *conf.Section) {
		place := a
		if a == nil {
			place = b
		}
		note(strings.TrimSpace(place.Kind+" "+place.Name), textOf(a), textOf(b))
	})
	for _, m := range next.Maps {
		before := ""
		for _, o := range old.Maps {
			if o.Name == m.Name {
				before = o.Text
			}
		}
		note(m.Name, before, m.Text)
	}
	if count > most {
		lines = append(lines, "… and more")
	}
	return lines
}

// pairUp calls differ with the sections of each name that are not shared. One of
// the two may be nil. Sections of one name, as `defaults` can be, pair in their order.
func pairUp(old, next []*conf.Section, differ func(a, b *conf.Section)) {
	unpaired := make(map[[2]string][]*conf.Section, len(old))
	for _, s := range old {
		key := [2]string{s.Kind, s.Name}
		unpaired[key] = append(unpaired[key], s)
	}
	for _, s := range next {
		var before *conf.Section
		if key := [2]string{s.Kind, s.Name}; len(unpaired[key]) > 0 {
			before, unpaired[key] = unpaired[key][0], unpaired[key][1:]
		}
		if before != s {
			differ(before, s)
		}
	}
	for _, s := range old {
		if slices.Contains(unpaired[[2]string{s.Kind, s.Name}], s) {
			differ(s, nil)
		}
	}
}

func textOf(s *conf.Section) string {
	if s == nil {
		return ""
	}
	return string((&conf.Document{Sections: []*conf.Section{s}}).Bytes())
}

func linesOnlyIn(text, other string) (lines []string) {
	if text == other {
		return nil
	}
	others := map[string]int{}
	for line := range strings.Lines(other) {
		others[strings.TrimSpace(line)]++
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if others[line]--; others[line] < 0 && line != "" && !conf.OpensSection(line) {
			lines = append(lines, line)
		}
	}
	return lines
}
