package haproxy

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// admit withholds each awaited app that would take requests from an app that has
// tasks. The rest are laid out as if they had tasks, so their first one changes
// nothing but a backend.
func (r *Renderer) admit(apps []*App, holders *Holders, previous *Config) []*App {
	if r.options.KeepEmptyBackends || !slices.ContainsFunc(apps, func(app *App) bool { return app.awaited }) {
		return apps
	}
	admitted := slices.Clone(apps)
	if holders == previous.machine.Holders && slices.EqualFunc(apps, previous.given, sameClaims) {
		for i, before := range previous.admitted {
			if apps[i].awaited && !before.Served() {
				admitted[i] = before
			}
		}
		return admitted
	}
	serving := r.incumbentsOf(apps, holders)
	for i, app := range apps {
		if app.awaited && slices.ContainsFunc(app.parts, func(p part) bool { return serving.loseTo(newPlacement(p, i)) }) {
			admitted[i] = app.Withheld()
		}
	}
	return admitted
}

func sameClaims(a, b *App) bool { return a == b || a.awaited == b.awaited && sameButForTasks(a, b) }

// incumbents are the services that have tasks, by what another could take from them.
type incumbents struct {
	holders *Holders
	options Options
	names   map[string]bool
	byPort  map[uint16][]*placement
	// lastOfID holds the last position of an HTTP service, by lower-case app id.
	lastOfID map[string]int
	// byHost holds their vhosts by name, without a port. A wildcard is there under its
	// domain, and in wildcardsIn under that and each domain above it.
	byHost, wildcardsIn map[string][]heldHost
	// custom are those whose labels write rules, which may match any request.
	custom []*placement
	// fallback is set if one of them gets the requests that no rule matches.
	fallback bool
}

// A heldHost is one vhost of an incumbent.
type heldHost struct {
	name string
	by   *placement
}

func (r *Renderer) incumbentsOf(apps []*App, holders *Holders) *incumbents {
	in := &incumbents{
		holders: holders, options: r.options, names: make(map[string]bool, len(apps)), byPort: make(map[uint16][]*placement, len(apps)),
		lastOfID: make(map[string]int, len(apps)), byHost: make(map[string][]heldHost, len(apps)), wildcardsIn: map[string][]heldHost{},
	}
	for i, app := range apps {
		if app.awaited {
			continue
		}
		for _, p := range app.parts {
			in.add(newPlacement(p, i), !r.options.NoSharedFrontends)
		}
	}
	in.fallback = in.fallback || slices.ContainsFunc(r.fallbacks, func(name string) bool { return in.names[name] })
	return in
}

func (in *incumbents) add(c *placement, byVHost bool) {
	in.names[c.name] = true
	for _, addr := range c.binds {
		in.byPort[addr.Port()] = append(in.byPort[addr.Port()], c)
	}
	if c.service.Mode == labels.HTTP {
		in.lastOfID[strings.ToLower(c.service.AppID)] = c.position
	}
	if !byVHost {
		return
	}
	for _, host := range c.service.VHosts {
		held, key := heldHost{host, c}, withoutPort(host)
		if isWildcard(host) {
			key = domainOf(host)
			for domain := range domainsAbove(host) {
				in.wildcardsIn[domain] = append(in.wildcardsIn[domain], held)
			}
		}
		in.byHost[key] = append(in.byHost[key], held)
	}
	if text := c.rules.fromLabels(); text != "" {
		in.custom = append(in.custom, c)
		in.fallback = in.fallback || strings.Contains(text, "default_backend")
	}
}

// loseTo reports whether any request that an incumbent gets could go to c instead.
// Where it cannot tell, it says yes, which costs only a reload.
func (in *incumbents) loseTo(c *placement) bool {
	return in.names[c.name] || in.losePortTo(c) || (c.service.Mode == labels.HTTP || len(c.service.VHosts) > 0) && in.loseHTTPTo(c)
}

func (in *incumbents) losePortTo(c *placement) bool {
	for _, addr := range c.binds {
		for _, other := range in.byPort[addr.Port()] {
			overlaps := slices.ContainsFunc(other.binds, func(held netip.AddrPort) bool { return conf.Overlap(held, addr) })
			if overlaps && !in.holders.holdsPort(c) && cmp.Or(in.holders.portOrder(c, other), cmp.Compare(c.position, other.position)) < 0 {
				return true
			}
		}
	}
	return false
}

