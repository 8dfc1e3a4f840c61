package haproxy

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// Holders say which app is serving each service port and route, so that no other takes
// it away. They matter only where two apps ask for the same. A value is never changed once made.
type Holders struct {
	Ports map[netip.AddrPort]string `json:"ports"`
	// Routes has a vhost with a path prefix as its key, such as "shop.test/api".
	Routes map[string]string `json:"routes"`
	// PassesTLS is set while the frontend of SSL_PASSTHROUGH holds the HTTPS port.
	PassesTLS bool `json:"-"`
}

var noHolders = &Holders{}

// holdings are what one service has won in a layout.
type holdings struct {
	// position is that of its app.
	position int
	ports    []netip.AddrPort
	routes   []string
}

// Holders returns the holders for when HAProxy runs the config, or earlier itself if
// nothing changes. An app gains nothing before it has a task. One that is out of the
// config keeps what it held while mayReturn says so.
func (c *Config) Holders(earlier *Holders, mayReturn func(appID string) bool) *Holders {
	before := cmp.Or(earlier, noHolders)
	next := &Holders{make(map[netip.AddrPort]string, len(before.Ports)), make(map[string]string, len(before.Routes)), c.passesTLS}
	present := make(map[string]bool, len(c.won))
	for _, won := range c.won {
		app := c.apps[won.position]
		present[app.id()] = true
		hold(next.Ports, before.Ports, won.ports, app)
		hold(next.Routes, before.Routes, won.routes, app)
	}
	keeps := func(appID string) bool { return !present[appID] && mayReturn(appID) }
	keep(next.Ports, before.Ports, keeps)
	keep(next.Routes, before.Routes, keeps)
	if maps.Equal(next.Ports, before.Ports) && maps.Equal(next.Routes, before.Routes) && next.PassesTLS == before.PassesTLS {
		return earlier
	}
	return next
}

func hold[K comparable](next, before map[K]string, keys []K, app *App) {
	for _, key := range keys {
		if !app.awaited || before[key] == app.id() {
			next[key] = app.id()
		}
	}
}

func keep[K comparable](next, before map[K]string, keeps func(appID string) bool) {
	for key, appID := range before {
		if keeps(appID) {
			next[key] = appID
		}
	}
}

// portOrder sorts the services that ask for one port, the winner first. Equals go by app id.
func (h *Holders) portOrder(a, b *placement) int {
	return cmp.Or(cmp.Compare(one(b.isMain()), one(a.isMain())),
		cmp.Compare(one(h.holdsPort(b)), one(h.holdsPort(a))), cmp.Compare(one(a.bindsByLabel()), one(b.bindsByLabel())),
		a.service.ConfiguredAt.Compare(b.service.ConfiguredAt))
}

func (h *Holders) holdsPort(p *placement) bool {
	return slices.ContainsFunc(p.binds, func(addr netip.AddrPort) bool { return h.Ports[addr] == p.service.AppID })
}

func (p *placement) bindsByLabel() bool {
	return p.service.PortFromLabel || slices.ContainsFunc(p.binds, func(addr netip.AddrPort) bool { return int(addr.Port()) != p.service.Port })
}

// A route is one vhost of a service with one of its path prefixes.
type route struct {
	host, path string
	anyCase    bool
}

func (r route) key() string {
	if r.anyCase {
		return r.host + strings.ToLower(r.path)
	}
	return r.host + r.path
}

// routes yields nothing if we cannot tell what the service's rules match.
func (p *placement) routes() iter.Seq[route] {
	if p.rules.custom || p.backendless {
		return func(func(route) bool) {}
	}
	return routesOf(p.service)
}

// routesOf yields the routes that a service's labels ask for.
func routesOf(s *labels.MarathonService) iter.Seq[route] {
	return func(yield func(route) bool) {
		paths, anyCase, plain := conf.PathPrefixes(s.Path)
		if !plain {
			return
		}
		for _, host := range s.VHosts {
			for _, path := range paths {
				if !yield(route{host, path, anyCase}) {
					return
				}
			}
		}
	}
}

