package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A MapOp adds an entry to a map of a running HAProxy, or gives it another value.
type MapOp struct{ Map, Key, Value string }

func (op MapOp) String() string { return "set " + op.Key + " in " + op.Map }

// mapsDifference leaves the crt-lists to DiffCerts, and the map of checks to checkOps.
func mapsDifference(running, desired []conf.Map) string {
	needsReload := func(m conf.Map) bool { return !conf.IsCertList(m) && !isCheckMap(m) }
	for _, m := range desired {
		if needsReload(m) && !slices.Contains(running, m) {
			return "map " + m.Name + " changed"
		}
	}
	for _, m := range running {
		if needsReload(m) && !slices.Contains(desired, m) {
			return "map " + m.Name + " is gone"
		}
	}
	return ""
}

func isCheckMap(m conf.Map) bool { return m.Name == conf.CheckMap }

func checkEntries(all []conf.Map) string {
	if i := slices.IndexFunc(all, isCheckMap); i >= 0 {
		return all[i].Text
	}
	return ""
}

// checkOps returns the operations that give the map of checks its desired entries, and
// the running maps after them. They remove no entry: a backend that waits for a reload may need it.
func checkOps(running, desired []conf.Map) (ops []MapOp, after []conf.Map) {
	had, wanted := checkEntries(running), checkEntries(desired)
	if had == wanted {
		return nil, running
	}
	values, kept := map[string]string{}, ""
	for line := range strings.Lines(had) {
		key, value := splitEntry(line)
		values[key] = value
	}
	for line := range strings.Lines(wanted) {
		key, value := splitEntry(line)
		if values[key] != value {
			ops = append(ops, MapOp{conf.CheckMap, key, value})
		}
		delete(values, key)
	}
	if ops == nil {
		return nil, running
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		kept += key + " " + values[key] + "\n"
	}
	return ops, append(slices.DeleteFunc(slices.Clone(running), isCheckMap), conf.Map{Name: conf.CheckMap, Text: wanted + kept})
}

func splitEntry(line string) (key, value string) {
	key, value, _ = strings.Cut(strings.TrimSpace(line), " ")
	return key, value
}
