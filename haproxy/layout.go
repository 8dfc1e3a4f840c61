package haproxy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// A layout makes the decisions across apps, and orders the sections.
type layout struct {
	*Config
	options Options
	// global runs the templates that belong to no app.
	global *emitter
	// placed holds the served services, sorted by app id and port. routed holds
	// those with a vhost, in the order of their rules.
	placed, routed []*placement
	claimed        claimedPorts
	certList       string
	// routeMaps has the text of the maps that frontends have made, by its name, and ruledHosts the keys of the RuledHostMap.
	routeMaps  map[string]string
	ruledHosts map[string]bool
	// acme has the hosts that need a certificate from the authority.
	acme map[string]*labels.MarathonService
	// splits has the sharers' routes by key. shared has those with several sides, and sideNames their backends.
	splits    map[string]*split
	shared    []conf.SplitRoute
	sideNames map[string]bool
}

// A placement is a service with what the layout decided for it.
type placement struct {
	part
	// position is that of its app in the config.
	position int
	// turn orders the rules of one weight. A sharer starts after the others, so that it takes nothing from a third app.
	turn int
	// service and rules are used instead of the entry's, since other apps can change them.
	service *labels.MarathonService
	rules   *rules
	unbound bool
	byAppID bool // set for the service that the app-id frontend leads to
}

func newPlacement(p part, position int) *placement {
	return &placement{part: p, position: position, turn: one(p.service.TrafficPercent != nil), service: p.service, rules: &p.rules}
}

func (r *Renderer) layOut(apps []*App, machine Machine) *Config {
	l := &layout{
		Config:  &Config{renderer: r, apps: apps, machine: machine, backendAt: make(map[*entry]int, len(apps))},
		options: r.options, global: r.newEmitter(nil), claimed: claimedPorts{},
		routeMaps: map[string]string{}, ruledHosts: map[string]bool{}, sideNames: map[string]bool{},
	}
	l.place()
	l.keepRoutesWithMain()
	l.keepRoutesWithHolders()
	l.separatePassthrough()
	l.findSplits()
	l.adjustForNeighbours()
	winners := l.reportShadows()
	l.listShares()
	l.acme = l.acmeHosts()
	l.reportBaseOnlyACME()
	head, notice := r.head.fitted(r.options.DescriptorLimit, len(l.placed))
	shared := l.sharedFrontends()
	l.resolveBindConflicts(slices.Concat(head, shared))
	l.listHoldings(winners)
	l.reportSharedACLs()
	l.reportUnreachable()

	sections := append(make([]*conf.Section, 0, len(head)+len(shared)+2*len(l.placed)), head...)
	sections = append(sections, l.limitSections()...)
	for _, p := range l.placed {
		sections = append(sections, p.bound(p.userlist)...)
	}
	sections = append(sections, shared...)
	for _, p := range l.placed {
		sections = append(sections, p.bound(p.frontend)...)
	}
	for _, p := range l.placed {
		l.backendAt[p.entry] = len(sections)
		sections = append(append(sections, p.bound(p.backend)...), p.bound(p.rules.sections)...)
	}
	l.options.logRequests(sections)
	l.options.trustProxies(sections)
	l.Document = &conf.Document{Sections: append(sections, l.stubs(sections)...), Maps: l.maps()}
	l.Notice = notice
	l.Problems = slices.Concat(l.Problems, r.head.problems, l.global.problems)
	l.Fault = cmp.Or(l.global.fault, r.fault, l.Fault)
	l.listRoutes()
	return l.Config
}

// bound leaves out the sections that have a bind line, if the service's address
// is taken.
func (p *placement) bound(sections []*conf.Section) []*conf.Section {
	if !p.unbound {
		return sections
	}
	return slices.DeleteFunc(slices.Clone(sections), func(s *conf.Section) bool { return len(s.Binds()) > 0 })
}

// place lists the services to serve.
func (l *layout) place() {
	// A global template repeats its problems for every app, each with that app's values.
	seen := map[string]bool{}
	for position, app := range l.apps {
		l.Fault = cmp.Or(l.Fault, app.fault)
		for _, p := range app.Problems {
			if key := p.Label + " " + conf.Keyword(p.Message); p.App == "" && !seen[key] {
				seen[key], l.Problems = true, append(l.Problems, p)
			}
		}
		for _, p := range app.parts {
			l.placed = append(l.placed, newPlacement(p, position))
		}
	}
	l.resolveNameConflicts()
	previous := ""
	for _, p := range l.placed {
		if p.service.Mode == labels.HTTP && p.service.AppID != previous && (!p.backendless || p.rules.appID.Text != "") {
			p.byAppID, previous = true, p.service.AppID
		}
		if len(p.service.VHosts) > 0 && !l.options.NoSharedFrontends {
			l.routed = append(l.routed, p)
		}
	}
	slices.SortStableFunc(l.routed, byWeight)
}