// heldBy yields the keys of the routes that a service asks for, and its app holds.
func (h *Holders) heldBy(p *placement) iter.Seq[string] {
	return func(yield func(string) bool) {
		for r := range p.routes() {
			if key := r.key(); h.Routes[key] == p.service.AppID && !yield(key) {
				return
			}
		}
	}
}

// keepRoutesWithHolders takes a route from each service that would get it in place of its
// holder, or put its password or redirect on it. Another weight is taken as intent, and so is a share.
func (l *layout) keepRoutesWithHolders() {
	holders := map[string]*placement{}
	rivals := slices.DeleteFunc(slices.Clone(l.routed), (*placement).isSharer)
	for _, p := range rivals {
		for key := range l.machine.Holders.heldBy(p) {
			holders[key] = cmp.Or(holders[key], p)
		}
	}
	for _, p := range rivals {
		var lost []route
		for r := range p.routes() {
			holder := holders[r.key()]
			if holder != nil && holder.position != p.position && holder.service.Weight == p.service.Weight && p.answersBefore(holder) && !p.outranks(holder) {
				lost = append(lost, r)
				l.warn(p.service, routeLabel(p.service), fmt.Sprintf(
					"%s stays with %s, which is serving it; change the vhost or the path, or take the route over with a higher BACKEND_WEIGHT",
					problem.Quote(r.host+r.path), holder.service.AppID))
			}
		}
		l.takeRoutes(p, lost)
	}
	l.dropUnrouted()
}

// narrow gives a placement a service that has lost some of its routes to another.
func (l *layout) narrow(p *placement, service *labels.MarathonService) {
	l.contested, p.service = true, service
	rules := l.renderer.newEmitter(service).rules(p.entry, neighbours{})
	rules.appID, p.rules = p.rules.appID, &rules
}

func (l *layout) dropUnrouted() {
	l.routed = slices.DeleteFunc(l.routed, func(p *placement) bool { return len(p.service.VHosts) == 0 })
}

// takeRoutes renders a service's rules again without the routes that it has lost, if any.
func (l *layout) takeRoutes(p *placement, lost []route) {
	if lost != nil {
		l.narrow(p, l.withoutRoutes(p, lost))
	}
}

// withoutRoutes returns the service without some routes. Its rules pair each vhost with
// each path, so it loses a whole vhost or a whole path, but none with a route that it holds.
func (l *layout) withoutRoutes(p *placement, lost []route) *labels.MarathonService {
	s, holdsOn := *p.service, map[string]bool{}
	for r := range p.routes() {
		holdsOn[r.host] = holdsOn[r.host] || l.machine.Holders.Routes[r.key()] == s.AppID
	}
	prefixes, _, _ := conf.PathPrefixes(s.Path)
	paths, lostPaths, lostHosts := setOf(prefixes), map[string]bool{}, map[string]bool{}
	for _, r := range lost {
		switch {
		case !paths[r.path]:
		case len(paths) > 1 && (len(holdsOn)-len(lostHosts) == 1 || holdsOn[r.host]):
			lostPaths[r.path] = true
			delete(paths, r.path)
		default:
			lostHosts[r.host] = true
		}
	}
	s.Path = slices.DeleteFunc(slices.Clone(s.Path), func(path string) bool { return lostPaths[path] })
	s.VHosts = slices.DeleteFunc(slices.Clone(s.VHosts), func(host string) bool { return lostHosts[host] })
	return &s
}

func routeLabel(s *labels.MarathonService) string {
	if len(s.Path) == 0 {
		return "VHOST"
	}
	return "PATH"
}

// listHoldings notes what each service has won, once all conflicts are resolved.
func (l *layout) listHoldings(winners map[string]*placement) {
	l.won = make([]holdings, len(l.placed))
	for i, p := range l.placed {
		l.won[i].position = p.position
		if !p.unbound {
			l.won[i].ports = p.binds
		}
		for r := range p.routes() {
			if key := r.key(); winners[key] == p {
				l.won[i].routes = append(l.won[i].routes, key)
			}
		}
	}
}
