package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/labels"
)

// A listing is a config as `diff` compares it.
type listing struct {
	// parts holds the lines of each section and map, by its title.
	parts map[string][]listedLine
	// apps holds those that have a backend.
	apps map[string]bool
}

type listedLine struct {
	text, meaning string
	// app is empty if we cannot tell whose line it is.
	app string
}

// list hides secrets on both sides, since one of our balancers serves its config without them.
func list(doc *conf.Document, owners owners, redact func(string) string) listing {
	l := listing{map[string][]listedLine{}, map[string]bool{}}
	read := func(line, app string) listedLine {
		line = redact(logging.RedactConfig(strings.Join(conf.RawWords(line), " ")))
		return listedLine{line, meaningOf(line), app}
	}
	for _, section := range doc.Sections {
		if isHead(section) {
			continue
		}
		title, app := section.Kind+" "+section.Name, owners.byName[section.Name]
		if section.IsBackend() && app != "" {
			l.apps[app] = true
		}
		var lines []listedLine
		for line, origin := range modernise(section).Lines() {
			if words := conf.Words(line); len(words) > 0 {
				lines = append(lines, read(line, cmp.Or(app, owners.ofWords(words), origin.App, owners.byVHost[section.Name])))
			}
		}
		creditACLs(lines)
		// The original declares an ACL again for each use.
		l.parts[title] = append(l.parts[title], slices.CompactFunc(lines, func(a, b listedLine) bool {
			return a.meaning == b.meaning && strings.HasPrefix(a.meaning, "acl ")
		})...)
	}
	for _, m := range doc.Maps {
		if mapRoutes[m.Name] == "" || !readsMap(doc, m.Name) || m.Name == conf.SplitMap || m.Name == conf.ShareMap {
			continue
		}
		for _, entry := range effectiveEntries(m) {
			if words := routeWords(entry); len(words) > 1 || m.Name == haproxy.ProxyList {
				l.parts[m.Name] = append(l.parts[m.Name], read(strings.Join(words, " "), owners.ofWords(words)))
			}
		}
	}
	// The two maps of the splits mean something only together.
	for _, s := range conf.SplitsOf(doc) {
		for _, side := range s.Sides {
			title, text := "the shares of "+side.Backend, fmt.Sprintf("%v%% of %s", s.Percent(side.Backend), s.Route())
			if s.Sticky {
				text += ", sticky"
			}
			l.parts[title] = append(l.parts[title], listedLine{text, text, owners.byName[side.Backend]})
		}
	}
	return l
}

// routeWords returns an entry's key and what becomes of its requests. It leaves out the
// places of a route map, which change with other apps' rules. The backend of any other map
// reads as the first field of a route.
func routeWords(entry string) []string {
	words := strings.Fields(entry)
	if len(words) != 2 {
		return words
	}
	switch value := conf.ParseRouteValue(words[1]); {
	case value[conf.RouteRedirector] != "":
		return []string{words[0], value[conf.RouteRedirector], "redirects"}
	case value[conf.RouteBackend] != "":
		return []string{words[0], value[conf.RouteBackend]}
	}
	return words[:1]
}

// creditACLs gives an ACL whose name tells no app to that of the next rule that uses it.
func creditACLs(lines []listedLine) {
	users := map[string]string{}
	for i, line := range slices.Backward(lines) {
		words := strings.Fields(line.meaning)
		if len(words) > 1 && words[0] == "acl" {
			lines[i].app = cmp.Or(line.app, users[words[1]])
			continue
		}
		for _, word := range words {
			users[strings.TrimLeft(word, "!")] = line.app
		}
	}
}

// effectiveEntries returns a map's entries by key. Of those with one key, HAProxy uses the first.
func effectiveEntries(m conf.Map) (entries []string) {
	byKey := map[string]string{}
	for line := range strings.Lines(m.Text) {
		if words := conf.Words(line); len(words) > 0 {
			byKey[words[0]] = cmp.Or(byKey[words[0]], line)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		entries = append(entries, byKey[key])
	}
	return entries
}

// owners tell whose a line is by the names in it, which is all that a config's text shows.
type owners struct {
	// byName has the names of backends, and those that are made from them.
	byName map[string]string
	// bySuffix has the part of an app's id that ends the names of its other ACLs.
	bySuffix map[string]string
	// byVHost has the sections of --group-https-by-vhost, each with the first app that it leads to.
	byVHost map[string]string
}

// ownersIn goes by our routes where it can, and else takes each underscore for a slash.
func ownersIn(routes []haproxy.Route, docs ...*conf.Document) owners {
	o := owners{map[string]string{}, map[string]string{}, map[string]string{}}
	add := func(backend, app string) {
		for _, name := range []string{backend, "path_" + backend, "user_" + backend} {
			o.byName[name] = app
		}
		part := appid.Flat(app)
		o.bySuffix[part], o.bySuffix[labels.Clean(part)] = app, app
	}
	for _, doc := range docs {
		for _, section := range doc.Sections {
			if app := appNamedBy(section); app != "" {
				add(section.Name, app)
			}
		}
	}
	for _, route := range routes {
		add(route.Backend, route.AppID)
	}
	for _, doc := range docs {
		for _, section := range doc.Sections {
			if section.Has("bind", "abns@"+section.Name) {
				for args := range section.Directives("use_backend") {
					o.byVHost[section.Name] = cmp.Or(o.byVHost[section.Name], o.ofWords(args))
				}
			}
		}
	}
	return o
}

// appNamedBy returns the id of the app that a backend's name is made from, or "".
func appNamedBy(section *conf.Section) string {
	if !section.IsBackend() || section.Contains("abns@"+section.Name) {
		return ""
	}
	return appid.OfBackend(section.Name)
}

func (o owners) ofWords(words []string) string {
	for _, word := range words {
		if app := cmp.Or(o.byName[word], o.byVHost[word]); app != "" {
			return app
		}
	}
	for _, word := range words {
		kind, rest, _ := strings.Cut(strings.TrimPrefix(word, "!"), "_")
		for (kind == "host" || kind == "auth" || kind == "app") && rest != "" {
			if _, rest, _ = strings.Cut(rest, "_"); o.bySuffix[rest] != "" {
				return o.bySuffix[rest]
			}
		}
	}
	return ""
}
