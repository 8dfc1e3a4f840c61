package haproxy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// Every side of a split keeps its usual rules. A shared frontend first chooses a side for the
// request, and a copy of each rule that leads to any of the sides goes there instead. So a
// request that another app's rule takes is left alone, in every routing mode.

const (
	splitVar     = "txn.marathon_lb_split"
	rollVar      = "txn.marathon_lb_roll"
	newRollVar   = "txn.marathon_lb_new_roll"
	sideVar      = "txn.marathon_lb_side"
	candidateVar = "txn.marathon_lb_candidate"
	targetVar    = "txn.marathon_lb_target"

	// hasSideACL holds once a side is chosen, and toSideACL if the rule that matched leads to one.
	hasSideACL = "marathon_lb_has_side"
	toSideACL  = "marathon_lb_to_side"
	isUpACL    = "marathon_lb_is_up"
	stickyACL  = "marathon_lb_sticky"

	// rollCookie holds the roll and not the side. So balancers agree without talking to each other.
	rollCookie = "marathon_lb_share"
)

// withSplits joins the rules that choose a wildcard with those that route, and puts the choice of a side between them.
func (l *layout) withSplits(from source, routed []*placement, wildcards, rules []conf.Fragment) []conf.Fragment {
	sides := slices.DeleteFunc(slices.Clone(routed), func(p *placement) bool { return !l.sideNames[p.name] })
	if len(sides) == 0 {
		return append(wildcards, rules...)
	}
	for i, f := range rules {
		if f.Label == "" { // a label's own rule means the backend that it names
			rules[i].Text = conf.EditLines(f.Text, func(line string) string { return l.ruleToSide(line) + line })
		}
	}
	return slices.Concat(wildcards, declareIsUp(sides), []conf.Fragment{{Text: l.findSplit(from) + l.chooseSide()}}, rules)
}

// declareIsUp declares the test of the side in candidateVar. In a worker that a reload has replaced, nbsrv
// is 0 for every backend. be_conn_free still looks at the servers, but takes only a fixed name.
func declareIsUp(sides []*placement) []conf.Fragment {
	lines := []conf.Fragment{{Text: conf.Directive("acl", isUpACL, "var("+candidateVar+"),nbsrv gt 0")}}
	for _, p := range sides {
		test := fmt.Sprintf("be_conn_free(%[1]s),bool,iif(%[1]s,-),strcmp(%s) eq 0", p.name, candidateVar)
		lines = append(lines, conf.Fragment{Text: conf.Directive("acl", isUpACL, test), Origin: conf.Origin{App: p.service.AppID}})
	}
	return lines
}

// ruleToSide returns the copy of a rule, or nothing if the rule cannot lead to a side.
func (l *layout) ruleToSide(line string) string {
	if conf.Keyword(line) != "use_backend" {
		return ""
	}
	words := conf.RawWords(line)
	target, looksUp := strings.CutPrefix(wordAt(words, 1), "%[")
	switch {
	case wordAt(words, 2) != "if":
		return ""
	case looksUp && strings.HasSuffix(target, "]") && !strings.Contains(target, "%"):
		target = strings.TrimSuffix(target, "]")
	case l.sideNames[target]:
		target = "str(" + target + ")"
	default:
		return ""
	}
	toSide := "{ " + target + ",set-var(" + targetVar + ") -m found } " + toSideACL
	rule := []string{"use_backend %[var(" + sideVar + ")] if", hasSideACL}
	for _, word := range words[3:] {
		if word == "||" || strings.EqualFold(word, "or") {
			word = toSide + " || " + hasSideACL
		}
		rule = append(rule, word)
	}
	return conf.Directive(append(rule, toSide)...)
}

// findSplit returns the rules that look up a request's route, under each form that a split's key has.
func (l *layout) findSplit(from source) string {
	some := func(is func(conf.SplitRoute) bool) bool { return slices.ContainsFunc(l.shared, is) }
	var names []string
	if some(func(s conf.SplitRoute) bool { return isWildcard(s.VHost) }) {
		names = append(names, "var(txn.vhost)")
	}
	if from == byHost && some(func(s conf.SplitRoute) bool { return strings.Contains(s.VHost, ":") }) {
		names = append(names, "req.hdr(host),lower")
	}
	names = append(names, from.fetch())

	text := conf.Directive("acl", conf.SplitACL, "var("+splitVar+") -m found")
	file := func(name string) string { return conf.Escape(filepath.Join(l.options.Dir, name), conf.Bare) }
	type pathForm struct{ mark, fetch, variable string }
	forms := []pathForm{{conf.ExactMark, "path", "req.marathon_lb_split_path"}}
	if some(func(s conf.SplitRoute) bool { return s.AnyCase }) {
		forms = append(forms, pathForm{conf.AnyCaseMark, "path,lower", "req.marathon_lb_lower_path"})
	}
	for _, form := range forms {
		text += conf.Directive("http-request set-var("+form.variable+")", form.fetch)
	}
	for _, name := range names {
		for _, form := range forms {
			text += conf.Directive(fmt.Sprintf("http-request set-var(%s) %s,concat(%s,%s),map_beg(%s),map(%s) unless %s",
				splitVar, name, form.mark, form.variable, file(conf.SplitMap), file(conf.ShareMap), conf.SplitACL))
		}
	}
	return text
}

// chooseSide returns the rules that roll, and take the side with that roll if it is up, or else the first that is.
func (l *layout) chooseSide() string {
	most, sticky := 0, false
	for _, s := range l.shared {
		most, sticky = max(most, len(s.Sides)), sticky || s.Sticky
	}
	set := func(variable, value string, conditions ...string) string {
		return conf.Directive(append([]string{"http-request set-var(" + variable + ")", value, "if", conf.SplitACL}, conditions...)...)
	}
	of := func(field string) string { return "var(" + splitVar + ")," + field }

	acls := conf.Directive("acl", hasSideACL, "var("+sideVar+") -m found")
	var byRoll, byState string
	for i := range most {
		backend, from, to := conf.SideFields(i)
		isUp := "{ " + of(backend) + ",set-var(" + candidateVar + ") -m found } " + isUpACL
		acls += conf.Directive("acl", toSideACL, of(backend)+",strcmp("+targetVar+") eq 0")
		byRoll += set(sideVar, of(backend), "{ "+of(from)+",sub("+rollVar+") le 0 }", "{ "+of(to)+",sub("+rollVar+") gt 0 }", isUp)
		byState += set(sideVar, of(backend), "!"+hasSideACL, isUp)
	}
	roll := fmt.Sprintf("rand(%d)", conf.Rolls)
	if !sticky {
		return acls + set(rollVar, roll) + byRoll + byState
	}
	ifNew := "if " + stickyACL + " " + toSideACL + " { var(" + newRollVar + ") -m found }"
	return acls + conf.Directive("acl", stickyACL, of(conf.StickyField), "-m str", conf.StickySplit) +
		set(rollVar, "req.cook_val("+rollCookie+")", stickyACL, "{ req.cook("+rollCookie+") -m reg '^[0-9]{1,4}$' }") +
		set(newRollVar, roll, "!{ var("+rollVar+") -m found }") + set(rollVar, "var("+newRollVar+")") + byRoll + byState +
		conf.Directive("http-after-response add-header Set-Cookie '"+rollCookie+"=%[var("+newRollVar+")]; Path=/; HttpOnly'", ifNew) +
		conf.Directive("http-after-response add-header Cache-Control private", ifNew) // or a cache would hand one roll to all
}
