package haproxy

import (
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// traits are what decides which templates route a service's vhosts.
type traits uint8

const (
	several traits = 1 << iota // more than one vhost
	path
	auth
	redirect
)

// A recipe names templates: those run before the vhosts, for each, and after them.
type recipe struct {
	before, each string
	after        []string
}

const (
	hostACL      = "HTTP_FRONTEND_ACL_ONLY"
	pathACL      = "HTTP_FRONTEND_ACL_ONLY_WITH_PATH"
	pathAuthACLs = "HTTP_FRONTEND_ACL_ONLY_WITH_PATH_AND_AUTH"
	toHTTPS      = "BACKEND_REDIRECT_HTTP_TO_HTTPS"
	pathToHTTPS  = "BACKEND_REDIRECT_HTTP_TO_HTTPS_WITH_PATH"
)

var httpRecipes = map[traits]recipe{
	0:           {each: "HTTP_FRONTEND_ACL"},
	auth:        {each: "HTTP_FRONTEND_ACL_WITH_AUTH"},
	path:        {each: "HTTP_FRONTEND_ACL_WITH_PATH"},
	path | auth: {each: "HTTP_FRONTEND_ACL_WITH_AUTH_AND_PATH"},

	redirect:               {each: "HTTP_FRONTEND_ACL", after: []string{toHTTPS}},
	redirect | auth:        {each: "HTTP_FRONTEND_ACL", after: []string{toHTTPS}},
	redirect | path:        {each: hostACL, after: []string{pathACL, pathToHTTPS}},
	redirect | path | auth: {each: hostACL, after: []string{pathACL, pathToHTTPS}},

	several:               {"", hostACL, []string{"HTTP_FRONTEND_ROUTING_ONLY"}},
	several | auth:        {"", hostACL, []string{"HTTP_FRONTEND_ROUTING_ONLY_WITH_AUTH"}},
	several | path:        {pathACL, hostACL, []string{"HTTP_FRONTEND_ROUTING_ONLY_WITH_PATH"}},
	several | path | auth: {pathAuthACLs, hostACL, []string{"HTTP_FRONTEND_ROUTING_ONLY_WITH_PATH_AND_AUTH"}},

	several | redirect:               {"", hostACL, []string{toHTTPS}},
	several | redirect | auth:        {"", hostACL, []string{toHTTPS}},
	several | redirect | path:        {pathACL, hostACL, []string{pathToHTTPS}},
	several | redirect | path | auth: {pathAuthACLs, hostACL, []string{pathToHTTPS}},
}

var httpsRecipes = map[traits]recipe{
	0:           {each: "HTTPS_FRONTEND_ACL"},
	auth:        {each: "HTTPS_FRONTEND_ACL_WITH_AUTH"},
	path:        {before: "HTTPS_FRONTEND_ACL_ONLY_WITH_PATH", each: "HTTPS_FRONTEND_ACL_WITH_PATH"},
	path | auth: {before: "HTTPS_FRONTEND_ACL_ONLY_WITH_PATH", each: "HTTPS_FRONTEND_ACL_WITH_AUTH_AND_PATH"},
}

func traitsOf(s *labels.MarathonService) (t traits) {
	for trait, has := range map[traits]bool{
		several: len(s.VHosts) > 1, path: len(s.Path) > 0, auth: s.Auth != nil, redirect: s.RedirectToHTTPS,
	} {
		if has {
			t |= trait
		}
	}
	return t
}

// rules are a service's lines in the frontends that it shares with others.
type rules struct {
	http []conf.Fragment
	// https starts with what its vhosts share, and has one more fragment for each.
	https []conf.Fragment
	appID conf.Fragment
	// sections are those that its templates opened, which cannot stay among the rules.
	sections []*conf.Section

	// mapped and appMapped are set when map entries stand in for rules.
	mapped, appMapped bool
	// custom is set when labels have replaced the rules, so that we cannot tell what they match.
	custom bool
}

// neighbours is what other apps change about a service's rules. It is rarely anything.
type neighbours struct {
	claimed claimedPorts
	// suffix keeps the service's ACLs apart from another app's of the same cleaned name.
	suffix string
}

func (e *emitter) rules(en *entry, near neighbours) rules {
	var (
		r rules
		s = e.service
	)
	shared := func(name string) conf.Fragment {
		if name == "" {
			return conf.Fragment{}
		}
		return e.confine(en.routed(e.emit(name)), &r)
	}
	if s.Mode == labels.HTTP {
		const name = "HTTP_FRONTEND_APPID_ACL"
		if r.appMapped = e.options.Maps && !en.backendless && !e.overrides(name); !r.appMapped {
			e.values["cleanedUpAppId"] = templates.Code(labels.Clean(s.AppID) + near.suffix)
			r.appID = e.confine(en.routed(e.with("hostname", allHosts(s), name)), &r)
		}
	}
	if len(s.VHosts) == 0 || e.options.NoSharedFrontends {
		return r
	}
	e.values["cleanedUpHostname"] = templates.Code(hostACLName(s) + near.suffix)
	cook := func(steps recipe) []conf.Fragment {
		e.setHost(s.VHosts[0], near.claimed)
		fragments := []conf.Fragment{shared(steps.before)}
		for _, host := range s.VHosts {
			e.setHost(host, near.claimed)
			fragments = append(fragments, shared(steps.each))
		}
		e.setHost(s.VHosts[0], near.claimed)
		for _, name := range steps.after {
			fragments = append(fragments, shared(name))
		}
		return fragments
	}
	t := traitsOf(s)
	if t == redirect|auth && e.emit(toHTTPS).Text == "" {
		t = auth // that recipe routes without a password, and counts on the redirect
	}
	http, https := httpRecipes[t], httpsRecipes[t&(path|auth)]
	r.custom = e.overridesAny(https) || t&redirect == 0 && e.overridesAny(http)
	r.mapped = e.options.Maps && t&(path|auth) == 0 && !r.custom && !en.backendless && !slices.ContainsFunc(s.VHosts, needsRule)
	if !r.mapped || t&redirect != 0 {
		r.http = cook(http)
	}
	if !r.mapped {
		r.https = cook(https)
	}
	return r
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

// confine moves the sections that a fragment opens out of the shared frontend,
// where they would take in the rules of the apps that follow.
func (e *emitter) confine(f conf.Fragment, r *rules) conf.Fragment {
	if e.isStock(f) {
		return f
	}
	kept := conf.Fragment{Origin: f.Origin}
	for _, s := range conf.Sections(f) {
		// The rules are translated again with the whole frontend, which decides their place.
		translated := e.sections(s.Fragments...)
		if s.Kind == "" {
			kept.Text = s.Fragments[0].Text
		} else {
			r.sections = append(r.sections, translated...)
		}
	}
	return kept
}
