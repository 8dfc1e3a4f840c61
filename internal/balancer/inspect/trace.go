package inspect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A rule is one line of the config.
type rule struct {
	conf.Origin
	text string
	// action is the words after the keyword, up to the condition.
	action, condition []string
}

// readsRouteMap reports whether the rule does what an entry of a route map says.
func (r rule) readsRouteMap() bool {
	return r.Template == "" && strings.Contains(r.text, conf.RouteVariable)
}

// A trace follows a request through the text of a config, in HAProxy's order.
// It reads only the text, so it works for custom templates too. A rule that it
// cannot evaluate is skipped and listed as undecided, and a line that it does
// not know is listed too.
type trace struct {
	request
	doc *conf.Document

	// decisive holds the rules that chose the backend. undecided holds those that
	// may or may not apply, and unknown the lines that could do anything.
	decisive, undecided, unknown []rule
	// challenge is the rule that asks for a password. reply is the rule that
	// makes HAProxy answer the request itself.
	challenge, reply *rule
	// frontend is the last one that the request passed. backend is nil until one
	// is chosen.
	frontend, backend *conf.Section
	// split is that of the request's route, or nil. The backend is then one of its sides.
	split *conf.SplitRoute
	// garbled is set if a backend in http mode gets TLS that nobody has decrypted.
	garbled bool
}

func (t *trace) followsRouteMap() bool {
	return t.reply != nil && t.reply.readsRouteMap() || slices.ContainsFunc(t.decisive, rule.readsRouteMap)
}

// walk starts at a frontend, and continues through any frontend that a backend
// forwards to.
func (t *trace) walk(frontend *conf.Section) {
	const maxHops = 4 // custom templates could form a loop
	for hop := 0; frontend != nil && hop < maxHops; hop++ {
		t.frontend, t.backend, t.vars = frontend, nil, map[string]sample{}
		t.decrypted = t.tls == yes && terminatesTLS(frontend)
		t.waits = frontend.Has("tcp-request", "inspect-delay") && frontend.Has("tcp-request", "content")
		s, rules := t.read(frontend)
		if t.filter(s, rules); t.reply != nil {
			return
		}
		if t.backend = t.choose(frontend, s, rules); t.backend == nil {
			return
		}
		if t.garbled = t.tls == yes && !t.decrypted && t.doc.Mode(t.backend) == "http"; t.garbled {
			return
		}
		if t.backend != frontend {
			s, rules = t.read(t.backend)
			t.filter(s, rules)
		}
		if frontend = t.nextFrontend(t.backend); t.reply != nil {
			return
		}
	}
}

func terminatesTLS(frontend *conf.Section) bool {
	for args := range frontend.Directives("bind") {
		if slices.Contains(args, "ssl") {
			return true
		}
	}
	return false
}

// read enters a section, and returns its ACLs, and its other lines by keyword.
func (t *trace) read(section *conf.Section) (scope, map[string][]rule) {
	t.parsed = t.doc.Mode(section) == "http"
	for s := section; s != nil; s = defaultsOf(t.doc, s) {
		t.listUnknown(s)
	}
	s, rules := scope{&t.request, map[string][][]string{}}, map[string][]rule{}
	for line, origin := range section.Lines() {
		words, raw := conf.Words(line), conf.RawWords(line)
		if len(words) < 2 {
			continue
		}
		end := slices.IndexFunc(raw, func(word string) bool { return word == "if" || word == "unless" })
		if end < 2 {
			end = len(words)
		}
		r := rule{origin, strings.Join(raw, " "), words[1:end], words[end:]}
		if rules[words[0]] = append(rules[words[0]], r); words[0] == "acl" && len(words) > 2 {
			s.acls[words[1]] = append(s.acls[words[1]], words[2:])
		}
	}
	return s, rules
}

func (t *trace) listUnknown(section *conf.Section) {
	for line, origin := range section.Lines() {
		if words := conf.Words(line); len(words) > 0 && !isKnown(section, line, words) {
			t.unknown = append(t.unknown, rule{Origin: origin, text: strings.Join(conf.RawWords(line), " ")})
		}
	}
}

// applies reports whether a rule is certain to apply.
func (t *trace) applies(s scope, r rule) bool {
	holds := s.holds(r.condition)
	if holds == maybe {
		t.undecided = append(t.undecided, r)
	}
	return holds == yes
}

