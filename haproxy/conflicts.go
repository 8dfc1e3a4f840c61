package haproxy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// oldestFirst sorts the services by the time of their last config change, then
// by id.
func (l *layout) oldestFirst() []*placement {
	return slices.SortedStableFunc(slices.Values(l.placed), func(a, b *placement) int {
		return a.service.ConfiguredAt.Compare(b.service.ConfiguredAt)
	})
}

// resolveNameConflicts drops a service whose backend has the same name as an
// older service's. That happens when a deployment group is named like an app.
func (l *layout) resolveNameConflicts() {
	holders := make(map[string]*placement, len(l.placed))
	for _, p := range l.oldestFirst() {
		if holder, taken := holders[p.name]; taken {
			l.Problems = append(l.Problems, problem.Fail(p.service.AppID, p.service.Label("PORT"), fmt.Sprintf(
				"an older app served as %s already has the backend %s; change the id, the deployment group or the port of one of them",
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
	for _, p := range l.oldestFirst() {
		for _, addr := range p.binds {
			onPort := taken[addr.Port()]
			if i := slices.IndexFunc(onPort, func(b BusyPort) bool { return conf.Overlap(b.Addr, addr) }); i >= 0 && !p.unbound {
				p.unbound = true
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

// reportShadows warns of each vhost and path that gets no request, because an
// earlier rule always matches first.
func (l *layout) reportShadows() {
	type prefix struct {
		host, path string
		anyCase    bool
	}
	holders := make(map[prefix]*placement, len(l.routed))
	shadow := func(host, path string) (*placement, string) {
		for end := range len(path) + 1 {
			for _, key := range []prefix{{host, path[:end], false}, {host, strings.ToLower(path[:end]), true}} {
				if holder := holders[key]; holder != nil {
					return holder, key.path
				}
			}
		}
		return nil, ""
	}
	for _, p := range slices.SortedStableFunc(slices.Values(l.routed), precedence) {
		paths, anyCase, plain := conf.PathPrefixes(p.service.Path)
		if !plain || p.rules.custom || p.backendless {
			continue
		}
		for _, host := range p.service.VHosts {
			for _, path := range paths {
				switch holder, by := shadow(host, path); {
				case holder != nil && holder != p:
					l.reportShadow(p, holder, host+path, host+by)
				case anyCase:
					holders[prefix{host, strings.ToLower(path), true}] = p
				default:
					holders[prefix{host, path, false}] = p
				}
			}
		}
	}
}

func (l *layout) reportShadow(p, holder *placement, route, by string) {
	label, fix := "PATH", "give this service a higher BACKEND_WEIGHT"
	if strings.EqualFold(route, by) {
		fix = "change the vhost or the path of one of them"
	}
	if len(p.service.Path) == 0 {
		label = "VHOST"
	}
	l.warn(p.service, label, fmt.Sprintf("%s goes to %s, whose rule for %s comes first; %s",
		problem.Quote(route), holder.service.AppID, problem.Quote(by), fix))
}

// reportSharedACLs warns of two ports of an app with the same first vhost.
// Their ACLs get the same name, and HAProxy merges such ACLs. We cannot rename
// them, because overrides rely on the name.
func (l *layout) reportSharedACLs() {
	for i, p := range l.placed {
		for _, q := range slices.Backward(l.placed[:i]) {
			a, b := q.service, p.service
			if a.AppID != b.AppID {
				break
			}
			if p.rules.http == nil || q.rules.http == nil || hostACLName(a) != hostACLName(b) {
				continue
			}
			if a.Auth != nil && b.Auth != nil && (a.Auth.User != b.Auth.User || a.Auth.Hash != b.Auth.Hash) {
				l.warn(b, "AUTH", fmt.Sprintf("%s starts with the same host, so each port also lets in the other's user; "+
					"put a different host first in one of the lists", a.Label("VHOST")))
			}
			if !slices.Equal(distinct(a.VHosts), distinct(b.VHosts)) {
				l.warn(b, "VHOST", fmt.Sprintf("%s starts with the same host, so over HTTP each port also matches the other's hosts; "+
					"put a different host first in one of the lists", a.Label("VHOST")))
			}
		}
	}
}
