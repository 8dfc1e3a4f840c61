package vulcand

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// A route is the requests that one frontend takes.
type route struct {
	host     string // empty for any; may start with "*."
	path     string // without a final slash, unless exact
	exact    bool
	fallback bool // for a default backend: whatever no rule takes
}

func prefixRoute(host, path string) route {
	return route{host: host, path: strings.TrimRight(path, "/")}
}

func (r route) String() string {
	host := cmp.Or(r.host, "any host")
	switch {
	case r.fallback:
		return "the default backend for " + host
	case r.exact:
		return fmt.Sprintf("the exact path %q of %s", r.path, host)
	}
	return fmt.Sprintf("the path %q of %s", cmp.Or(r.path, "/"), host)
}

// expression writes the route in vulcand's language.
//
// vulcand tries routes in reverse alphabetical order. To control that order,
// each route starts with its rank, inside a matcher that is always true. The
// opening parenthesis puts all of our routes after those that people add by
// hand.
func (r route) expression() string {
	terms := []string{fmt.Sprintf(`(MethodRegexp("%s|.*"))`, r.rank())}
	if domain, wild := strings.CutPrefix(r.host, "*"); wild {
		terms = append(terms, fmt.Sprintf("HostRegexp(%q)", "^[^.]+"+regexp.QuoteMeta(domain)+"$"))
	} else if r.host != "" {
		terms = append(terms, fmt.Sprintf("Host(%q)", r.host))
	}
	if r.exact {
		terms = append(terms, fmt.Sprintf("PathRegexp(%q)", "^"+pathPattern(r.path)+"$"))
	} else if r.path != "" {
		terms = append(terms, fmt.Sprintf("PathRegexp(%q)", "^"+pathPattern(r.path)+"(/|$)"))
	}
	return strings.Join(terms, " && ")
}

// rank puts rules before default backends, then precise hosts before wildcards
// before none, then long paths before short, then exact paths before prefixes.
func (r route) rank() string {
	precise := r.host != "" && !strings.HasPrefix(r.host, "*")
	return fmt.Sprintf("%d%d%07d%d", bit(!r.fallback), bit(r.host != "")+bit(precise), len(r.path), bit(r.exact))
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// pathPattern matches a path literally. vulcand sees the path as it was sent, so a
// character that clients may escape matches in both forms.
func pathPattern(path string) string {
	var pattern strings.Builder
	for _, c := range path {
		literal := regexp.QuoteMeta(string(c))
		if c > ' ' && c < utf8.RuneSelf && !strings.ContainsRune("\"#<>?[\\]^`{|}", c) {
			pattern.WriteString(literal)
			continue
		}
		fmt.Fprintf(&pattern, "(?:%s|(?i:", literal)
		for _, b := range []byte(string(c)) {
			fmt.Fprintf(&pattern, "%%%02X", b)
		}
		pattern.WriteString("))")
	}
	return pattern.String()
}