// filter runs the rules that can end a request or change it. HAProxy runs all
// rules of one kind before the next kind, whatever the order of the lines.
func (t *trace) filter(s scope, rules map[string][]rule) {
	for _, kind := range []string{"connection", "session", "content"} {
		for _, r := range rules["tcp-request"] {
			if t.reply != nil || len(r.action) > 1 && r.action[0] == kind && !t.act(s, r, r.action[1:]) {
				break
			}
		}
	}
	if !t.parsed {
		return
	}
	for _, r := range rules["http-request"] {
		if t.reply != nil || !t.act(s, r, r.action) {
			break
		}
	}
	for _, r := range rules["redirect"] {
		if t.reply == nil && t.applies(s, r) {
			t.reply = &r
		}
	}
}

// act runs one action, and reports whether the next rule of its kind runs too.
func (t *trace) act(s scope, r rule, action []string) (proceed bool) {
	switch action[0] {
	case "allow", "accept":
		return !t.applies(s, r)
	case "deny", "reject", "tarpit", "silent-drop", "redirect", "return", "use-service":
		if t.applies(s, r) {
			t.reply = &r
		}
		return t.reply == nil
	case "auth":
		if t.challenge == nil && t.applies(s, r) {
			t.challenge, t.login = &r, unknown
		}
	default:
		if holds := s.holds(r.condition); holds != no && !passingActions[withoutArguments(action[0])] {
			t.undecided = append(t.undecided, r)
		} else if holds != no {
			t.rewrite(action, holds)
		}
	}
	return true
}

// rewrite runs an action that changes what later rules see. If the action may
// or may not apply, the value that it sets becomes unknown.
func (r *request) rewrite(action []string, holds truth) {
	name, variable, _ := strings.Cut(strings.TrimSuffix(action[0], ")"), "(")
	args := append(slices.Clone(action[1:]), "", "")
	ifCertain := func(value sample) sample {
		if holds != yes {
			return unknown
		}
		return value
	}
	switch onHost := strings.EqualFold(args[0], "host"); {
	case name == "set-var":
		r.vars[variable] = ifCertain(r.sample(args[0]))
	case name == "set-var-fmt":
		r.vars[variable] = ifCertain(r.format(args[0]))
	case name == "unset-var":
		r.vars[variable] = ifCertain(sample{})
	case name == "set-header" && onHost:
		r.host = ifCertain(r.format(args[1]))
	case onHost && (strings.HasSuffix(name, "-header") || name == "replace-value"):
		r.host = unknown
	case name == "set-path":
		r.path = ifCertain(r.format(args[0]))
	case name == "replace-path":
		r.path = ifCertain(replaceWhole(r.path, args[0], args[1]))
	case strings.HasSuffix(name, "-uri") || strings.HasSuffix(name, "-pathq"):
		r.path = unknown
	}
}

var backReference = regexp.MustCompile(`\\([0-9])`)

// replaceWhole replaces all of a value if the pattern matches any of it.
func replaceWhole(value sample, pattern, replacement string) sample {
	re, err := regexp.Compile(pattern)
	if err != nil || value.found != yes || strings.ContainsAny(replacement, "%$") {
		return unknown
	}
	match := re.FindStringSubmatchIndex(value.text)
	if match == nil {
		return value
	}
	return known(string(re.ExpandString(nil, backReference.ReplaceAllString(replacement, "$${$1}"), value.text, match)))
}

// choose returns the backend of the first rule that applies, or else the default one.
func (t *trace) choose(frontend *conf.Section, s scope, rules map[string][]rule) *conf.Section {
	for _, r := range rules["use_backend"] {
		if !t.applies(s, r) {
			continue
		}
		name := t.format(r.action[0])
		if name.found == maybe {
			t.undecided = append(t.undecided, r)
		}
		if backend := sectionNamed(t.doc, name.text, "backend"); backend != nil {
			t.decisive = append(t.decisive, r)
			return backend
		}
		break // HAProxy stops here even if no backend has that name
	}
	if defaults := rules["default_backend"]; len(defaults) > 0 {
		last := defaults[len(defaults)-1]
		t.decisive = append(t.decisive, last)
		return sectionNamed(t.doc, last.action[0], "backend")
	}
	if frontend.Kind == "listen" {
		return frontend
	}
	return nil
}

// sectionNamed finds a frontend or a backend; a listen section is both.
func sectionNamed(doc *conf.Document, name, kind string) *conf.Section {
	for _, section := range doc.Sections {
		if section.Name == name && (section.Kind == kind || section.Kind == "listen") {
			return section
		}
	}
	return nil
}

// nextFrontend returns the frontend that a backend hands its connections to, as in grouped mode.
func (t *trace) nextFrontend(backend *conf.Section) *conf.Section {
	for args := range backend.Directives("server") {
		if len(args) < 2 || !strings.HasPrefix(args[1], "abns@") {
			continue
		}
		for _, section := range t.doc.Sections {
			if section.Has("bind", args[1]) {
				return section
			}
		}
	}
	return nil
}
