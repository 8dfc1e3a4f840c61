package haproxy

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// A source is where a frontend reads the name that a client asks for.
type source int

const (
	byHost source = iota
	bySNI
	// byClientHello is the SNI of a connection whose TLS the frontend does not terminate.
	byClientHello
)

func (o Options) httpsSource() source {
	if o.RouteHTTPSByHost {
		return byHost
	}
	return bySNI
}

var (
	wildcardHost = regexp.MustCompile(`^\*\.[a-z0-9_][a-z0-9_.-]*(:[0-9]+)?$`)
	hostWithPort = regexp.MustCompile(`^([a-z0-9_][a-z0-9_.-]*):([0-9]+)$`)
)

func isWildcard(host string) bool {
	return strings.HasPrefix(host, "*") && wildcardHost.MatchString(host)
}

// needsRule reports whether a vhost needs its own rule, because a map lookup
// cannot find it.
func needsRule(host string) bool { return isWildcard(host) || strings.HasPrefix(host, "[") }

// claimedPorts holds, by host, the ports of the vhosts that are written as
// host:port. Every other port in a Host header is ignored.
type claimedPorts map[string][]string

func (c claimedPorts) add(vhost string) {
	if !strings.Contains(vhost, ":") {
		return
	}
	if m := hostWithPort.FindStringSubmatch(vhost); m != nil && !slices.Contains(c[m[1]], m[2]) {
		c[m[1]] = append(c[m[1]], m[2])
	}
}

// stripPort returns converters that turn a Host header into a key of the vhost map.
func (c claimedPorts) stripPort() string {
	if len(c) == 0 {
		return "field(1,:)"
	}
	var converters strings.Builder
	for _, host := range slices.Sorted(maps.Keys(c)) {
		for _, port := range c[host] { // hide the colon from field
			fmt.Fprintf(&converters, "regsub(^%s:%s$,%s@%s),", regexp.QuoteMeta(host), port, host, port)
		}
	}
	return converters.String() + "field(1,:),regsub(@,:)"
}

// test returns a condition that holds for requests to a vhost.
func (s source) test(vhost string, claimed claimedPorts) string {
	fetch := "hdr(host),field(1,:) -i"
	switch {
	case s == byClientHello:
		fetch = "req.ssl_sni -i"
	case s == bySNI && isWildcard(vhost):
		fetch = "ssl_fc_sni -i"
	case s == bySNI:
		fetch = "ssl_fc_sni"
	case strings.HasSuffix(vhost, "]"):
		fetch = "hdr(host),regsub(:[0-9]+$,) -i"
	case strings.Contains(vhost, ":"):
		fetch = "hdr(host) -i"
	case len(claimed[vhost]) > 0:
		fetch = "hdr(host),regsub(:" + strings.Join(claimed[vhost], "$,_),regsub(:") + "$,_),field(1,:) -i"
	}
	if isWildcard(vhost) {
		return fetch + " -m end " + vhost[1:]
	}
	return fetch + " " + conf.Escape(vhost, conf.Bare)
}

// match is like test, but a wildcard matches only if wildcardRules has chosen
// it. Those rules need HTTP, so they cannot run on a ClientHello.
func (s source) match(vhost string, claimed claimedPorts) string {
	if isWildcard(vhost) && s != byClientHello {
		return "var(txn.vhost) -m str " + vhost
	}
	return s.test(vhost, claimed)
}

// wildcardRules returns rules that choose the wildcard for a request: the
// longest that matches, or none if an exact vhost matches. Ordering the routing
// rules would not be enough, since HAProxy runs all auth and redirect rules
// before them.
func (s source) wildcardRules(routed []*placement, claimed claimedPorts) []conf.Fragment {
	return s.rulesToChoose(wildcardCandidates(routed), claimed)
}

func (s source) rulesToChoose(candidates []servedHost, claimed claimedPorts) []conf.Fragment {
	var fragments []conf.Fragment
	pathACLs := map[*labels.MarathonService]string{}
	for i, v := range candidates {
		action, condition := "set-var(txn.vhost) str("+v.name+")", "{ "+s.test(v.name, claimed)+" }"
		if !isWildcard(v.name) { // the first term skips the test if no wildcard matched
			action, condition = "unset-var(txn.vhost)", "{ var(txn.vhost) -m found } "+condition
		}
		text := ""
		if len(v.service.Path) > 0 {
			if pathACLs[v.service] == "" {
				pathACLs[v.service] = fmt.Sprintf("marathon_lb_path_%d", i)
				text = conf.SplitLongACL("  acl " + pathACLs[v.service] + " path_beg" + joined(" ", v.service.Path) + "\n")
			}
			condition += " " + pathACLs[v.service]
		}
		text += conf.Directive("http-request", action, "if", condition)
		fragments = append(fragments, conf.Fragment{Text: text, Origin: conf.Origin{App: v.service.AppID}})
	}
	return fragments
}

type servedHost struct {
	name    string
	service *labels.MarathonService
}

// wildcardCandidates lists the wildcards, shortest first, and then the exact vhosts
// that they cover. Of those that match a request, the last one wins.
func wildcardCandidates(routed []*placement) []servedHost {
	var wildcards, exact []servedHost
	domains := map[string]bool{}
	for _, p := range routed {
		for _, name := range p.service.VHosts {
			if isWildcard(name) {
				wildcards, domains[domainOf(name)] = append(wildcards, servedHost{name, p.service}), true
			} else {
				exact = append(exact, servedHost{name, p.service})
			}
		}
	}
	exact = slices.DeleteFunc(exact, func(host servedHost) bool {
		for domain := range domainsAbove(host.name) {
			if domains[domain] {
				return false
			}
		}
		return true
	})
	slices.SortStableFunc(wildcards, func(a, b servedHost) int { return cmp.Compare(len(a.name), len(b.name)) })
	return append(wildcards, exact...)
}

// covers reports whether a host is in a wildcard's domain, ignoring ports.
func covers(wildcard, host string) bool {
	return strings.HasSuffix(withoutPort(host), domainOf(wildcard))
}

func withoutPort(vhost string) string {
	host, _, _ := strings.Cut(vhost, ":")
	return host
}

// domainOf returns what a wildcard's hosts end in, such as ".example.test".
func domainOf(wildcard string) string { return withoutPort(wildcard)[1:] }

// domainsAbove yields the domain of each wildcard that would cover a vhost.
func domainsAbove(vhost string) iter.Seq[string] {
	return func(yield func(string) bool) {
		host := withoutPort(vhost)
		for i := range len(host) {
			if host[i] == '.' && !yield(host[i:]) {
				return
			}
		}
	}
}

// noVHost is what the original writes for the vhost of a service that has none.
const noVHost = "None"

// hostRegex returns a regex without groups for any of the vhosts.
func hostRegex(vhosts []string) string {
	if len(vhosts) == 0 {
		return noVHost
	}
	patterns := make([]string, len(vhosts))
	for i, host := range vhosts {
		patterns[i] = regexp.QuoteMeta(host)
		if isWildcard(host) {
			patterns[i] = "[^/]+" + regexp.QuoteMeta(host[1:])
		}
	}
	return "(?:" + strings.Join(patterns, "|") + ")"
}
