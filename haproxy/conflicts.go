package haproxy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// bySeniority returns the services with the older config first, then the smaller id.
func (l *layout) bySeniority() []*placement {
	return slices.SortedStableFunc(slices.Values(l.placed), func(a, b *placement) int {
		return a.service.ConfiguredAt.Compare(b.service.ConfiguredAt)
	})
}

// settleNames drops a service whose backend has the name of a senior one's, as
// when a deployment group is named like an app.
func (l *layout) settleNames() {
	holders := make(map[string]*placement, len(l.placed))
	for _, p := range l.bySeniority() {
		if holder, taken := holders[p.name]; taken {
			l.Problems = append(l.Problems, problem.Fail(p.service.AppID, p.service.Label("PORT"), fmt.Sprintf(
				"an older app served as %s has the backend %s already; change the id, the deployment group or the port of one",
				holder.service.AppID, p.name)))
			continue
		}
		holders[p.name] = p
	}
	l.placed = slices.DeleteFunc(l.placed, func(p *placement) bool { return holders[p.name] != p })
}

// settleBinds gives each address to one frontend. HAProxy would start them all,
// and split the connections between them at random.
func (l *layout) settleBinds(shared []*conf.Section) {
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
	for _, p := range l.bySeniority() {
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

// reportShadows warns of each vhost and path that an earlier rule always takes.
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
	label, mend := "PATH", "give this service a higher BACKEND_WEIGHT"
	if strings.EqualFold(route, by) {
		mend = "change the vhost or the path of one"
	}
	if len(p.service.Path) == 0 {
		label = "VHOST"
	}
	l.warn(p.service, label, fmt.Sprintf("%s goes to %s, whose rule for %s comes first; %s",
		problem.Quote(route), holder.service.AppID, problem.Quote(by), mend))
}

// reportSharedACLs warns of two ports of an app with the same first vhost. Their
// ACLs have one name, which overrides rely on, and ACLs of one name add up.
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
					"start one list with a host of its own", a.Label("VHOST")))
			}
			if !slices.Equal(distinct(a.VHosts), distinct(b.VHosts)) {
				l.warn(b, "VHOST", fmt.Sprintf("%s starts with the same host, so over HTTP each port also matches the other's hosts; "+
					"start one list with a host of its own", a.Label("VHOST")))
			}
		}
	}
}
