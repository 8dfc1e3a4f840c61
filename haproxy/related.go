package haproxy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// relations say which apps belong in a small config together: an app is valid only
// beside those whose sections it uses, and a clash shows only beside the rival.
// They go by words and may relate too many, which costs only a larger check.
type relations struct {
	renderer *Renderer
	// rank is an app's place in the order of trust.
	rank map[*App]int
	// declarers holds the apps that declare a name, by name and kind.
	declarers map[string]map[string][]*App
	// uses holds the words that an app's overrides may mean as a name.
	uses map[*App][]string
	// rivals holds the more trusted apps that one may clash with, though it declares none of their names.
	rivals map[*App][]*App
}

// sharedSetting stands for what overrides put in a shared frontend for all to use without a name.
const sharedSetting = "a shared setting"

// relate takes the apps in the order of trust, and the routes in the order of their rules.
func (r *Renderer) relate(apps []*App, routes []Route) *relations {
	rel := &relations{r, map[*App]int{}, map[string]map[string][]*App{}, map[*App][]string{}, map[*App][]*App{}}
	place := make(map[string]int, len(routes))
	for i, route := range routes {
		place[route.Backend] = i - len(routes) // an app without a route comes last
	}
	var placed []*placement
	for i, app := range apps {
		rel.rank[app] = i
		for _, p := range app.parts {
			rel.declareSections(app, p)
			placed = append(placed, newPlacement(p, i))
		}
	}
	// An ACL is of use only to the rules after it, so the earliest comes first.
	slices.SortStableFunc(placed, func(a, b *placement) int { return cmp.Compare(place[a.name], place[b.name]) })
	for _, p := range placed {
		app := apps[p.position]
		rel.declareRules(app, "http", p.rules.http...)
		rel.declareRules(app, "https", p.rules.https...)
		rel.declareRules(app, "app id", p.rules.appID)
		rel.readUses(app, p.part)
	}
	for app, words := range rel.uses {
		rel.uses[app] = distinct(words)
	}
	return rel
}

func (p part) ownSections() []*conf.Section {
	return slices.Concat(p.userlist, p.frontend, p.backend, p.rules.sections)
}

func (rel *relations) declare(app *App, kind, name string) {
	if rel.declarers[name] == nil {
		rel.declarers[name] = map[string][]*App{}
	}
	if apps := rel.declarers[name][kind]; len(apps) == 0 || apps[len(apps)-1] != app {
		rel.declarers[name][kind] = append(apps, app)
	}
}

// claim declares what only one app may have.
func (rel *relations) claim(app *App, kind, name string) {
	rel.declare(app, kind, name)
	for _, declarers := range rel.declarers[name] {
		if declarers[0] != app {
			rel.uses[app] = append(rel.uses[app], name)
		}
	}
}

func (rel *relations) declareSections(app *App, p part) {
	for _, s := range p.ownSections() {
		rel.claim(app, s.Kind, s.Name)
		for line := range s.Lines() {
			if conf.Keyword(line) == "id" {
				rel.claim(app, "id", "id "+wordAt(conf.Words(line), 1))
			} else if _, rest, ok := strings.Cut(line, "guid "); ok {
				rel.claim(app, "guid", "guid "+conf.Keyword(rest))
			}
		}
	}
	if s := p.service; rel.renderer.options.GroupByVHost && len(s.SSLCerts)+len(s.BindOptions) > 0 {
		for _, host := range s.VHosts { // they meet on one bind line
			rel.claim(app, "bind", "vhost "+host)
		}
	}
}

func (rel *relations) declareRules(app *App, frontend string, rules ...conf.Fragment) {
	for _, f := range rules {
		for line := range strings.Lines(f.Text) {
			switch keyword := conf.Keyword(line); {
			case keyword == "acl":
				rel.declare(app, "acl in "+frontend, wordAt(conf.Words(line), 1))
			case keyword == "stick-table", keyword == "filter", strings.Contains(line, " capture "):
				rel.declare(app, keyword+" in "+frontend, sharedSetting)
			}
		}
	}
}

func (rel *relations) readUses(app *App, p part) {
	words := namesIn(strings.Join(p.service.BindOptions, " "))
	for _, f := range slices.Concat(fragmentsOf(p.ownSections()), p.rules.http, p.rules.https, []conf.Fragment{p.rules.appID}) {
		if f.Label == "" && (f.Template == "" || !rel.renderer.global(f.Template).Overridden()) {
			continue
		}
		words = append(words, sharedSetting)
		for line := range strings.Lines(f.Text) {
			names := namesIn(line)
			if owner := rel.serviceOwner(wordAt(names, 1)); owner != nil && routesTo(line, names[1]) {
				rel.addRivals(app, owner) // a stub can take the backend's place, but its mode may not fit
				names = names[2:]
			}
			words = append(words, names...)
		}
	}
	rel.uses[app] = append(rel.uses[app], words...)
}

// serviceOwner returns the app that has a service of that name, or nil.
func (rel *relations) serviceOwner(name string) *App {
	for _, app := range rel.declarers[name]["backend"] {
		if slices.ContainsFunc(app.parts, func(p part) bool { return p.name == name }) {
			return app
		}
	}
	return nil
}

func (rel *relations) addRivals(a, b *App) {
	if rel.rank[a] < rel.rank[b] {
		a, b = b, a
	}
	if a != b {
		rel.rivals[a] = append(rel.rivals[a], b)
	}
}

// namesIn cuts text at each character that HAProxy allows in no name.
func namesIn(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_.:-", r)
	})
}

// beside returns the apps to check one beside, other than those that are out.
func (rel *relations) beside(app *App, out map[*App]bool) []*App {
	const mostOfAKind = 4 // thousands of apps can share a template, and a few of them show as much
	others := slices.Clone(rel.rivals[app])
	for _, name := range rel.uses[app] {
		for _, declarers := range rel.declarers[name] {
			taken := 0
			for _, other := range declarers {
				if other == app || taken == mostOfAKind {
					break
				}
				if !out[other] {
					others, taken = append(others, other), taken+1
				}
			}
		}
	}
	return rel.inOrder(others)
}

func (rel *relations) compareTrust(a, b *App) int { return cmp.Compare(rel.rank[a], rel.rank[b]) }

func (rel *relations) inOrder(apps []*App) []*App {
	return slices.Compact(slices.SortedFunc(slices.Values(apps), rel.compareTrust))
}

// complete returns the apps with all that they must be checked beside, and without those
// that are out. Each comes after those others, and else in the order of trust.
func (rel *relations) complete(apps []*App, out map[*App]bool) (all []*App) {
	seen := make(map[*App]bool, len(apps))
	var add func(apps []*App)
	add = func(apps []*App) {
		for _, app := range apps {
			if !seen[app] && !out[app] {
				seen[app] = true
				add(rel.beside(app, out))
				all = append(all, app)
			}
		}
	}
	add(rel.inOrder(apps))
	return all
}
