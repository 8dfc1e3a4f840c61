package conf

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// phase is when HAProxy 2.0 ran a removed rule, regardless of the order of
// lines. monitor-net and block ran before a section's http-request rules. The
// regex rules ran after its http-request or http-response rules, with reqadd
// and rspadd last.
type phase int

const (
	inPlace phase = iota
	checkSend
	monitor
	block
	requestEdit
	requestAdd
	responseEdit
	responseAdd
)

// A phased line may have to move, since today's rules run in the order of their lines.
type phased struct {
	Fragment
	phase phase
}

// inOldOrder moves each translated rule to where the removed one ran.
func inOldOrder(lines []phased) []Fragment {
	lines = move(lines, requestEdit, requestAdd, after("http-request"))
	lines = move(lines, responseEdit, responseAdd, after("http-response"))
	lines = move(lines, monitor, block, before("http-request"))
	lines = move(lines, checkSend, checkSend, before("http-check"))
	fragments := make([]Fragment, len(lines))
	for i, line := range lines {
		fragments[i] = line.Fragment
	}
	return fragments
}

// A placing chooses where moved rules go among the other lines. last is the
// index at which the last of them was.
type placing func(lines []phased, last int) int

// move gathers the rules of a range of phases in one place. If that is further
// up, the ACLs in between go with them: an ACL must be declared before its use.
func move(lines []phased, from, to phase, place placing) []phased {
	var rules, rest []phased
	last := 0
	for _, line := range lines {
		if from <= line.phase && line.phase <= to {
			rules, last = append(rules, line), len(rest)
		} else {
			rest = append(rest, line)
		}
	}
	if rules == nil {
		return lines
	}
	slices.SortStableFunc(rules, func(a, b phased) int { return cmp.Compare(a.phase, b.phase) })
	at := place(rest, last)
	end := max(at, last)
	var acls, overtaken []phased
	for _, line := range rest[at:end] {
		if Keyword(line.Text) == "acl" {
			acls = append(acls, line)
		} else {
			overtaken = append(overtaken, line)
		}
	}
	return slices.Concat(rest[:at], acls, rules, overtaken, rest[end:])
}

func before(keyword string) placing {
	return func(lines []phased, last int) int {
		if i := slices.IndexFunc(lines[:last], func(line phased) bool { return Keyword(line.Text) == keyword }); i >= 0 {
			return i
		}
		return last
	}
}

// after places rules after the last one of a kind, but before an `allow`. An
// `allow` skips the rules that follow it, but did not skip the removed ones.
func after(keyword string) placing {
	return func(lines []phased, last int) int {
		for i, line := range lines {
			if isAllow(line.Text, keyword) {
				return i
			}
			if Keyword(line.Text) == keyword && line.phase == inPlace {
				last = max(last, i+1)
			}
		}
		return last
	}
}

func isAllow(line, keyword string) bool {
	return Keyword(line) == keyword && slices.Index(Words(line), "allow") == 1
}

var namesTarget = regexp.MustCompile(`\b(?:path|url|uri|base|query)`)

// affectsLaterRules reports whether a translated rule changes something that an
// `allow`, or a rule after it, reads. Those rules used to see the unchanged
// message, and no order of lines can reproduce that.
func affectsLaterRules(translated string, s *surroundings) bool {
	words := Words(translated)
	switch later := s.laterRules(words[0]); words[1] {
	case "replace-pathq":
		return namesTarget.MatchString(later)
	case "add-header", "del-header", "replace-header":
		name := strings.ToLower(words[2])
		return strings.Contains(later, "("+name) || strings.Contains(later, "-header "+name)
	default:
		return false
	}
}

// fromAllowOn returns the rules of a kind from the first `allow` on, and the
// tests of the ACLs that they name, in lower case.
func fromAllowOn(s *Section, keyword string) string {
	var words []string
	for line := range s.Lines() {
		if Keyword(line) == keyword && (words != nil || isAllow(line, keyword)) {
			words = append(words, Words(line)...)
		}
	}
	named := make(map[string]bool, len(words))
	for _, word := range words {
		named[strings.TrimPrefix(word, "!")] = true
	}
	for acl := range s.Directives("acl") {
		if len(acl) > 1 && named[acl[0]] {
			words = append(words, acl[1])
		}
	}
	return strings.ToLower(strings.Join(words, " "))
}
