package inspect

import (
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// This file evaluates the fetches and converters that our own rules use.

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
		switch {
		case value.found == no:
		case converter.name == "set-var":
			r.vars[converter.args[0]] = value
		case value.found == yes:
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
	case "always_true":
		return known("1")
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
	case c.name == "url_enc":
		return known(url.QueryEscape(text))
	case c.name == "field" && len(c.args) >= 2 && len(c.args[1]) == 1:
		return field(strings.Split(text, c.args[1]), c.args)
	case c.name == "concat" && len(c.args) == 2 && r.vars[c.args[1]].found != maybe:
		return known(text + c.args[0] + r.vars[c.args[1]].text)
	case c.name == "regsub" && len(c.args) == 2 && !strings.Contains(c.args[1], `\`):
		return replaceFirst(text, c.args[0], c.args[1])
	case c.name == "map" && len(c.args) == 1:
		_, value := r.lookUp(c.args[0], func(key string) bool { return key == text })
		return value
	case c.name == "map_beg" && len(c.args) == 1:
		key, value := r.lookUp(c.args[0], func(key string) bool { return strings.HasPrefix(text, key) })
		if value.found == yes {
			r.route = routeEntry{filepath.Base(c.args[0]), key, value.text}
		}
		return value
	}
	return unknown
}

// field takes one field from the start, or some from the end.
func field(fields, args []string) sample {
	if n, err := strconv.Atoi(args[0]); err == nil && len(args) == 2 && n > 0 {
		return known(append(fields, "")[min(n-1, len(fields))])
	}
	if n, err := strconv.Atoi(args[len(args)-1]); err == nil && len(args) == 3 && args[0] == "-1" && n > 0 {
		return known(strings.Join(fields[max(0, len(fields)-n):], args[1]))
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

// lookUp returns the longest key that matches and its value, in one of our own map files.
// Other maps exist only on the balancer's disk, so their values are unknown.
func (r *request) lookUp(file string, matches func(key string) bool) (longest string, value sample) {
	i := slices.IndexFunc(r.maps, func(m conf.Map) bool { return m.Name == filepath.Base(file) })
	if i < 0 {
		return "", unknown
	}
	for line := range strings.Lines(r.maps[i].Text) {
		if key, text, _ := strings.Cut(strings.TrimSpace(line), " "); len(key) > len(longest) && matches(key) {
			longest, value = key, known(text)
		}
	}
	return longest, value
}

// A routeEntry is an entry of one of the route maps of --map-paths.
type routeEntry struct{ file, key, value string }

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
