package haproxy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// A vhostGroup is the services of one vhost, in the order of their rules.
type vhostGroup struct {
	routed []*placement
	// place says which of a service's vhosts it is.
	place map[*placement]int
}

func (g *vhostGroup) add(p *placement, place int) {
	if _, listed := g.place[p]; !listed {
		g.routed, g.place[p] = append(g.routed, p), place
	}
}

// groupedFrontends renders a frontend that reads SNI without terminating TLS,
// and behind it a frontend for each vhost, with that vhost's own certificates.
func (l *layout) groupedFrontends(others []*conf.Section) []*conf.Section {
	byVHost := map[string]*vhostGroup{}
	for _, p := range l.routed {
		if p.service.Mode == labels.TCP && !l.passes(p) {
			continue
		}
		for i, host := range p.service.VHosts {
			if byVHost[host] == nil {
				byVHost[host] = &vhostGroup{place: map[*placement]int{}}
			}
			byVHost[host].add(p, i)
		}
	}
	head := l.global.head("HTTPS_GROUPED_FRONTEND_HEAD")
	names := l.takenNames(slices.Concat(l.renderer.head.sections, others, conf.Sections(head...)))
	var (
		rules    []conf.Fragment
		sections []*conf.Section
		v        = l.global.values
	)
	for _, host := range slices.SortedFunc(maps.Keys(byVHost), exactFirst) {
		if first := byVHost[host].routed[0]; l.passes(first) {
			rules = append(rules, conf.Fragment{Text: passRule(host, first.name), Origin: conf.Origin{App: first.service.AppID}})
			continue
		}
		name := l.groupName(host, names)
		v["name"], v["backend"] = templates.Code(name), templates.Code(name)
		v["host"], v["hostname"] = templates.Text(host), templates.Text(host)
		v["sniMatch"] = templates.Code("req_ssl_sni -i " + conf.Escape(host, conf.Bare))
		if isWildcard(host) {
			v["sniMatch"] = templates.Code("req_ssl_sni -i -m end " + host[1:])
		}
		rules = append(rules, l.global.emit("HTTPS_GROUPED_VHOST_FRONTEND_ACL"))
		sections = append(sections, byVHost[host].leaveTimeoutsToVHost(l.global.sections(l.global.head("HTTPS_GROUPED_VHOST_BACKEND_HEAD")...))...)
		sections = append(sections, l.options.renameFrontend(l.vhostFrontend(host, byVHost[host]), name)...)
	}
	return append(l.frontend(head, rules), sections...)
}

// exactFirst sorts vhosts by name, and wildcards after them, the longest first.
func exactFirst(a, b string) int {
	return cmp.Or(cmp.Compare(breadth(a), breadth(b)), cmp.Compare(a, b))
}

// breadth is 0 for an exact vhost, and the higher the shorter a wildcard is.
func breadth(host string) int {
	if isWildcard(host) {
		return 1<<20 - len(host)
	}
	return 0
}

// takenNames returns the names that the sections and the services use.
func (l *layout) takenNames(sections []*conf.Section) map[string]bool {
	taken := map[string]bool{}
	for _, s := range sections {
		taken[s.Name] = true
	}
	for _, p := range l.placed {
		taken[p.name], taken[l.options.frontendName(p.name)] = true, true
	}
	return taken
}

// groupName reserves a name for a vhost's sections, short enough for an
// abstract socket.
func (l *layout) groupName(host string, taken map[string]bool) string {
	const longest = 100
	name := labels.Clean(host)
	if taken[name] || taken[l.options.frontendName(name)] || len(name) > longest {
		name = name[:min(len(name), longest-9)] + "_" + shortHash(host)
	}
	taken[name], taken[l.options.frontendName(name)] = true, true
	return name
}

func (l *layout) vhostFrontend(host string, group *vhostGroup) []*conf.Section {
	routed := group.routed
	var certs, options []string
	owner := "" // the app whose labels can break the bind line
	for _, p := range routed {
		if s := p.service; len(s.SSLCerts)+len(s.BindOptions) > 0 {
			certs = append(certs, s.SSLCerts...)
			options = append(options, joined(" ", s.BindOptions))
			owner = s.AppID
		}
	}
	if issued := l.issuedFor(host); issued != "" {
		certs = append(certs, issued)
	}
	l.global.values["bindOpts"] = templates.Code(strings.Join(distinct(options), ""))
	head := l.tlsHead("HTTPS_GROUPED_VHOST_FRONTEND_HEAD", distinct(certs))
	for i := range head {
		head[i].App = owner
	}
	var wildcard []conf.Fragment
	if isWildcard(host) { // the SNI frontend has already matched the wildcard
		wildcard = append(wildcard, conf.Fragment{Text: conf.Directive("http-request set-var(txn.vhost) str(" + host + ")")})
	}
	rules := inOrder(routed, func(p *placement) []conf.Fragment {
		if p.rules.mapped {
			return nil
		}
		return []conf.Fragment{p.rules.https[0], p.rules.https[1+group.place[p]]}
	}, l.httpsMapRule(routed))
	return l.frontend(head, l.withSplits(bySNI, routed, wildcard, rules))
}

// distinct returns the words in order, each once.
func distinct(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }
