package haproxy

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// A sharer is a service with TRAFFIC_PERCENT. It splits a route with the base service, which is
// the one without that label, and with other sharers. This file decides who gets how much.

const shareLabel = "TRAFFIC_PERCENT"

func (p *placement) isSharer() bool { return p.service.TrafficPercent != nil }

// A split is a route that a sharer asks for.
type split struct {
	route
	// base is nil if no service without the label has the route.
	base    *placement
	sharers []*placement
	// unserved has the guards of the services without the label that ask for the route, and are not in the config.
	unserved []guards
	// reachedBy is the first side whose rule gets requests, or nil if another app's rule takes them all.
	reachedBy *placement
}

// normal drops a path that all requests have, since PATH=/ and no PATH mean the same route.
func (r route) normal() route {
	if r.path == "/" {
		return route{host: r.host}
	}
	return r
}

func (r route) splitKey() string { return r.normal().key() }

func (s *split) sides() []*placement {
	if s.base == nil {
		return s.sharers
	}
	return append([]*placement{s.base}, s.sharers...)
}

// has may be called on nil.
func (s *split) has(p *placement) bool {
	return s != nil && (p == s.base || slices.Contains(s.sharers, p))
}

// findSplits sets l.splits. It first takes each route from the sharers that must not have it.
func (l *layout) findSplits() {
	if l.hasSharers = slices.ContainsFunc(l.routed, (*placement).isSharer); !l.hasSharers {
		return
	}
	asked := l.askedSplits()
	for _, p := range l.routed {
		if !p.isSharer() {
			continue
		}
		var lost []route
		for r := range p.routes() {
			if why := l.options.whyNoShare(p, asked[r.splitKey()]); why != "" {
				lost = append(lost, r)
				l.warn(p.service, shareLabel, "gets none of "+problem.Quote(r.host+r.path)+", because "+why)
			}
		}
		l.takeRoutes(p, lost)
	}
	l.dropUnrouted()
	l.advanceSharers()
	l.splits = l.askedSplits()
}

// askedSplits returns the routes of the sharers by key.
func (l *layout) askedSplits() map[string]*split {
	splits := map[string]*split{}
	for _, p := range l.placed { // in the order of ids, which a new share of the same sharers never changes
		if !p.isSharer() {
			continue
		}
		for r := range p.routes() {
			s := cmp.Or(splits[r.splitKey()], &split{route: r.normal()})
			if splits[r.splitKey()] = s; !s.has(p) {
				s.sharers, s.anyCase = append(s.sharers, p), s.anyCase || r.normal().anyCase
			}
		}
	}
	for _, p := range slices.SortedStableFunc(slices.Values(l.routed), precedence) {
		for r := range routesOf(p.service) {
			if s := splits[r.splitKey()]; s != nil && s.base == nil && !p.isSharer() && !p.backendless {
				s.base, s.anyCase = p, s.anyCase || r.normal().anyCase
			}
		}
	}
	for _, app := range l.apps {
		for service := range app.unserved() {
			for r := range routesOf(service) {
				if s := splits[r.splitKey()]; s != nil && service.TrafficPercent == nil {
					s.unserved = append(s.unserved, l.options.guardsOf(service).given(app.Problems))
				}
			}
		}
	}
	return splits
}

// splitsWith reports whether two services would be sides of each other's routes, wherever their vhosts meet.
func (o Options) splitsWith(a, b *placement) bool {
	paths := func(p *placement) []string {
		return slices.DeleteFunc(distinct(p.service.Path), func(path string) bool { return path == "/" && len(p.service.Path) == 1 })
	}
	return (a.isSharer() || b.isSharer()) && !a.rules.custom && !b.rules.custom && a.service.Mode == b.service.Mode &&
		slices.Equal(paths(a), paths(b)) && o.guardsOf(a.service).same(o.guardsOf(b.service))
}

// listShares sets l.shared to the splits that get requests and have several sides.
func (l *layout) listShares() {
	bySharer := map[*placement][]*split{}
	var splits []*split
	for _, key := range slices.Sorted(maps.Keys(l.splits)) {
		if s := l.splits[key]; s.reachedBy != nil {
			splits = append(splits, s)
			for _, p := range s.sharers {
				bySharer[p] = append(bySharer[p], s)
			}
		}
	}
	granted := l.grantShares(bySharer)
	for _, s := range splits {
		if len(s.sides()) > 1 {
			l.shared = append(l.shared, s.withRolls(granted))
		}
	}
	// A lookup finds the longest prefix only among keys of one form.
	anyCase := map[string]bool{}
	for _, s := range l.shared {
		anyCase[s.VHost] = anyCase[s.VHost] || s.AnyCase
		for _, side := range s.Sides {
			l.sideNames[side.Backend] = true
		}
	}
	for i := range l.shared {
		if s := &l.shared[i]; anyCase[s.VHost] {
			s.AnyCase, s.Path = true, strings.ToLower(s.Path)
		}
	}
}