func byWeight(a, b *placement) int {
	return cmp.Or(cmp.Compare(b.service.Weight, a.service.Weight), cmp.Compare(a.turn, b.turn))
}

// adjustForNeighbours renders again the few rules that depend on other apps.
func (l *layout) adjustForNeighbours() {
	for _, p := range l.routed {
		for _, host := range p.service.VHosts {
			l.claimed.add(host)
		}
	}
	owners := make(map[string]string, 2*len(l.placed))
	taken := func(acl, app string) bool {
		owners[acl] = cmp.Or(owners[acl], app)
		return owners[acl] != app
	}
	for _, p := range l.placed {
		s, near := p.service, neighbours{}
		// labels.Clean gives /a.b and /a/b the same name, and HAProxy merges ACLs
		// of the same name.
		if p.rules.appID.Text != "" && taken(labels.Clean(s.AppID), s.AppID) ||
			p.rules.http != nil && taken(" "+hostACLName(s), s.AppID) {
			near.suffix = "_" + shortHash(s.AppID)
		}
		if slices.ContainsFunc(s.VHosts, func(host string) bool { return l.claimed[host] != nil }) {
			near.claimed = l.claimed
		}
		if near.suffix != "" || near.claimed != nil {
			rules := l.renderer.newEmitter(s).rules(p.entry, near)
			p.rules = &rules
		}
	}
}

// maps lists vhosts in the order of their weights, since the first of two equal keys wins.
func (l *layout) maps() []conf.Map {
	var vhosts, apps strings.Builder
	listed := make(map[string]*placement, len(l.routed))
	for _, p := range l.routed {
		for _, host := range p.service.VHosts {
			if p.rules.inVHostMap && listed[host] != p {
				listed[host] = p
				vhosts.WriteString(host + " " + p.name + "\n")
			}
		}
	}
	for _, p := range l.placed {
		if p.byAppID && p.rules.appMapped {
			apps.WriteString(strings.ToLower(p.service.AppID) + " " + p.name + "\n")
		}
	}
	return slices.Concat([]conf.Map{
		{Name: VHostMap, Text: vhosts.String()}, {Name: AppMap, Text: apps.String()}, {Name: CertList, Text: l.certList}, checkMap(l.apps),
		{Name: PassthroughMap, Text: l.routeMaps[PassthroughMap]}, l.options.proxyList(),
	}, l.pathMaps(), l.acmeMaps(), conf.SplitMaps(l.shared))
}

// mapWeight is the weight of the map rule. It comes before other rules of the
// same weight.
const mapWeight = -1

// precedence sorts services in the order in which HAProxy tries their vhosts.
func precedence(a, b *placement) int {
	rank := func(p *placement) (weight, first int) {
		if p.rules.mapped {
			return mapWeight, 1
		}
		return p.service.Weight, 0
	}
	aWeight, aFirst := rank(a)
	bWeight, bFirst := rank(b)
	return cmp.Or(cmp.Compare(bWeight, aWeight), cmp.Compare(bFirst, aFirst), byWeight(a, b))
}

// answersFirst reports whether the service asks for a password or redirects. HAProxy
// does both before it looks at any routing rule.
func (p *placement) answersFirst() bool { return p.service.Auth != nil || p.service.RedirectToHTTPS }

// answersBefore reports whether p gets a request that both match.
func (p *placement) answersBefore(other *placement) bool {
	return p.answersFirst() || cmp.Or(precedence(p, other), cmp.Compare(p.position, other.position)) < 0
}

func (l *layout) listRoutes() {
	l.Routes = make([]Route, len(l.placed))
	for i, p := range slices.SortedStableFunc(slices.Values(l.placed), precedence) {
		l.Routes[i] = Route{
			Backend: p.name, AppID: p.service.AppID, Index: p.service.Index, ByAppID: p.byAppID,
			VHosts: p.service.VHosts, Path: p.service.Path,
			ByVHost: len(p.service.VHosts) > 0 && !l.options.NoSharedFrontends, Mapped: p.rules.mapped, Custom: p.rules.custom,
		}
		if !p.unbound {
			l.Routes[i].Binds = p.binds
		}
	}
}

func (l *layout) warn(s *labels.MarathonService, label, message string) {
	l.Problems = append(l.Problems, problem.Warn(s.AppID, s.Label(label), message))
}
