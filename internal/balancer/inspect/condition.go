package inspect

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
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

	// We assume that the client passes access checks. login is absent until a
	// rule asks for a password, and networks lists the ranges that the client
	// would have to be in.
	login    sample
	networks []string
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
	case !declared && name == "TRUE":
		return yes
	case !declared && name != "FALSE":
		return maybe
	}
	result := no
	for _, test := range tests {
		result = max(result, s.test(test))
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
	if value.found != yes || method == "found" || expression == "ssl_fc" {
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

// A call is a fetch or a converter with its arguments.
type call struct {
	name string
	args []string
}

var callPattern = regexp.MustCompile(`^([\w.-]+)(?:\(([^()'"]*)\))?(?:,|$)`)

// calls splits an expression into its calls. It returns nil if there is nested
// quoting.
func calls(expression string) (all []call) {
	for expression != "" {
		m := callPattern.FindStringSubmatch(expression)
		if m == nil {
			return nil
		}
		all, expression = append(all, call{m[1], strings.Split(m[2], ",")}), expression[len(m[0]):]
	}
	return all
}

func (r *request) sample(expression string) sample {
	steps := calls(expression)
	if steps == nil {
		return unknown
	}
	value := r.fetch(steps[0])
	for _, converter := range steps[1:] {
		if value.found == yes {
			value = r.convert(converter, value.text)
		}
	}
	return value
}

func (r *request) fetch(c call) sample {
	seenIf := func(visible truth, value sample) sample {
		return sample{value.text, min(visible, value.found)}
	}
	encrypted := min(r.tls, truthOf(!r.decrypted))
	// In tcp mode, HTTP shows only if it is plain and has arrived already.
	http := max(truthOf(r.parsed), min(maybe, encrypted.not()))
	hello := min(encrypted, max(maybe, truthOf(r.waits)))
	switch c.name {
	case "hdr", "req.hdr", "req.fhdr":
		if strings.EqualFold(c.args[0], "host") {
			return seenIf(http, r.host)
		}
	case "path":
		return seenIf(http, r.path)
	case "ssl_fc":
		return seenIf(truthOf(r.decrypted), known("1"))
	case "ssl_fc_sni":
		return seenIf(truthOf(r.decrypted), r.sni)
	case "req_ssl_sni", "req.ssl_sni":
		return seenIf(hello, r.sni)
	case "req_ssl_hello_type", "req.ssl_hello_type":
		return seenIf(hello, known("1"))
	case "http_auth":
		return r.login
	case "str":
		return known(c.args[0])
	case "var":
		if len(c.args) == 1 && !strings.HasPrefix(c.args[0], "proc.") {
			return r.vars[c.args[0]]
		}
	}
	return unknown
}

func (r *request) convert(c call, text string) sample {
	switch {
	case c.name == "lower":
		return known(strings.ToLower(text))
	case c.name == "field" && len(c.args) == 2 && len(c.args[1]) == 1:
		fields := strings.Split(text, c.args[1])
		if n, err := strconv.Atoi(c.args[0]); err == nil && 1 <= n && n <= len(fields) {
			return known(fields[n-1])
		}
	case c.name == "regsub" && len(c.args) == 2 && !strings.Contains(c.args[1], `\`):
		return replaceFirst(text, c.args[0], c.args[1])
	case c.name == "map" && len(c.args) == 1:
		return r.lookUp(filepath.Base(c.args[0]), text)
	}
	return unknown
}

func replaceFirst(text, pattern, replacement string) sample {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return unknown
	}
	if at := re.FindStringIndex(text); at != nil {
		text = text[:at[0]] + replacement + text[at[1]:]
	}
	return known(text)
}

// lookUp reads one of our own map files. Other maps exist only on the
// balancer's disk, so their values are unknown.
func (r *request) lookUp(name, key string) sample {
	i := slices.IndexFunc(r.maps, func(m conf.Map) bool { return m.Name == name })
	if i < 0 {
		return unknown
	}
	for line := range strings.Lines(r.maps[i].Text) {
		if value, ok := strings.CutPrefix(line, key+" "); ok {
			return known(strings.TrimSpace(value))
		}
	}
	return sample{}
}

// format evaluates a log format that is plain text, or one sample alone.
func (r *request) format(text string) sample {
	if expression, ok := strings.CutPrefix(text, "%["); ok && strings.HasSuffix(expression, "]") {
		return r.sample(strings.TrimSuffix(expression, "]"))
	}
	if strings.Contains(text, "%") {
		return unknown
	}
	return known(text)
}
