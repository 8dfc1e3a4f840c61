package rollout

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
)

// A record is the data that a Deployment's pods were started with. Until a
// rollout has ended, it also names the template whose pods still have older data.
type record map[source]digest

// parseRecord returns an empty record for a missing or damaged annotation. An
// empty record causes no restart.
func parseRecord(annotation string) record {
	var r record
	if json.Unmarshal([]byte(annotation), &r) != nil {
		return nil
	}
	return r
}

func (r record) String() string {
	text, _ := json.Marshal(r) // a map of strings always encodes
	return string(text)
}

// compare returns a Deployment's up-to-date record, and the changed sources
// that call for a restart.
func (r record) compare(u uses, lookup func(source) (content, bool)) (now record, changed []source) {
	now = record{}
	for _, s := range slices.Sorted(maps.Keys(u)) {
		before, known := r[s]
		current, exists := lookup(s)
		now[s] = current.digest
		switch {
		case !exists:
			// New pods might not start. If the source comes back, its data decides.
			now[s] = cmp.Or(before, absent)
		case !known:
			// The Deployment is new to us, or has rolled out to use this source.
		case before == absent && !u[s]:
			// The pods have been waiting for it, and start by themselves.
		case current.ignored:
		case before != current.digest:
			changed = append(changed, s)
		}
	}
	return now, changed
}

// outdated is what a record holds for the pods of a template that have older data.
const outdated digest = "outdated"

func podsOf(template digest) source { return source("template/" + template) }

// keepOutdated copies the outdated templates of an earlier record.
func (r record) keepOutdated(earlier record) {
	for s, state := range earlier {
		if state == outdated {
			r[s] = outdated
		}
	}
}