// grantShares returns the rolls of each sharer. If a route has too few, the newest definition gets none.
func (l *layout) grantShares(bySharer map[*placement][]*split) map[*placement]int {
	granted, taken := map[*placement]int{}, map[*split]int{}
	for _, p := range slices.SortedFunc(maps.Keys(bySharer), func(a, b *placement) int {
		return cmp.Or(a.service.ConfiguredAt.Compare(b.service.ConfiguredAt), cmp.Compare(a.name, b.name))
	}) {
		percent, shifted := l.machine.Shifts[p.service.AppID]
		if !shifted {
			percent = *p.service.TrafficPercent
		}
		splits, rolls := bySharer[p], int(math.Round(percent*conf.Rolls/100))
		if i := slices.IndexFunc(splits, func(s *split) bool { return taken[s]+rolls > conf.Rolls }); i >= 0 {
			l.warn(p.service, shareLabel, fmt.Sprintf("%v%% would bring the shares of %s to %v%%, so it counts as 0; lower one of them",
				percent, problem.Quote(splits[i].host+splits[i].path), float64(taken[splits[i]]+rolls)*100/conf.Rolls))
			continue
		}
		for _, s := range splits {
			taken[s] += rolls
		}
		if granted[p] = rolls; !slices.ContainsFunc(splits, func(s *split) bool { return len(s.sides()) > 1 }) {
			l.warn(p.service, shareLabel, "no other service that is served has the same vhost and path, so this one gets all of "+
				problem.Quote(splits[0].host+splits[0].path)+"; give it the VHOST and PATH of the one to share with, or remove the label")
		}
	}
	return granted
}

// withRolls hands out the rolls from both ends in turn, and leaves the middle to the base service.
// So of two sharers, either can grow without moving the other's clients.
func (s *split) withRolls(granted map[*placement]int) conf.SplitRoute {
	out := conf.SplitRoute{VHost: s.host, Path: s.path, AnyCase: s.anyCase}
	low, high := 0, conf.Rolls
	var sides []conf.Side
	for i, p := range s.sharers {
		if rolls := granted[p]; i%2 == 0 {
			sides, low = append(sides, conf.Side{Backend: p.name, From: low, To: low + rolls}), low+rolls
		} else {
			sides, high = append(sides, conf.Side{Backend: p.name, From: high - rolls, To: high}), high-rolls
		}
	}
	if s.base != nil {
		sides = slices.Insert(sides, 0, conf.Side{Backend: s.base.name, From: low, To: high})
	}
	out.Sides = slices.SortedStableFunc(slices.Values(sides), func(a, b conf.Side) int { return cmp.Compare(b.To-b.From, a.To-a.From) })
	out.Sticky = slices.ContainsFunc(s.sides(), func(p *placement) bool { return p.service.Sticky })
	return out
}

// reportBaseOnlyACME warns the sharers of a vhost whose certificate only their base service asks for.
func (l *layout) reportBaseOnlyACME() {
	if len(l.splits) == 0 || len(l.acme) == 0 {
		return
	}
	askers := map[string]int{}
	for _, p := range l.routed {
		for _, host := range p.service.VHosts {
			askers[host] += one(p.service.ACME)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(l.splits)) {
		if s := l.splits[key]; s.base != nil && l.acme[s.host] == s.base.service && askers[s.host] == 1 {
			for _, p := range s.sharers {
				l.warn(p.service, "ACME", fmt.Sprintf("without %s, %s would lose its certificate; set this label to true",
					s.base.service.AppID, problem.Quote(s.host)))
			}
			delete(askers, s.host) // once for all its paths
		}
	}
}

// checkShare refuses a share that could not be kept to its size.
func (e *emitter) checkShare(en *entry) {
	s := e.service
	if s.TrafficPercent == nil || len(s.VHosts) == 0 || e.options.NoSharedFrontends {
		return
	}
	prefixes, _, plain := conf.PathPrefixes(s.Path)
	var why string
	switch {
	case s.Mode != labels.HTTP || e.shared.httpInTCP || e.shared.httpsInTCP:
		why = "cannot work in tcp mode, of the service or of a shared frontend; remove the label"
	case en.rules.custom:
		why = "cannot work with labels that replace the routing rules; remove those, or this label"
	case !plain || slices.ContainsFunc(prefixes, func(prefix string) bool { return !isKeyPath(prefix) }):
		why = "needs a PATH of prefixes without spaces, and with no flag but -i"
	case slices.ContainsFunc(s.VHosts, func(vhost string) bool { return !isKeyHost(withoutPort(vhost)) }):
		why = "needs vhosts that are host names or wildcards; remove the others"
	default:
		return
	}
	e.problems = append(e.problems, problem.Fail(s.AppID, s.Label(shareLabel), why))
}
