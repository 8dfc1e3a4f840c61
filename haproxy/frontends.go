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

// sharedFrontends renders the HTTP, app-id and HTTPS frontends.
func (l *layout) sharedFrontends() []*conf.Section {
	if l.options.NoSharedFrontends {
		return l.appIDFrontend()
	}
	v, stripPort := l.global.values, l.claimed.stripPort()
	v["stripPort"], v["sslCerts"] = templates.Code(stripPort), certWords(l.machine.Certs)
	if v["httpsHost"] = templates.Code("ssl_fc_sni,lower"); l.options.RouteHTTPSByHost {
		v["httpsHost"] = templates.Code("req.hdr(host),lower," + stripPort)
	}
	https := l.httpsFrontend
	if l.options.GroupByVHost {
		https = l.groupedFrontends
	}
	return slices.Concat(l.httpFrontend(), l.appIDFrontend(), https())
}

// frontend renders a shared frontend, or nothing if its head is empty.
func (l *layout) frontend(head []conf.Fragment, rules []conf.Fragment) []*conf.Section {
	if head == nil {
		return nil
	}
	// Only the head's own faults are reported here; each app has reported its rules'.
	l.global.sections(head...)
	sections := conf.Sections(append(head, rules...)...)
	for i, s := range sections {
		sections[i], _ = conf.Translate(s)
	}
	return sections
}

// inOrder joins the rules of services that are sorted by weight, with the map rule in its place.
func inOrder(routed []*placement, rules func(*placement) []conf.Fragment, mapRule conf.Fragment) []conf.Fragment {
	var fragments []conf.Fragment
	for _, p := range routed {
		if p.service.Weight <= mapWeight && mapRule.Text != "" {
			fragments, mapRule = append(fragments, mapRule), conf.Fragment{}
		}
		fragments = append(fragments, rules(p)...)
	}
	return append(fragments, mapRule)
}

func entriesOf(placed []*placement) []*entry {
	entries := make([]*entry, len(placed))
	for i, p := range placed {
		entries[i] = p.entry
	}
	return entries
}

func (l *layout) httpFrontend() []*conf.Section {
	var mapRule conf.Fragment
	if i := slices.IndexFunc(l.placed, func(p *placement) bool { return p.rules.mapped && !p.service.RedirectToHTTPS }); i >= 0 {
		name := "MAP_HTTP_FRONTEND_ACL"
		if len(l.placed[i].service.VHosts) > 1 {
			name = "MAP_HTTP_FRONTEND_ACL_ONLY"
		}
		mapRule = l.global.emit(name)
	}
	return l.frontend(l.global.head("HTTP_FRONTEND_HEAD"), append(byHost.wildcardRules(entriesOf(l.routed), l.claimed),
		inOrder(l.routed, func(p *placement) []conf.Fragment { return p.rules.http }, mapRule)...))
}

func (l *layout) appIDFrontend() []*conf.Section {
	var rules []conf.Fragment
	mapped := false
	for _, p := range l.placed {
		if p.firstApp && p.rules.appMapped {
			mapped = true
		} else if p.firstApp {
			rules = append(rules, p.rules.appID)
		}
	}
	if mapped {
		rules = append(rules, l.global.emit("MAP_HTTP_FRONTEND_APPID_ACL"))
	}
	return l.frontend(l.global.head("HTTP_FRONTEND_APPID_HEAD"), rules)
}

func (l *layout) httpsMapRule(routed []*placement) conf.Fragment {
	i := slices.IndexFunc(routed, func(p *placement) bool { return p.rules.mapped })
	if i < 0 {
		return conf.Fragment{}
	}
	return l.global.with("hostname", templates.Text(routed[i].service.VHosts[0]), "MAP_HTTPS_FRONTEND_ACL")
}

func (l *layout) httpsFrontend() []*conf.Section {
	return l.frontend(l.tlsHead("HTTPS_FRONTEND_HEAD", nil),
		append(l.options.httpsSource().wildcardRules(entriesOf(l.routed), l.claimed),
			inOrder(l.routed, func(p *placement) []conf.Fragment { return p.rules.https }, l.httpsMapRule(l.placed))...))
}

// groupedFrontends renders a frontend that reads SNI without ending TLS, and a
// frontend behind it for each vhost, with that vhost's own certificates.
func (l *layout) groupedFrontends() []*conf.Section {
	byVHost := map[string][]*placement{}
	for _, p := range l.routed {
		for _, host := range slices.Compact(slices.Sorted(slices.Values(p.service.VHosts))) {
			byVHost[host] = append(byVHost[host], p)
		}
	}
	names := map[string]bool{}
	for _, p := range l.placed {
		names[p.name] = true
	}
	var (
		rules    []conf.Fragment
		sections []*conf.Section
		v        = l.global.values
	)
	for _, host := range slices.SortedFunc(maps.Keys(byVHost), exactFirst) {
		name := groupName(host, names)
		v["name"], v["backend"], v["host"], v["hostname"] = templates.Code(name), templates.Code(name), templates.Text(host), templates.Text(host)
		if v["sniMatch"] = templates.Code("req_ssl_sni -i " + conf.Escape(host, conf.Bare)); isWildcard(host) {
			v["sniMatch"] = templates.Code("req_ssl_sni -i -m end " + host[1:])
		}
		rules = append(rules, l.global.emit("HTTPS_GROUPED_VHOST_FRONTEND_ACL"))
		sections = append(sections, l.global.sections(l.global.head("HTTPS_GROUPED_VHOST_BACKEND_HEAD")...)...)
		sections = append(sections, l.global.renameFrontend(l.vhostFrontend(host, byVHost[host]), name)...)
	}
	return append(l.frontend(l.global.head("HTTPS_GROUPED_FRONTEND_HEAD"), rules), sections...)
}

// exactFirst sorts vhosts by name, and wildcards after them, the longest first.
func exactFirst(a, b string) int {
	rank := func(host string) int {
		if isWildcard(host) {
			return 1<<20 - len(host)
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// groupName returns a name that is not taken yet and fits an abstract socket.
func groupName(host string, taken map[string]bool) string {
	const longest = 100
	name := labels.Clean(host)
	if taken[name] || len(name) > longest {
		name = name[:min(len(name), longest-9)] + "_" + shortHash(host)
	}
	taken[name] = true
	return name
}

func (l *layout) vhostFrontend(host string, routed []*placement) []*conf.Section {
	var certs, options []string
	owner := "" // the app whose labels can spoil the bind line
	for _, p := range routed {
		if s := p.service; len(s.SSLCerts)+len(s.BindOptions) > 0 {
			certs, options, owner = append(certs, s.SSLCerts...), append(options, joined(" ", s.BindOptions)), s.AppID
		}
	}
	l.global.values["bindOpts"] = templates.Code(strings.Join(slices.Compact(slices.Sorted(slices.Values(options))), ""))
	head := l.tlsHead("HTTPS_GROUPED_VHOST_FRONTEND_HEAD", slices.Compact(slices.Sorted(slices.Values(certs))))
	for i := range head {
		head[i].App = owner
	}
	var rules []conf.Fragment
	if isWildcard(host) { // the frontend before this one has chosen it
		rules = append(rules, conf.Fragment{Text: conf.Directive("http-request set-var(txn.vhost) str(" + host + ")")})
	}
	return l.frontend(head, append(rules, inOrder(routed, func(p *placement) []conf.Fragment {
		if p.rules.mapped {
			return nil
		}
		return []conf.Fragment{p.rules.https[0], p.rules.https[1+slices.Index(p.service.VHosts, host)]}
	}, l.httpsMapRule(routed))...))
}
