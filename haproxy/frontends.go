package haproxy

import (
	"cmp"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/templates"
)

// sharedFrontends renders the HTTP, app-id and HTTPS frontends.
func (l *layout) sharedFrontends() []*conf.Section {
	if l.options.NoSharedFrontends {
		return l.appIDFrontend()
	}
	v, stripPort := l.global.values, l.claimed.stripPort()
	v["stripPort"], v["sslCerts"] = templates.Code(stripPort), templates.Code(certWords(l.machine.Certs))
	v["httpsHost"] = templates.Code("ssl_fc_sni,lower")
	if l.options.RouteHTTPSByHost {
		v["httpsHost"] = templates.Code("req.hdr(host),lower," + stripPort)
	}
	plain := slices.Concat(l.withChallenges(l.httpFrontend()), l.appIDFrontend())
	if l.options.GroupByVHost {
		return append(plain, l.groupedFrontends(plain)...)
	}
	return append(plain, l.behindSNIFrontend(l.httpsFrontend())...)
}

// frontend renders a shared frontend, or nothing if its head is empty.
func (l *layout) frontend(head []conf.Fragment, rules []conf.Fragment) []*conf.Section {
	if head == nil {
		return nil
	}
	// This call reports the head's problems. Each app has already reported those
	// of its rules.
	_ = l.global.sections(head...)
	sections := conf.Sections(append(head, rules...)...)
	for i, s := range sections {
		sections[i], _ = conf.Translate(s)
	}
	return sections
}

// inOrder joins the rules of services, which must be sorted by weight, and
// inserts the map rule at mapWeight.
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

func httpRules(p *placement) []conf.Fragment  { return p.rules.http }
func httpsRules(p *placement) []conf.Fragment { return p.rules.https }

// mapsPaths reports whether a frontend routes by a route map. In tcp mode it has no path to look up.
func (l *layout) mapsPaths(inTCP bool) bool {
	return l.options.mapsPaths() && !inTCP && len(l.routed) > 0
}

func (l *layout) httpFrontend() []*conf.Section {
	head := l.global.head("HTTP_FRONTEND_HEAD")
	if l.mapsPaths(l.renderer.shared.httpInTCP) {
		return l.mappedFrontend(head, byHost, HTTPRouteMap, httpRules)
	}
	var mapRule conf.Fragment
	if i := slices.IndexFunc(l.placed, func(p *placement) bool { return p.rules.mapped && !p.service.RedirectToHTTPS }); i >= 0 {
		name := "MAP_HTTP_FRONTEND_ACL"
		if len(l.placed[i].service.VHosts) > 1 {
			name = "MAP_HTTP_FRONTEND_ACL_ONLY"
		}
		mapRule = l.global.emit(name)
	}
	return l.frontend(head, l.withSplits(byHost, l.routed, byHost.wildcardRules(l.routed, l.claimed), inOrder(l.routed, httpRules, mapRule)))
}

func (l *layout) appIDFrontend() []*conf.Section {
	var rules []conf.Fragment
	mapped := false
	for _, p := range l.placed {
		if p.byAppID && p.rules.appMapped {
			mapped = true
		} else if p.byAppID {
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
	head := l.tlsHead("HTTPS_FRONTEND_HEAD", nil)
	if l.mapsPaths(l.renderer.shared.httpsInTCP) {
		return l.mappedFrontend(head, l.options.httpsSource(), HTTPSRouteMap, httpsRules)
	}
	var wildcards []conf.Fragment
	routed := l.routed
	if l.renderer.shared.passesTLS { // only their order can make the closest match win
		routed = slices.SortedStableFunc(slices.Values(routed), func(a, b *placement) int { return cmp.Compare(a.breadth(), b.breadth()) })
	} else {
		wildcards = l.options.httpsSource().wildcardRules(routed, l.claimed)
	}
	return l.frontend(head, l.withSplits(l.options.httpsSource(), routed, wildcards, inOrder(routed, httpsRules, l.httpsMapRule(l.placed))))
}

// breadth is that of the service's broadest vhost.
func (p *placement) breadth() int { return breadth(slices.MaxFunc(p.service.VHosts, exactFirst)) }
