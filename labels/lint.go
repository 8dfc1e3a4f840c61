package labels

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/templates"
)

// splitKey splits HAPROXY_{n}_NAME into n and NAME.
func splitKey(key string) (index int, name string, ok bool) {
	rest, ok := strings.CutPrefix(key, prefix)
	digits, name, _ := strings.Cut(rest, "_")
	if !ok || digits == "" || digits[0] < '0' || digits[0] > '9' || digits[0] == '0' && len(digits) > 1 {
		return 0, "", false
	}
	index, err := strconv.Atoi(digits)
	if err != nil {
		return 0, "", false
	}
	return index, name, true
}

func lookup(name string) (label, bool) {
	i := slices.IndexFunc(portLabels, func(l label) bool { return l.Name == name })
	if i < 0 {
		return label{}, false
	}
	return portLabels[i], true
}

func isPerPort(name string) bool {
	if _, ok := lookup(name); ok {
		return true
	}
	info, _ := templates.Lookup(name)
	return info.PerApp
}

// lint reports the labels that do nothing because of their names.
func lint(app *marathon.App) []problem.Problem {
	var problems []problem.Problem
	for _, key := range slices.Sorted(maps.Keys(app.Labels)) {
		if message := lintLabel(key, app.Labels[key], len(app.Ports)); message != "" {
			problems = append(problems, problem.Warn(app.ID, key[:min(len(key), maxShownKey)], message))
		}
		if len(problems) > problem.MostPerApp { // no more are shown, and a suggestion takes time
			break
		}
	}
	return problems
}

const maxShownKey = 120

func lintLabel(key, value string, ports int) string {
	if slices.ContainsFunc(appLabels, func(l Info) bool { return l.Name == key }) {
		return ""
	}
	index, name, indexed := splitKey(key)
	if !indexed || !isPerPort(name) {
		return misnamed(key)
	}
	switch _, recognised := readBool(value); {
	case ports == 0:
		return "the app has no ports, so the label does nothing; give it a port definition or mapping"
	case index >= ports:
		return fmt.Sprintf("the app's last port has index %d, so the label does nothing; ports count from 0", ports-1)
	case name == "ENABLED" && !recognised:
		return readsAsFalse(value)
	}
	return ""
}

// misnamed returns the message for an unknown label, with a suggestion if there
// is one.
func misnamed(key string) string {
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(key)), prefix)
	slot, rest, _ := strings.Cut(name, "_")
	index, err := strconv.Atoi(slot)
	literal := strings.ContainsAny(slot, "{}") || slot == "N"
	if err == nil || literal {
		name, index = rest, max(index, 0)
	}
	if info, ok := templates.Lookup(name); ok && !info.PerApp {
		return "this template is global and does nothing as a label; the balancer's operator can set it as " + prefix + name
	}
	switch right := portLabel(index, name); {
	case isPerPort(name) && literal:
		return "does nothing; put a port index in place of " + slot + ", as in " + right
	case isPerPort(name) && err != nil && name != "GROUP":
		return "does nothing without a port index; did you mean " + right + "?"
	}
	if guess := nearest(name, index, err == nil || literal); guess != "" {
		return "no such label; did you mean " + guess + "?"
	}
	return "no such label; --longhelp lists them all"
}

// nearest returns the known label that is closest to a mistyped name, or "".
func nearest(name string, index int, indexed bool) string {
	var names []string
	for _, l := range appLabels {
		if !indexed || l.Name != Group {
			names = append(names, strings.TrimPrefix(l.Name, prefix))
		}
	}
	perApp := len(names)
	for _, l := range portLabels {
		names = append(names, l.Name)
	}
	for _, info := range templates.All() {
		if info.PerApp {
			names = append(names, info.Name)
		}
	}
	switch guess := problem.Nearest(name, names); {
	case guess == "":
		return ""
	case slices.Contains(names[:perApp], guess):
		return prefix + guess
	default:
		return portLabel(index, guess)
	}
}
