package haproxy

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// This file decides which rules a route map cannot replace, and which hosts those rules are for.

// A member is a service in a mappedFrontend.
type member struct {
	*placement
	fragments []conf.Fragment
	// kept is set if its rules stay in the frontend.
	kept bool
	// irregular is set if they may match more than its vhosts and paths.
	irregular bool
	// followedByMap is set for each kind of rule if an entry of the route map acts right after them.
	followedByMap [numRuleKinds]bool
}

// members returns the routed services in the order of their rules.
func (l *layout) members(head []conf.Fragment, f mappedFrontend, rulesOf func(*placement) []conf.Fragment) []*member {
	members := make([]*member, len(l.routed))
	// HAProxy merges ACLs of one name. So a default rule is not all that it seems if a
	// template names one of its ACLs, or if another port declares one with other hosts.
	shared, declaredBy := map[string]bool{}, map[string]*member{}
	addWords(shared, head)
	for i, p := range l.routed {
		m := &member{placement: p, fragments: rulesOf(p)}
		members[i] = m
		if m.irregular = slices.ContainsFunc(m.fragments, func(f conf.Fragment) bool { return !l.global.isDefault(f) }); m.irregular {
			addWords(shared, m.fragments)
		}
		for name := range m.aclNames() {
			if other := declaredBy[name]; other != m {
				shared[name] = shared[name] || other != nil && !slices.Equal(distinct(other.service.VHosts), distinct(m.service.VHosts))
				declaredBy[name] = m
			}
		}
	}
	for _, m := range members {
		for name := range m.aclNames() {
			m.irregular = m.irregular || shared[name]
		}
		m.kept = m.irregular ||
			slices.ContainsFunc(m.fragments, func(f conf.Fragment) bool { return strings.Contains(f.Text, " http_auth(") }) ||
			slices.ContainsFunc(m.service.VHosts, func(vhost string) bool { return !f.expresses(vhost, m.service.Path) })
	}
	return members
}

// isDefault is isStock, and also holds for the empty fragment that no template has made.
func (e *emitter) isDefault(f conf.Fragment) bool { return f.Template == "" || e.isStock(f) }

func addWords(set map[string]bool, fragments []conf.Fragment) {
	for line := range (&conf.Section{Fragments: fragments}).Lines() {
		for _, word := range conf.Words(line) {
			set[strings.TrimLeft(word, "!")] = true
		}
	}
}

// lines yields the member's lines that start with a keyword.
func (m *member) lines(keyword string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range (&conf.Section{Fragments: m.fragments}).Lines() {
			if conf.Keyword(line) == keyword && !yield(line) {
				return
			}
		}
	}
}

func (m *member) aclNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range m.lines("acl") {
			if _, rest, _ := strings.Cut(line, "acl"); !yield(conf.Keyword(rest)) {
				return
			}
		}
	}
}

// hostTests tell from the text of a rule which hosts it is for. A host is a name as
// source.fetch gives it, or a wildcard as it stands in txn.vhost.
type hostTests struct {
	source source
	// acls has the hosts of each ACL that tests nothing else.
	acls map[string][]string
}

func newHostTests(from source, head []conf.Fragment, members []*member) hostTests {
	t, others := hostTests{from, map[string][]string{}}, map[string]bool{}
	text := conf.Section{Fragments: slices.Clone(head)}
	for _, m := range members {
		if m.kept {
			text.Fragments = append(text.Fragments, m.fragments...)
		}
	}
	for args := range text.Directives("acl") {
		if name := wordAt(args, 0); name != "" {
			hosts := t.hostsOfTest(args[1:])
			t.acls[name], others[name] = append(t.acls[name], hosts...), others[name] || hosts == nil
		}
	}
	for name, testsMore := range others {
		if testsMore {
			delete(t.acls, name)
		}
	}
	return t
}

var (
	// wholeName has the expressions whose value is the client's name but for its case and its port.
	wholeName = map[source]*regexp.Regexp{
		byHost: regexp.MustCompile(`^(req\.)?hdr\((?i:host)\)(,lower|,field\(1,:\)|,regsub\(:(\d+\$,_|\[0-9\]\+\$,)\))*$`),
		bySNI:  regexp.MustCompile(`^ssl_fc_sni(,lower)?$`),
	}
	// A pattern that ends in an underscore could also match a port that regsub has replaced.
	literalName = regexp.MustCompile(`^[a-z0-9_.\[-]*[a-z0-9.\[-]$`)
)

// hostsOfTest reads an expression with its flags and patterns. It returns nil unless
// that can hold only for some hosts.
func (t hostTests) hostsOfTest(words []string) (hosts []string) {
	expression, patterns := wordAt(words, 0), words[min(1, len(words)):]
	for wordAt(patterns, 0) == "-i" || wordAt(patterns, 0) == "-m" && wordAt(patterns, 1) == "str" {
		patterns = patterns[1+one(patterns[0] == "-m"):]
	}
	testsName := wholeName[t.source].MatchString(expression)
	for _, pattern := range patterns {
		switch name, _, _ := strings.Cut(strings.ToLower(pattern), ":"); {
		case expression == "var(txn.vhost)" && isWildcard(pattern):
			hosts = append(hosts, pattern)
		case testsName && literalName.MatchString(name) && !strings.HasPrefix(name, "-"):
			hosts = append(hosts, name)
		default:
			return nil
		}
	}
	return hosts
}

// A hostTerm is a test of the host that must hold for a rule to apply. acl is empty for an anonymous one.
type hostTerm struct {
	acl   string
	hosts []string
}

// termsOf returns one term for each alternative of a rule's condition, or nil if one of them has none.
func (t hostTests) termsOf(rule string) (terms []hostTerm) {
	start := slices.IndexFunc(conf.RawWords(rule), func(word string) bool { return word == "if" || word == "unless" })
	words := conf.Words(rule)
	if start < 0 || words[start] != "if" {
		return nil
	}
	var found hostTerm
	negated := false
	for words = append(words[start+1:], "||"); len(words) > 0; words = words[1:] {
		word := strings.TrimLeft(words[0], "!")
		negated = negated || word != words[0]
		term := hostTerm{word, t.acls[word]}
		switch end := slices.Index(words, "}"); {
		case word == "":
			continue
		case word == "||" || strings.EqualFold(word, "or"):
			if found.hosts == nil {
				return nil
			}
			terms, found, term = append(terms, found), hostTerm{}, hostTerm{}
		case word == "{" && end > 0:
			term, words = hostTerm{hosts: t.hostsOfTest(words[1:end])}, words[end:]
		}
		if !negated && found.hosts == nil {
			found = term
		}
		negated = false
	}
	return terms
}

// confine reports whether a rule can apply only to some hosts.
func (t hostTests) confine(rule string) bool { return t.termsOf(rule) != nil }

// hostsOf returns the hosts that some rules are for. anyHost is set if one of them may apply to others too.
func (t hostTests) hostsOf(rules []string) (hosts map[string]bool, anyHost bool) {
	hosts = map[string]bool{}
	added := map[string]bool{} // a template that runs for each vhost names the same ACL each time
	for _, rule := range rules {
		terms := t.termsOf(rule)
		anyHost = anyHost || terms == nil
		for _, term := range terms {
			if term.acl != "" && added[term.acl] {
				continue
			}
			added[term.acl] = true
			for _, host := range term.hosts {
				hosts[host] = true
			}
		}
	}
	return hosts, anyHost
}
