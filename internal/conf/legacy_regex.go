package conf

import (
	"regexp"
	"strings"
)

// The removed req* and rsp* rules matched a regex against each raw line of a
// message. They translate exactly when the regex can only match one named
// header, or the target of the request line; these patterns recognise that.

const anyCase = "(?i)"

var (
	headerName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	// ^Name: value, or ^(Name: value) with the name inside the first group.
	onHeader = regexp.MustCompile(`^\^(\(?)([A-Za-z0-9_-]+):((?: |\\s|\[ \])[*+?]?|)(.*)$`)
	// ^Name with nothing required after it.
	onHeaderPrefix = regexp.MustCompile(`^\^([A-Za-z0-9_-]+)(?:\.\*)?$`)
	// Any method and a space, then the target. The first group may hold the method, or reach past it.
	onTarget = regexp.MustCompile(`^\^(\(?)(?:\[\^(?:\\? :?|:\\? )\][*+]|\\S[*+]|\[A-Z\][*+])(\)?)(?:\\? |\\s)(.*)$`)
	// A last group that takes the rest of the line, the version included.
	takesRest    = regexp.MustCompile(`\(/?\.\*\)\$?$`)
	takesVersion = regexp.MustCompile(`\\? \((?:HTTP/?)?\.\*\)\$?$`)
	brackets     = regexp.MustCompile(`\[[^\]]*\]`)
	lastGroup    = regexp.MustCompile(`( ?)\\(\d)$`)
)

func cutHeader(line string) (name, value string, ok bool) {
	name, value, ok = strings.Cut(line, ":")
	return name, strings.TrimLeft(value, " "), ok && headerName.MatchString(name)
}

// isOneLine is false for the old trick of adding a header by way of a line break.
func isOneLine(text string) bool { return !strings.ContainsAny(text, "\r\n") }

func isCondition(args []Word) bool {
	return len(args) == 0 || args[0].Value == "if" || args[0].Value == "unless"
}

// expands reports whether a word reads the environment, which requoting would lose.
func expands(w Word) bool {
	return strings.Contains(w.Raw, `"`) && variable.MatchString(w.Raw)
}

var variable = regexp.MustCompile(`(?:^|[^\\])\$[{A-Za-z_]`)

// format writes a word's text, or a part of it, as a log format.
func format(text string, from Word) string {
	if expands(from) {
		return `"` + strings.ReplaceAll(Escape(Literal(text), DoubleQuoted), `\$`, "$") + `"`
	}
	return Quote(Literal(text))
}

func addHeader(side string) func([]Word) (string, bool) {
	return func(args []Word) (string, bool) {
		if len(args) == 0 || !isCondition(args[1:]) {
			return "", false
		}
		name, value, ok := cutHeader(args[0].Value)
		return rule(args[1:], side, "add-header", name, format(value, args[0])), ok && value != "" && isOneLine(value)
	}
}

func deleteHeader(side string) func([]Word) (string, bool) {
	return func(args []Word) (string, bool) {
		if len(args) == 0 || !isCondition(args[1:]) {
			return "", false
		}
		if m := onHeaderPrefix.FindStringSubmatch(args[0].Value); m != nil {
			return rule(args[1:], side, "del-header", strings.ToLower(m[1]), "-m beg"), true
		}
		name, value, grouped, ok := splitHeaderRegex(args[0].Value)
		value = strings.TrimPrefix(value, "^")
		if !ok || grouped || value != "" && value != ".*" && value != ".*$" {
			return "", false
		}
		return rule(args[1:], side, "del-header", name), true
	}
}

// splitHeaderRegex turns a regex on a header's line into one on its value.
func splitHeaderRegex(regex string) (name, value string, grouped, ok bool) {
	m := onHeader.FindStringSubmatch(regex)
	if m == nil || hasBareAlternative(regex) {
		return "", "", false, false
	}
	// Without a pattern for the space after the colon, the rest must be able to take it.
	rest := strings.TrimLeft(m[4], "(")
	ok = m[3] != "" || rest == "" || strings.HasPrefix(rest, ".*")
	return m[2], "^" + m[1] + m[4], m[1] != "", ok
}

