package labels

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/marathon"
)

// groupProblems reports an app that seems meant for us, and whose group labels do not say so.
// It says nothing of one that is in another balancer's group.
func (o Options) groupProblems(app *marathon.App) (problems []problem.Problem) {
	if len(app.Labels) == 0 || slices.Contains(o.Groups, "*") {
		return nil
	}
	named := false
	for key, value := range app.Labels {
		if !isGroupLabel(key) || len(list(value)) == 0 {
			continue
		}
		named = true
		if meant := o.meantGroup(value); meant != "" && !o.inGroups(value) {
			problems = append(problems, problem.Warn(app.ID, key, fmt.Sprintf(
				"%s is none of this balancer's groups, so it exposes nothing here; did you mean %q?", problem.Quote(value), meant)))
		}
	}
	if named {
		return problems
	}
	return o.missingGroup(app)
}

func (o Options) missingGroup(app *marathon.App) []problem.Problem {
	const cause = "the app names no group, so only a balancer with --group '*' serves it; "
	for _, key := range slices.Sorted(maps.Keys(app.Labels)) {
		switch {
		case isGroupLabel(key) || !resemblesGroupLabel(key):
		case len(o.Groups) > 0 && o.meantGroup(app.Labels[key]) == "":
			return nil // the balancer of that group reports it
		default:
			return []problem.Problem{problem.Warn(app.ID, Group, cause+"correct the name of the label "+problem.Quote(key))}
		}
	}
	example := "external"
	if len(o.Groups) > 0 {
		example = o.Groups[0]
	}
	return []problem.Problem{problem.Warn(app.ID, Group, cause+"set this label, for example to "+example)}
}

func isGroupLabel(key string) bool {
	_, name, _ := splitKey(key)
	return key == Group || name == "GROUP"
}

func resemblesGroupLabel(key string) bool {
	letters := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return unicode.ToUpper(r)
		}
		return -1
	}, key)
	return problem.Nearest(letters, []string{"HAPROXYGROUP"}) != ""
}

// meantGroup returns the group of ours that a label names or nearly names, or "".
func (o Options) meantGroup(value string) string {
	words := strings.FieldsFunc(strings.ToLower(value), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;"'[]`, r) })
	for _, group := range o.Groups {
		if slices.ContainsFunc(words, func(word string) bool { return isSlipFor(word, strings.ToLower(group)) }) {
			return group
		}
	}
	return ""
}

// isSlipFor allows one letter that is missing, extra, wrong or swapped with the next. It is
// stricter than problem.Nearest, because real groups are often alike: internal and
// external, edge-a and edge-b, zonea and zoneb, public and public2.
func isSlipFor(typed, group string) bool {
	const shortestWord, letters = 5, "abcdefghijklmnopqrstuvwxyz"
	if typed == group {
		return true
	}
	start, end, shorter := 0, 0, min(len(typed), len(group))
	for start < shorter && typed[start] == group[start] {
		start++
	}
	for start+end < shorter && typed[len(typed)-1-end] == group[len(group)-1-end] {
		end++
	}
	got, want := typed[start:len(typed)-end], group[start:len(group)-end]
	before, after := group[:start], group[len(group)-end:]
	lettersBefore, lettersAfter := len(before)-len(strings.TrimRight(before, letters)), len(after)-len(strings.TrimLeft(after, letters))
	switch {
	case strings.Trim(got+want, letters) != "", lettersBefore+len(want)+lettersAfter < shortestWord:
		return false
	case len(got) == 1 && len(want) == 1:
		return lettersAfter > 0
	case len(got) == 2 && len(want) == 2:
		return got[0] == want[1] && got[1] == want[0]
	}
	return len(got)+len(want) == 1
}
