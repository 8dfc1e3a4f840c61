package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A MapOp adds an entry to a map of a running HAProxy, or gives it another value.
type MapOp struct{ Map, Key, Value string }

func (op MapOp) String() string { return "set " + op.Key + " in " + op.Map }

// A MapSwap gives a map of a running HAProxy all its new entries at once. One entry after
// another would not do: a request could meet a mix of them, and reach a third app.
type MapSwap struct{ Name, From, To string }

func (s MapSwap) String() string {
	keys := slices.Concat(linesOnlyIn(s.To, s.From), linesOnlyIn(s.From, s.To))
	for i, entry := range keys {
		keys[i], _ = splitEntry(entry)
	}
	slices.Sort(keys)
	switch keys = slices.Compact(keys); len(keys) {
	case 0:
		return "reorder " + s.Name
	case 1:
		return fmt.Sprintf("change %.100q in %s", keys[0], s.Name)
	}
	return fmt.Sprintf("change %.100q and %d more in %s", keys[0], len(keys)-1, s.Name)
}

// mapSwaps compares the maps that route requests, and gives a reason if that takes a reload.
// It leaves the crt-lists to DiffCerts, and the eager maps to entryOps.
func mapSwaps(running, desired []conf.Map) (swaps []MapSwap, reason string) {
	named := func(all []conf.Map, name string) int {
		return slices.IndexFunc(all, func(m conf.Map) bool { return m.Name == name })
	}
	routes := func(m conf.Map) bool { return !conf.IsCertList(m) && !slices.Contains(eagerMaps, m.Name) }
	for _, m := range running {
		if routes(m) && named(desired, m.Name) < 0 {
			return nil, "map " + m.Name + " is gone"
		}
	}
	for _, m := range desired {
		switch i := named(running, m.Name); {
		case !routes(m):
		case i < 0:
			return nil, "new map " + m.Name
		case running[i].Text != m.Text:
			swaps = append(swaps, MapSwap{m.Name, running[i].Text, m.Text})
		}
	}
	return swaps, ""
}

// eagerMaps are those whose entries can change one by one, and while a reload waits.
var eagerMaps = []string{conf.CheckMap, conf.ShareMap}

func mapText(all []conf.Map, name string) string {
	if i := slices.IndexFunc(all, func(m conf.Map) bool { return m.Name == name }); i >= 0 {
		return all[i].Text
	}
	return ""
}

// entryOps returns the operations that give the eager maps their desired entries, and
// the running maps after them. They remove no entry: a backend that waits for a reload may need it.
func entryOps(running, desired []conf.Map) (ops []MapOp, after []conf.Map) {
	after = running
	for _, name := range eagerMaps {
		text, earlier := mapText(desired, name), len(ops)
		if text == mapText(running, name) {
			continue
		}
		values := maps.Collect(conf.MapEntries(running, name))
		for key, value := range conf.MapEntries(desired, name) {
			if values[key] != value {
				ops = append(ops, MapOp{name, key, value})
			}
			delete(values, key)
		}
		if len(ops) == earlier {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text += key + " " + values[key] + "\n"
		}
		after = append(slices.DeleteFunc(slices.Clone(after), func(m conf.Map) bool { return m.Name == name }), conf.Map{Name: name, Text: text})
	}
	return ops, after
}

func splitEntry(line string) (key, value string) {
	key, value, _ = strings.Cut(strings.TrimSpace(line), " ")
	return key, value
}
