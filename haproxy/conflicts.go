package haproxy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

func (l *layout) inPortOrder() []*placement {
	return slices.SortedStableFunc(slices.Values(l.placed), l.machine.Holders.portOrder)
}

// resolveNameConflicts drops a service whose backend has the same name, and so the same
// port, as another's. That happens when a deployment group is named like an app.
func (l *layout) resolveNameConflicts() {
	holders := make(map[string]*placement, len(l.placed))
	for _, p := range l.inPortOrder() {
		if holder, taken := holders[p.name]; taken {
			l.contested = true
			l.Problems = append(l.Problems, problem.Fail(p.service.AppID, p.service.Label("PORT"), fmt.Sprintf(
				"another app served as %s already has the backend %s; change the id, the deployment group or the port of one of them",
				holder.service.AppID, p.name)))
			continue
		}
		holders[p.name] = p
	}
	l.placed = slices.DeleteFunc(l.placed, func(p *placement) bool { return holders[p.name] != p })
}

// resolveBindConflicts gives each address to one frontend. Otherwise HAProxy
// would start them all, and split the connections between them at random.
func (l *layout) resolveBindConflicts(shared []*conf.Section) {
	taken := make(map[uint16][]BusyPort, len(l.placed))
	take := func(by string, binds []netip.AddrPort) {
		for _, addr := range binds {
			taken[addr.Port()] = append(taken[addr.Port()], BusyPort{addr, "is in use by " + by})
		}
	}
	for _, s := range shared {
		take("the balancer's own "+s.Name, s.Binds())
	}
	for _, busy := range l.machine.Busy {
		taken[busy.Addr.Port()] = append(taken[busy.Addr.Port()], busy)
	}
	for _, p := range l.inPortOrder() {
		for _, addr := range p.binds {
			onPort := taken[addr.Port()]
			if i := slices.IndexFunc(onPort, func(b BusyPort) bool { return conf.Overlap(b.Addr, addr) }); i >= 0 && !p.unbound {
				p.unbound, l.contested = true, true
				l.warn(p.service, "PORT", fmt.Sprintf(
					"port %d %s, so for now this service has no frontend of its own; choose another port or address",
					addr.Port(), onPort[i].Why))
			}
		}
		if !p.unbound {
			take(p.service.AppID, p.binds)
		}
	}
}

// reportShadows warns of each route that gets no request, because an earlier rule
// always matches first. It returns the service that gets each of the others, by key.
func (l *layout) reportShadows() map[string]*placement {
	first, winners := newRouteIndex(len(l.routed)), make(map[string]*placement, len(l.routed))
	for _, p := range slices.SortedStableFunc(slices.Values(l.routed), precedence) {
		for r := range p.routes() {
			earlier, by := first.shadowOf(r)
			split := l.splits[r.splitKey()]
			if earlier == nil || earlier == p || split.has(p) && split.has(earlier) {
				if first.add(r, p); split.has(p) {
					split.reachedBy = cmp.Or(split.reachedBy, p)
				}
				if !p.isSharer() { // it would keep the base service from coming back
					winners[r.key()] = cmp.Or(winners[r.key()], p)
				}
				continue
			}
			l.contested = true
			if split.has(p) && split.reachedBy != nil {
				l.warn(p.service, routeLabel(p.service), fmt.Sprintf("without %s, %s would go to %s, whose rule comes first; give this service a higher BACKEND_WEIGHT",
					split.reachedBy.service.AppID, problem.Quote(r.host+r.path), earlier.service.AppID))
				continue
			}
			l.reportShadow(p, earlier, r.host+r.path, r.host+by)
			if p.answersFirst() && l.machine.Holders.Routes[r.key()] != earlier.service.AppID {
				// Its password or redirect guards the other's route, and would go if that became the holder.
				delete(winners, r.key())
			}
		}
	}
	return winners
}

// A routeIndex finds the routes that are prefixes of another.
type routeIndex struct {
	services map[route]*placement
	// lengths holds those of each host's paths, in order. Only prefixes of these lengths are looked up.
	lengths map[string][]int
}

func newRouteIndex(size int) routeIndex {
	return routeIndex{make(map[route]*placement, size), make(map[string][]int, size)}
}

func (x routeIndex) add(r route, p *placement) {
	if r.anyCase {
		r.path = strings.ToLower(r.path)
	}
	x.services[r] = p
	if at, found := slices.BinarySearch(x.lengths[r.host], len(r.path)); !found {
		x.lengths[r.host] = slices.Insert(x.lengths[r.host], at, len(r.path))
	}
}

// shadowOf returns a service with a route that matches all that r does, and that route's path.
func (x routeIndex) shadowOf(r route) (*placement, string) {
	forms := []route{{r.host, r.path, false}, {r.host, strings.ToLower(r.path), true}}
	for _, end := range x.lengths[r.host] {
		for _, prefix := range forms {
			if end > len(prefix.path) {
				continue
			}
			prefix.path = prefix.path[:end]
			if p := x.services[prefix]; p != nil {
				return p, prefix.path
			}
		}
	}
	return nil, ""
}

func (l *layout) reportShadow(p, earlier *placement, route, by string) {
	fix := "give this service a higher BACKEND_WEIGHT"
	if strings.EqualFold(route, by) {
		fix = "change the vhost or the path of one of them"
	}
	l.warn(p.service, routeLabel(p.service), fmt.Sprintf("%s goes to %s, whose rule for %s comes first; %s",
		problem.Quote(route), earlier.service.AppID, problem.Quote(by), fix))
}

// reportSharedACLs warns of two ports of an app with the same first vhost.
// Their ACLs get the same name, and HAProxy merges such ACLs. We cannot rename
// them, because overrides rely on the name.
func (l *layout) reportSharedACLs() {
	type acl struct{ app, name string }
	first, firstWithAuth := map[acl]*labels.MarathonService{}, map[acl]*labels.MarathonService{}
	hosts := map[acl][]string{}
	for _, p := range l.placed {
		if p.rules.http == nil || len(l.apps[p.position].parts) == 1 {
			continue
		}
		s, key := p.service, acl{p.service.AppID, hostACLName(p.service)}
		if a := firstWithAuth[key]; a == nil && s.Auth != nil {
			firstWithAuth[key] = s
		} else if s.Auth != nil && (a.Auth.User != s.Auth.User || a.Auth.Hash != s.Auth.Hash) {
			l.warn(s, "AUTH", fmt.Sprintf("%s starts with the same host, so each port also lets in the other's user; "+
				"put a different host first in one of the lists", a.Label("VHOST")))
		}
		if a := first[key]; a == nil {
			first[key], hosts[key] = s, distinct(s.VHosts)
		} else if !slices.Equal(hosts[key], distinct(s.VHosts)) {
			l.warn(s, "VHOST", fmt.Sprintf("%s starts with the same host, so over HTTP each port also matches the other's hosts; "+
				"put a different host first in one of the lists", a.Label("VHOST")))
		}
	}
}
