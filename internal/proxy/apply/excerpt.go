package apply

import (
	"cmp"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// minLeftOut is how many apps an excerpt has to leave out to be worth it. HAProxy reads that many in some milliseconds.
const minLeftOut = 100

// excerpt returns next without the apps that HAProxy runs already as they are, or nil if
// only the whole config can be judged. running is what HAProxy runs.
//
// What a label's template writes can name or clash with anything. So an app with one always stays
// in, and a change to it takes the whole config. So does a change to the text that belongs to no app.
func excerpt(running, next *conf.Document) *conf.Document {
	changed := changedApps(running, next)
	if changed[""] {
		return nil
	}
	keep := map[string]bool{}
	for _, s := range next.Sections {
		for _, f := range s.Fragments {
			app := ownerOf(s, f)
			if f.Label != "" && changed[app] {
				return nil
			}
			keep[app] = keep[app] || app == "" || changed[app] || f.Label != ""
		}
	}
	leftOut := 0
	for _, kept := range keep {
		if !kept {
			leftOut++
		}
	}
	if leftOut < max(minLeftOut, len(keep)/2) {
		return nil
	}
	return withApps(next, keep)
}

// ownerOf gives the lines that belong to no app to the one whose section they are in, if any.
func ownerOf(s *conf.Section, f conf.Fragment) string { return cmp.Or(f.App, s.Fragments[0].App) }

// changedApps returns the apps whose text differs between two configs, with "" for the text of none.
func changedApps(before, after *conf.Document) map[string]bool {
	was, is := textsOutside(before, after), textsOutside(after, before)
	changed := map[string]bool{}
	for _, texts := range []map[string][]placedText{was, is} {
		for app := range texts {
			changed[app] = !slices.Equal(was[app], is[app])
		}
	}
	return changed
}

type placedText struct{ kind, name, text string }

// textsOutside returns, by app, the text of the sections that doc does not share with other.
func textsOutside(doc, other *conf.Document) map[string][]placedText {
	shared := make(map[*conf.Section]bool, len(other.Sections))
	for _, s := range other.Sections {
		shared[s] = true
	}
	texts := map[string][]placedText{}
	for _, s := range doc.Sections {
		if shared[s] {
			continue
		}
		for _, f := range s.Fragments {
			app := ownerOf(s, f)
			texts[app] = append(texts[app], placedText{s.Kind, s.Name, f.Text})
		}
	}
	return texts
}

// withApps returns the lines of some apps, each under the line that opens its section.
func withApps(doc *conf.Document, apps map[string]bool) *conf.Document {
	part := &conf.Document{Maps: doc.Maps}
	for _, s := range doc.Sections {
		isKept := func(f conf.Fragment) bool { return apps[ownerOf(s, f)] }
		if !slices.ContainsFunc(s.Fragments, isKept) {
			continue
		}
		kept := &conf.Section{Kind: s.Kind, Name: s.Name}
		for i, f := range s.Fragments {
			if i == 0 || isKept(f) {
				kept.Fragments = append(kept.Fragments, f)
			}
		}
		part.Sections = append(part.Sections, kept)
	}
	return part
}
