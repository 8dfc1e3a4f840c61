package haproxy

import (
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

func listens(s *conf.Section) bool { return s.Kind == "frontend" || s.Kind == "listen" }

func isStatsPort(s *conf.Section) bool {
	return listens(s) && s.Fragments[0].Template == "HEAD" && isStatsListener(s)
}

// editListeners changes every listener but the stats port, whichever template opened
// it. It edits the sections of a whole config in place.
func editListeners(sections []*conf.Section, change func(s *conf.Section, isHTTP bool) *conf.Section) {
	var defaults conf.Document
	for i, s := range sections {
		switch {
		case s.Kind == "defaults":
			defaults.Sections = append(defaults.Sections, s)
		case listens(s) && !isStatsPort(s):
			sections[i] = change(s, defaults.Mode(s) == "http")
		}
	}
}

// withFirstRules puts http-request rules before a section's own. They come no earlier than
// that, since HAProxy warns of tcp-request and monitor lines that follow one.
func withFirstRules(s *conf.Section, rules string) *conf.Section {
	done := false
	edited := s.Edit(func(line string, _ conf.Origin) string {
		if done || !slices.Contains([]string{"http-request", "redirect", "use_backend", "use-server", ".if"}, conf.Keyword(line)) {
			return line
		}
		done = true
		return rules + line
	})
	if !done {
		return s.Append(own(rules))
	}
	return edited
}
