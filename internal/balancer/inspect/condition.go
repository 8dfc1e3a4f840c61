package inspect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A truth is yes, no or maybe. A condition is maybe if the URL does not decide
// it, or if we cannot parse it. The values are ordered so that "and" is min and
// "or" is max.
type truth int8

const (
	no truth = iota
	maybe
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

func (t truth) not() truth { return yes - t }

// A sample is a value that HAProxy takes from a request. The zero value means
// that the request has none.
type sample struct {
	text  string
	found truth
}

var unknown = sample{found: maybe}

func known(text string) sample { return sample{text, truthOf(text != "")} }

// A request is a GET, with the changes that the rules have made to it so far.
type request struct {
	host, path, sni sample
	// tls says whether the client uses TLS. decrypted is set once a frontend has
	// terminated it.
	tls       truth
	decrypted bool
	// parsed is set in a section in http mode. waits is set if the frontend
	// waits for the client's first bytes.
	parsed, waits bool
	vars          map[string]sample
	maps          []conf.Map
	// route is the last entry that a lookup in a route map has found.
	route routeEntry

	// We assume that the client passes access checks. login is absent until a
	// rule asks for a password, and networks lists the ranges that the client
	// would have to be in.
	login    sample
	networks []string
	// We also assume that it is within its rate limit, and connects directly. mayBeProxied is set if that matters.
	mayBeProxied bool
}

// A scope evaluates the conditions of one section.
type scope struct {
	*request
	// acls holds the tests of each ACL, by name. An ACL is true if any of its
	// tests is.
	acls map[string][][]string
}

// holds evaluates a condition with its `if` or `unless`. An empty one holds.
func (s scope) holds(condition []string) truth {
	if len(condition) == 0 {
		return yes
	}
	either, all, negated := no, yes, false
	for words := condition[1:]; len(words) > 0; words = words[1:] {
		word := strings.TrimLeft(words[0], "!")
		negated = negated != ((len(words[0])-len(word))%2 == 1)
		var term truth
		switch end := slices.Index(words, "}"); {
		case word == "":
			continue
		case word == "||" || strings.EqualFold(word, "or"):
			either, all = max(either, all), yes
			continue
		case word == "{" && end > 1:
			term, words = s.test(words[1:end]), words[end:]
		default:
			term = s.acl(word)
		}
		if negated {
			term, negated = term.not(), false
		}
		all = min(all, term)
	}
	if condition[0] == "unless" {
		return max(either, all).not()
	}
	return max(either, all)
}

// networkACL is the name under which BACKEND_NETWORK_ALLOWED_ACL is declared.
const networkACL = "network_allowed"

func (s scope) acl(name string) truth {
	tests, declared := s.acls[name]
	switch {
	case name == networkACL:
		s.networks = nil
		for _, test := range tests {
			s.networks = append(s.networks, test[1:]...)
		}
		return yes
	case name == conf.ProxyACL:
		s.mayBeProxied = true
		return no
	case name == conf.SplitACL: // the split is described apart from the rules
		return no
	case !declared && name == "TRUE":
		return yes
	case !declared && name != "FALSE":
		return maybe
	}
	result := no
	for _, test := range tests {
		if result != yes { // a test can set a variable
			result = max(result, s.test(test))
		}
	}
	return result
}

// impliedMethod finds the match method in a name such as path_beg.
var impliedMethod = regexp.MustCompile(`^(hdr|path|ssl_fc_sni)_(beg|end|sub|reg)\b`)

// test evaluates a sample, its flags and its patterns.
func (s scope) test(words []string) truth {
	expression, patterns, method, anyCase := words[0], words[1:], "str", false
	if m := impliedMethod.FindStringSubmatch(expression); m != nil {
		expression, method = m[1]+expression[len(m[0]):], m[2]
	}
	if expression == conf.RateFetch && len(patterns) == 2 && patterns[0] == "gt" {
		return no
	}
	value := s.sample(expression)
	for ; len(patterns) > 0 && strings.HasPrefix(patterns[0], "-"); patterns = patterns[1:] {
		switch {
		case patterns[0] == "-i":
			anyCase = true
		case patterns[0] == "-m" && len(patterns) > 1:
			method, patterns = patterns[1], patterns[1:]
		default:
			return min(value.found, maybe)
		}
	}
	if value.found != yes || method == "found" || expression == "ssl_fc" || expression == "always_true" {
		return value.found
	}
	result := no
	for _, pattern := range patterns {
		result = max(result, matches(method, value.text, pattern, anyCase))
	}
	return result
}

func matches(method, text, pattern string, anyCase bool) truth {
	if method == "reg" {
		if anyCase {
			pattern = "(?i)" + pattern
		}
		matched, err := regexp.MatchString(pattern, text)
		if err != nil { // PCRE has syntax that Go lacks
			return maybe
		}
		return truthOf(matched)
	}
	if anyCase {
		text, pattern = strings.ToLower(text), strings.ToLower(pattern)
	}
	switch method {
	case "str":
		return truthOf(text == pattern)
	case "beg":
		return truthOf(strings.HasPrefix(text, pattern))
	case "end":
		return truthOf(strings.HasSuffix(text, pattern))
	case "sub":
		return truthOf(strings.Contains(text, pattern))
	}
	return maybe
}
