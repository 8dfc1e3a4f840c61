package haproxy

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// With MapPaths, every service's rules are rendered as if there were no maps. A shared
// frontend then drops the rules that its route map can replace, and keeps the others.

func (o Options) mapsPaths() bool { return o.Maps && o.MapPaths }

// The variables and ACLs of the lookups.
const (
	pathVar  = "req.marathon_lb_path"
	exactVar = "req.marathon_lb_exact"
	routeVar = conf.RouteVariable

	chosenACL = "marathon_lb_chosen"
	pathSaver = "marathon_lb_path"
	routeACL  = "marathon_lb_route"
)

// usualDepths are the numbers of labels after a star that always have their lookup, so that
// a new wildcard changes only the map.
var usualDepths = []int{1, 2, 3, 4, 5}

// A mappedFrontend is a shared frontend that routes by a route map.
type mappedFrontend struct {
	source  source
	claimed claimedPorts
	// file is the path of the route map.
	file string
}

// mappedFrontend renders a shared frontend, and notes the text of its route map.
func (l *layout) mappedFrontend(head []conf.Fragment, from source, mapName string, rulesOf func(*placement) []conf.Fragment) []*conf.Section {
	if head == nil {
		return nil
	}
	f := mappedFrontend{source: from, claimed: l.claimed, file: filepath.Join(l.options.Dir, mapName)}
	members := l.members(head, f, rulesOf)
	tests := newHostTests(from, head, members)
	l.routeMaps[mapName] = routeMapText(members, f, tests)

	rules := []conf.Fragment{f.lookUps()}
	for _, m := range members {
		if m.kept {
			rules = append(rules, m.fragments...)
		}
		for kind := range numRuleKinds {
			if m.followedByMap[kind] {
				rules = append(rules, conf.Fragment{Text: actOnRoute(kind, m.name)})
			}
		}
	}
	sections := l.frontend(head, l.withSplits(from, l.routed, f.wildcardChoice(l.routed), rules))
	last := &sections[len(sections)-1] // the apps' rules go into the last section of a head
	*last = l.skipOtherHostsRules(*last, tests)
	return sections
}

// expresses reports whether keys of a route map can stand for a vhost with these paths.
func (f mappedFrontend) expresses(vhost string, path []string) bool {
	prefixes, anyCase, plain := conf.PathPrefixes(path)
	return plain && !anyCase && isKeyHost(vhost) && len(f.claimed[vhost]) == 0 &&
		!slices.ContainsFunc(prefixes, func(prefix string) bool { return !isKeyPath(prefix) })
}

// fetch is the expression for the name that the client asks for, without a port and in lower case.
func (s source) fetch() string {
	if s == bySNI {
		return "ssl_fc_sni,field(1,:),lower"
	}
	return "req.hdr(host),field(1,:),lower"
}

// exactName and lowerName give the name as the rules of an exact vhost and of a wildcard compare
// it. url_enc changes no vhost, but keeps a client from putting a star or a path into a key.
func (f mappedFrontend) exactName() string {
	if f.source == bySNI {
		return "ssl_fc_sni,url_enc"
	}
	return f.lowerName()
}

func (f mappedFrontend) lowerName() string {
	if f.source == bySNI {
		return "ssl_fc_sni,lower,url_enc"
	}
	return f.source.fetch() + ",url_enc"
}

// find extends an expression for a vhost into one for the entry of the request's path.
func (f mappedFrontend) find(vhost string) string {
	return vhost + ",concat(" + keySeparator + "," + pathVar + "),map_beg(" + conf.Escape(f.file, conf.Bare) + ")"
}

// wildcardChoice does what wildcardRules does, with one lookup for each length of a wildcard.
// If a key cannot stand for some wildcard, only the order of rules can tell which one is the longest.
func (f mappedFrontend) wildcardChoice(routed []*placement) []conf.Fragment {
	candidates, depths, allMapped := wildcardCandidates(routed), setOf(usualDepths), true
	for _, c := range candidates {
		if isWildcard(c.name) {
			depths[strings.Count(c.name, ".")], allMapped = true, allMapped && f.expresses(c.name, c.service.Path)
		}
	}
	others := f.source.rulesToChoose(slices.DeleteFunc(candidates, func(c servedHost) bool {
		return f.expresses(c.name, c.service.Path) && (allMapped || !isWildcard(c.name))
	}), f.claimed)

	text := conf.Directive("http-request set-var("+pathVar+") path") +
		conf.Directive("http-request set-var("+exactVar+")", f.find(f.exactName()))
	if !allMapped {
		unset := conf.Directive("http-request unset-var(txn.vhost) if { var(" + exactVar + ") -m found }")
		return slices.Concat([]conf.Fragment{{Text: text}}, others, []conf.Fragment{{Text: unset}})
	}
	text += conf.Directive("acl", chosenACL, "var("+exactVar+") -m found") + conf.Directive("acl", chosenACL, "var(txn.vhost) -m found")
	for _, depth := range slices.Backward(slices.Sorted(maps.Keys(depths))) {
		wildcard := fmt.Sprintf("%s,field(-1,.,%d),regsub(^[^.]*,*)", f.lowerName(), depth+1)
		text += conf.Directive("http-request set-var(txn.vhost)", f.find(wildcard)+","+conf.RouteWildcard.Converter(), "unless", chosenACL)
	}
	return append([]conf.Fragment{{Text: text}}, others...)
}

