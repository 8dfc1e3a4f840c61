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
	grouped bool
	names   map[string]bool
	byPort  map[uint16][]*placement
	// lastOfID holds the last position of an HTTP service, by lower-case app id.
	lastOfID map[string]int
	// byHost holds them by hostKey.
	byHost map[string][]*placement
	// custom are those whose labels write rules, which may match any request.
	custom []*placement
	// fallback is set if one of them gets the requests that no rule matches.
	fallback bool
}

// wildcardKey is the hostKey of all wildcards.
const wildcardKey = "*"

// hostKey is the same for vhosts that differ only in their ports.
func hostKey(vhost string) string {
	if isWildcard(vhost) {
		return wildcardKey
	}
	host, _, _ := strings.Cut(vhost, ":")
	return host
}

func (r *Renderer) incumbentsOf(apps []*App, holders *Holders) *incumbents {
	in := &incumbents{
		holders: holders, grouped: r.options.GroupByVHost, names: make(map[string]bool, len(apps)), byPort: make(map[uint16][]*placement, len(apps)),
		lastOfID: make(map[string]int, len(apps)), byHost: make(map[string][]*placement, len(apps)),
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
		in.byHost[hostKey(host)] = append(in.byHost[hostKey(host)], c)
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
	for _, host := range c.service.VHosts {
		for _, key := range distinct([]string{hostKey(host), wildcardKey}) {
			for _, other := range in.byHost[key] {
				if slices.ContainsFunc(other.service.VHosts, func(held string) bool { return in.loseHost(other, held, c, host) }) {
					return true
				}
			}
		}
	}
	return false
}

// loseHost reports whether c's vhost takes requests from one that the other has.
func (in *incumbents) loseHost(other *placement, held string, c *placement, host string) bool {
	switch s := c.service; {
	case host == held && in.keepsRoutesFrom(c, other):
		return false
	case host == held && in.grouped && len(s.SSLCerts)+len(s.BindOptions) > 0:
		return true // it would change the TLS of the vhost's frontend
	case host == held:
		return c.answersBefore(other) && pathsOverlap(s.Path, other.service.Path)
	case !isWildcard(held):
		return strings.HasPrefix(host, held+":") // the other would stop matching that port
	case isWildcard(host) && len(host) < len(held):
		return false
	}
	// The closer match wins. A grouped frontend is chosen before the path is known.
	return (covers(held, host) || isWildcard(host) && covers(host, held)) && (in.grouped || pathsOverlap(c.service.Path, other.service.Path))
}

// keepsRoutesFrom reports whether c is the holder of all its routes, and the other
// only waits for one of them. Then it takes nothing, and its 503 beats another app's answer.
func (in *incumbents) keepsRoutesFrom(c, other *placement) bool {
	held, waits := slices.Collect(in.holders.heldBy(c)), false
	for r := range other.routes() {
		waits = waits || slices.Contains(held, r.key())
	}
	return waits && c.service.Weight == other.service.Weight && len(held) == len(slices.Collect(c.routes()))
}

// pathsOverlap reports whether one path could pass both path_beg tests.
func pathsOverlap(a, b []string) bool {
	as, aAnyCase, aPlain := conf.PathPrefixes(a)
	bs, bAnyCase, bPlain := conf.PathPrefixes(b)
	for _, x := range as {
		for _, y := range bs {
			n := min(len(x), len(y))
			if x[:n] == y[:n] || (aAnyCase || bAnyCase) && strings.EqualFold(x[:n], y[:n]) {
				return true
			}
		}
	}
	return !aPlain || !bPlain
}

// fromLabels returns the rules that come from template labels.
func (r *rules) fromLabels() (text string) {
	for _, fragments := range [][]conf.Fragment{r.http, r.https, {r.appID}} {
		for _, f := range fragments {
			if f.Label != "" {
				text += f.Text
			}
		}
	}
	return text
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