func (in *incumbents) loseHTTPTo(c *placement) bool {
	switch {
	case in.fallback, in.lastOfID[strings.ToLower(c.service.AppID)] > c.position:
		return true
	case c.rules.fromLabels() != "":
		return len(in.lastOfID) > 0
	case len(c.service.VHosts) > 0 && slices.ContainsFunc(in.custom, c.answersBefore):
		return true
	}
	rivalries := map[*placement]rivalry{}
	for _, host := range c.service.VHosts {
		near := in.near(host)
		if c.isSharer() && c.advancesAlone(host, near) {
			return true
		}
		for _, held := range near {
			r, known := rivalries[held.by]
			if !known {
				r = rivalry{in.options.splitsWith(c, held.by) || in.keepsRoutesFrom(c, held.by), pathsOverlap(c.service.Path, held.by.service.Path)}
				rivalries[held.by] = r
			}
			if in.loseHost(held, c, host, r) {
				return true
			}
		}
	}
	return false
}

// A rivalry is what holds between two services, whichever of their vhosts meet.
type rivalry struct{ keepsRoutes, pathsOverlap bool }

// near returns the vhosts from which one could take requests.
func (in *incumbents) near(host string) []heldHost {
	near := slices.Clone(in.byHost[withoutPort(host)])
	for domain := range domainsAbove(host) {
		near = append(near, in.byHost[domain]...)
	}
	if isWildcard(host) && strings.Contains(host, ":") { // the port can make it the longer match
		near = append(near, in.wildcardsIn[domainOf(host)]...)
	}
	return near
}

// loseHost reports whether c's vhost takes requests from one that is held.
func (in *incumbents) loseHost(held heldHost, c *placement, host string, r rivalry) bool {
	switch s := c.service; {
	case host == held.name && r.keepsRoutes:
		return false
	case host == held.name && in.options.GroupByVHost && len(s.SSLCerts)+len(s.BindOptions) > 0:
		return true // it would change the TLS of the vhost's frontend
	case host == held.name:
		return (c.answersBefore(held.by) || c.outranks(held.by)) && r.pathsOverlap
	case !isWildcard(held.name):
		return strings.HasPrefix(host, held.name+":") // the other would stop matching that port
	case isWildcard(host) && len(host) < len(held.name):
		return false
	}
	// The closer match wins. A grouped frontend is chosen before the path is known.
	return (covers(held.name, host) || isWildcard(host) && covers(host, held.name)) && (in.options.GroupByVHost || r.pathsOverlap)
}

// keepsRoutesFrom reports whether c is the holder of all its routes, and the other
// only waits for one of them. Then it takes nothing, and its 503 beats another app's answer.
func (in *incumbents) keepsRoutesFrom(c, other *placement) bool {
	held := map[string]bool{}
	for r := range c.routes() {
		if held[r.key()] = true; in.holders.Routes[r.key()] != c.service.AppID {
			return false
		}
	}
	for r := range other.routes() {
		if held[r.key()] {
			return c.service.Weight == other.service.Weight || c.outranks(other)
		}
	}
	return false
}

// pathsOverlap reports whether one path could pass both path_beg tests.
func pathsOverlap(a, b []string) bool {
	aInB, bInA := pathsWithin(a, b)
	return aInB || bInA
}

// pathsWithin reports whether a prefix of a starts with one of b, and the other way round. Where it cannot tell, it says yes.
func pathsWithin(a, b []string) (aInB, bInA bool) {
	as, aAnyCase, aPlain := conf.PathPrefixes(a)
	bs, bAnyCase, bPlain := conf.PathPrefixes(b)
	if !aPlain || !bPlain {
		return true, true
	}
	sorted := func(paths []string) []string {
		paths = slices.Clone(paths)
		for i := range paths {
			if aAnyCase || bAnyCase {
				paths[i] = strings.ToLower(paths[i])
			}
		}
		return distinct(paths)
	}
	as, bs = sorted(as), sorted(bs)
	return anyStartsWith(as, bs), anyStartsWith(bs, as)
}

// anyStartsWith reports whether one of the sorted paths has one of the prefixes.
func anyStartsWith(sorted, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		at, _ := slices.BinarySearch(sorted, prefix)
		return at < len(sorted) && strings.HasPrefix(sorted[at], prefix)
	})
}

// fromLabels returns the rules that come from template labels.
func (r *rules) fromLabels() string {
	var text strings.Builder
	for _, fragments := range [][]conf.Fragment{r.http, r.https, {r.appID}} {
		for _, f := range fragments {
			if f.Label != "" {
				text.WriteString(f.Text)
			}
		}
	}
	return text.String()
}

// fallbacksOf returns the default backends in a config that has no apps.
func fallbacksOf(bare *conf.Document) (names []string) {
	for _, s := range bare.Sections {
		// The head's own frontends hold no app's rules.
		if s.Kind == "defaults" || s.Fragments[0].Origin != headOrigin {
			for args := range s.Directives("default_backend") {
				names = append(names, wordAt(args, 0))
			}
		}
	}
	return names
}