// lookUps returns the lines that find a request's entry, and act on one that no kept rule precedes.
// The ACLs set their variables as they are tested. An http-request rule could not do that:
// an `allow` in a template may skip it, and a later rule may change the host or the path.
func (f mappedFrontend) lookUps() conf.Fragment {
	text := conf.Directive("acl", pathSaver, "path,set-var("+pathVar+") -m found") + conf.Directive("acl", pathSaver, "always_true")
	for _, vhost := range []string{f.exactName(), "var(txn.vhost)"} {
		text += conf.Directive("acl", routeACL, f.find(vhost)+",set-var("+routeVar+") -m found")
	}
	return conf.Fragment{Text: text + actOnRoute(redirecting, firstPlace) + actOnRoute(routing, firstPlace)}
}

// actOnRoute returns the rule for the entries that act at one place among the kept rules.
func actOnRoute(kind ruleKind, place string) string {
	field := func(f conf.RouteField) string { return "var(" + routeVar + ")," + f.Converter() }
	condition := "{ " + field(ruleKinds[kind].place) + " -m str " + place + " }"
	if place == firstPlace {
		condition = pathSaver + " " + routeACL + " " + condition
	}
	if kind == redirecting {
		return conf.Directive("redirect scheme https code 301 if !{ ssl_fc }", condition)
	}
	return conf.Directive("use_backend %["+field(conf.RouteBackend)+"] if", condition)
}

// skipOtherHostsRules lets a request pass the http-request rules at the end of a frontend,
// if they are all for other hosts. It notes the hosts that they are for.
func (l *layout) skipOtherHostsRules(frontend *conf.Section, tests hostTests) *conf.Section {
	var last []string
	before := 0
	for line := range frontend.Lines() {
		if conf.Keyword(line) != "http-request" {
			continue
		}
		if last = append(last, line); !tests.confine(line) {
			before, last = before+len(last), nil
		}
	}
	if last == nil {
		return frontend
	}
	hosts, _ := tests.hostsOf(last)
	maps.Copy(l.ruledHosts, hosts)
	unlisted := ",map(" + conf.Escape(filepath.Join(l.options.Dir, RuledHostMap), conf.Bare) + ") -m found }"
	skip := conf.Directive("http-request allow if", "!{ "+tests.source.fetch()+unlisted, "!{ var(txn.vhost)"+unlisted)
	return frontend.Edit(func(line string, _ conf.Origin) string {
		if conf.Keyword(line) == "http-request" {
			if before--; before == -1 {
				return skip + line
			}
		}
		return line
	})
}

// pathMaps returns the maps of MapPaths, which are empty without it.
func (l *layout) pathMaps() []conf.Map {
	var ruled strings.Builder
	for _, host := range slices.Sorted(maps.Keys(l.ruledHosts)) {
		ruled.WriteString(host + " rules\n")
	}
	return []conf.Map{
		{Name: HTTPRouteMap, Text: l.routeMaps[HTTPRouteMap]}, {Name: HTTPSRouteMap, Text: l.routeMaps[HTTPSRouteMap]},
		{Name: RuledHostMap, Text: ruled.String()},
	}
}

// checkMapTemplates warns of overridden rules for the vhost map, which MapPaths does not use.
func (e *emitter) checkMapTemplates() {
	for _, name := range []string{"MAP_HTTP_FRONTEND_ACL", "MAP_HTTP_FRONTEND_ACL_ONLY", "MAP_HTTPS_FRONTEND_ACL"} {
		if e.options.mapsPaths() && e.global(name).Overridden() {
			e.problems = append(e.problems, problem.Warn("", "HAPROXY_"+name,
				"has no effect with --map-paths; move its lines to the head of the frontend, or use --haproxy-map instead"))
		}
	}
}
