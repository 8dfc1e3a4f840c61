package haproxy

import (
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// rules are a service's lines in the frontends that it shares with others.
type rules struct {
	http []conf.Fragment
	// https starts with the fragment that all vhosts share, followed by one for
	// each vhost.
	https []conf.Fragment
	appID conf.Fragment
	// sections holds any sections that the templates opened. They are moved out
	// of the frontend.
	sections []*conf.Section

	// mapped and appMapped are set when map entries replace the rules.
	mapped, appMapped bool
	// inVHostMap is like mapped, but also set with MapPaths, where only templates read that map.
	inVHostMap bool
	// custom is set when labels have replaced the rules, so that we cannot tell what they match.
	custom bool
}

// neighbours holds the effects of other apps on a service's rules. It is
// usually empty.
type neighbours struct {
	claimed claimedPorts
	// suffix keeps the service's ACLs apart from another app's of the same cleaned name.
	suffix string
}

// A ruleWriter renders the rules of one service.
type ruleWriter struct {
	*emitter
	entry *entry
	near  neighbours
	out   rules
}

func (e *emitter) rules(en *entry, near neighbours) rules {
	w := ruleWriter{emitter: e, entry: en, near: near}
	if e.service.Mode == labels.HTTP {
		w.routeAppID()
	}
	if len(e.service.VHosts) == 0 || e.options.NoSharedFrontends {
		return w.out
	}
	w.values["cleanedUpHostname"] = templates.Code(hostACLName(w.service) + w.near.suffix)
	if e.service.Mode == labels.TCP {
		w.routeConnections()
	} else {
		w.routeVHosts()
	}
	return w.out
}

func (w *ruleWriter) routeAppID() {
	const name = "HTTP_FRONTEND_APPID_ACL"
	w.out.appMapped = w.mayMap() && !w.overrides(name)
	if !w.out.appMapped {
		w.values["cleanedUpAppId"] = templates.Code(labels.Clean(w.service.AppID) + w.near.suffix)
		w.out.appID = w.confine(w.with("hostname", allHosts(w.service), name))
	}
}

// routeConnections routes a service in tcp mode, from the frontends that are in that mode
// too. It gets no map entry, because the frontends in http mode read the same map.
func (w *ruleWriter) routeConnections() {
	t := traitsOf(w.service)
	http, https := httpRecipes[t], httpsRecipes[0]
	switch {
	case w.shared.httpInTCP:
		w.out.http = w.runRecipe(http)
	case t&redirect != 0: // this recipe names no backend
		w.out.http = w.runRecipe(httpRecipes[several|redirect])
	}
	if w.shared.httpsInTCP {
		w.out.https = w.runRecipe(https)
	}
	w.out.custom = w.overridesAny(https) || w.shared.httpInTCP && w.overridesAny(http)
}

func (w *ruleWriter) routeVHosts() {
	t := traitsOf(w.service)
	if t == redirect|auth && w.emit(toHTTPS).Text == "" {
		t = auth // with the redirect template empty, that recipe would route without a password
	}
	http, https := httpRecipes[t], httpsRecipes[t&(path|auth)]
	forwarded := t&redirect != 0 && w.options.trustsHeaders()
	if forwarded {
		http = forwardedRecipe(t)
	}
	w.out.custom = w.overridesAny(https) || t&redirect == 0 && w.overridesAny(http) || forwarded && w.overridesAny(httpRecipes[t&^redirect])
	w.out.inVHostMap = w.mayMap() && t&(path|auth) == 0 && !w.out.custom && !slices.ContainsFunc(w.service.VHosts, needsRule)
	w.out.mapped = w.out.inVHostMap && !w.options.MapPaths
	if !w.out.mapped || t&redirect != 0 {
		w.out.http = w.runRecipe(http)
	}
	if forwarded && t&auth != 0 {
		w.onlyIfForwarded(w.out.http)
	}
	if !w.out.mapped {
		w.out.https = w.runRecipe(https)
	}
}

func (w *ruleWriter) mayMap() bool { return w.options.Maps && !w.entry.backendless }

// runRecipe runs a recipe. Its first fragment is empty if nothing comes before the vhosts.
func (w *ruleWriter) runRecipe(r recipe) []conf.Fragment {
	hosts := w.service.VHosts
	fragments := make([]conf.Fragment, 1, 1+len(hosts)+len(r.after))
	if r.before != "" {
		fragments[0] = w.rule(r.before, hosts[0])
	}
	for _, host := range hosts {
		fragments = append(fragments, w.rule(r.each, host))
	}
	for _, name := range r.after {
		fragments = append(fragments, w.rule(name, hosts[0]))
	}
	return fragments
}

func (w *ruleWriter) rule(template, host string) conf.Fragment {
	w.setHost(host, w.near.claimed)
	return w.confine(w.emit(template))
}

func allHosts(s *labels.MarathonService) templates.Value {
	if len(s.VHosts) == 0 {
		return none
	}
	return templates.Text(strings.Join(s.VHosts, ","))
}

func (e *emitter) overridesAny(r recipe) bool {
	return e.overrides(r.before) || e.overrides(r.each) || slices.ContainsFunc(r.after, e.overrides)
}

// confine moves any sections that a fragment opens out of the shared frontend.
// Left there, they would swallow the rules of the apps that follow.
func (w *ruleWriter) confine(f conf.Fragment) conf.Fragment {
	f = w.entry.dropDeadRules(f)
	if w.isStock(f) {
		return f
	}
	kept := conf.Fragment{Origin: f.Origin}
	for _, s := range conf.Sections(f) {
		// The rules are translated again with the whole frontend, which decides their place.
		translated := w.sections(s.Fragments...)
		if s.Kind == "" {
			kept.Text = s.Fragments[0].Text
		} else {
			w.out.sections = append(w.out.sections, translated...)
		}
	}
	return kept
}