// splitTargetRegex turns a regex on the request line into one on the path and
// query. The method's group stays, empty, so that the others keep their numbers.
func splitTargetRegex(regex string) (target, methodRef string, ok bool) {
	m := onTarget.FindStringSubmatch(regex)
	if m == nil || hasBareAlternative(regex) || m[1] == "" && m[2] != "" {
		return "", "", false
	}
	methodRef = `\1`
	if m[2] != "" {
		methodRef = `\1 `
	}
	return "^" + m[1] + m[2] + m[3], methodRef, true
}

func reachesPastTarget(regex string) bool {
	outside := brackets.ReplaceAllString(regex, "")
	return strings.Contains(outside, " ") || strings.Contains(outside, `\s`)
}

// hasBareAlternative reports a `|` outside all groups, which escapes the anchor.
func hasBareAlternative(regex string) bool {
	depth := 0
	regex = brackets.ReplaceAllString(regex, "")
	for i := 0; i < len(regex); i++ {
		switch regex[i] {
		case '\\':
			i++
		case '(':
			depth++
		case ')':
			depth--
		case '|':
			if depth == 0 {
				return true
			}
		}
	}
	return false
}

func replace(side, flags string) func([]Word) (string, bool) {
	return func(args []Word) (string, bool) {
		if len(args) < 2 || !isCondition(args[2:]) || expands(args[0]) || !isOneLine(args[1].Value) {
			return "", false
		}
		if name, regex, with, ok := replaceInHeader(args[0].Value, args[1].Value); ok {
			return rule(args[2:], side, "replace-header", name, Quote(flags+regex), format(with, args[1])), true
		}
		regex, with, ok := replaceInTarget(args[0].Value, args[1].Value)
		return rule(args[2:], side, "replace-pathq", Quote(flags+regex), format(with, args[1])), ok && side == "http-request"
	}
}

func replaceInHeader(regex, with string) (name, valueRegex, value string, ok bool) {
	name, valueRegex, grouped, ok := splitHeaderRegex(regex)
	if grouped {
		return name, valueRegex, with, ok && strings.LastIndex(with, `\1`) == 0
	}
	newName, value, isHeader := cutHeader(with)
	return name, valueRegex, value, ok && isHeader && strings.EqualFold(name, newName) && value != ""
}

func replaceInTarget(regex, with string) (targetRegex, target string, ok bool) {
	targetRegex, methodRef, ok := splitTargetRegex(regex)
	last := lastGroup.FindStringSubmatch(with)
	if !ok || last == nil || !strings.HasPrefix(targetRegex, "^(") || !strings.HasPrefix(with, methodRef) ||
		strings.LastIndex(with, `\1`) != 0 || int(last[2][0]-'0') != countGroups(regex) {
		return "", "", false
	}
	if takesVersion.MatchString(targetRegex) && last[1] != "" {
		targetRegex, with = takesVersion.ReplaceAllString(targetRegex, "")+"$", strings.TrimSuffix(with, last[0])
	} else if !takesRest.MatchString(targetRegex) {
		return "", "", false
	}
	target = strings.TrimPrefix(with, `\1 `)
	return targetRegex, target, !reachesPastTarget(targetRegex) && !strings.Contains(target, " ")
}

// countGroups returns -1 for a regex that Go cannot read.
func countGroups(regex string) int {
	compiled, err := regexp.Compile(regex)
	if err != nil {
		return -1
	}
	return compiled.NumSubexp()
}

func refuse(action, flags string) func([]Word) (string, bool) {
	headers := "req.fhdr"
	if strings.HasPrefix(action, "http-response") {
		headers = "res.fhdr"
	}
	return func(args []Word) (string, bool) {
		if len(args) == 0 || expands(args[0]) {
			return "", false
		}
		name, regex, _, ok := splitHeaderRegex(args[0].Value)
		fetch := headers + "(" + name + ")"
		if !ok && headers == "req.fhdr" {
			regex, _, ok = splitTargetRegex(args[0].Value)
			fetch, ok = "pathq", ok && !reachesPastTarget(regex)
		}
		also, isConjunction := conjunction(args[1:])
		return rule(also, action, "if {", fetch, "-m reg", Quote(flags+regex), "}"), ok && isConjunction
	}
}

// conjunction returns the terms of a condition that one more term can be added to.
func conjunction(condition []Word) ([]Word, bool) {
	if len(condition) == 0 {
		return nil, true
	}
	for _, w := range condition {
		if w.Value == "||" || strings.EqualFold(w.Value, "or") {
			return nil, false
		}
	}
	return condition[1:], condition[0].Value == "if"
}
