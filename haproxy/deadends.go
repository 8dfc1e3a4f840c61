package haproxy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// This file finds the overrides that HAProxy accepts, but that leave a service's
// requests with no server or no route. It reads what they have rendered.

// checkServers reports a backend that has no server for the service's tasks.
func (e *emitter) checkServers(p part) {
	if !e.customised {
		return
	}
	if i := slices.IndexFunc(p.backend, answers); i >= 0 {
		e.checkServersPlace(p, p.backend[i])
		return
	}
	const fix = "it replaces each server's whole line, so start it with `server {serverName} {host_ipv4}:{port}`"
	if origin := e.origin("BACKEND_SERVER_OPTIONS"); hasDirective(e.template(origin).String()) {
		e.unusable(origin, e.quote(origin)+" leaves the backend with no server, so requests get a 503; "+fix)
	} else {
		e.warn(origin, "is empty, so there is no server and requests get a 503; "+fix)
	}
}

// checkServersPlace reports an override that opens another section before the servers,
// so that the service's own backend stays empty.
func (e *emitter) checkServersPlace(p part, other *conf.Section) {
	if other.Name == p.name {
		return
	}
	targets := map[string]bool{p.name: true}
	for _, f := range p.routing() {
		for target := range targetsOf(f.Text) {
			targets[target] = true
		}
	}
	reached := func(s *conf.Section) bool { return answers(s) && (targets[s.Name] || s.Has("bind")) }
	if slices.ContainsFunc(p.backend, func(s *conf.Section) bool { return s.Name == p.name }) && !slices.ContainsFunc(p.backend, reached) {
		origin := other.Fragments[0].Origin
		e.outage(origin, e.quote(origin)+" opens a section that takes in the servers, and no rule leads there; open `backend {backend}` last")
	}
}

// routing returns all that the service has in frontends.
func (en *entry) routing() []conf.Fragment {
	return slices.Concat(fragmentsOf(en.frontend), en.rules.http, en.rules.https, []conf.Fragment{en.rules.appID})
}

// answers reports whether a backend has servers, or is meant to answer without any.
func answers(backend *conf.Section) bool {
	for line, origin := range backend.Lines() {
		switch keyword := conf.Keyword(line); {
		case keyword == "server", keyword == "server-template", keyword == "dispatch":
			return true
		case origin.Template == "BACKEND_SERVER_OPTIONS" && (endsRequest(line) || strings.HasPrefix(keyword, "error")):
			return true // it takes the place of the servers
		case endsRequest(line) && !isConditional(line) && !strings.HasSuffix(origin.Template, "_ALLOW_DENY"):
			return true
		}
	}
	return backend.Has("option", "transparent") || backend.Has("stats")
}

// endsRequest reports whether a line has HAProxy itself answer or refuse requests.
func endsRequest(line string) bool {
	words := conf.RawWords(line)
	action := wordAt(words, 1)
	switch wordAt(words, 0) {
	case "redirect", "block":
		return true
	case "tcp-request":
		action = wordAt(words, 2)
	case "http-request":
	default:
		return false
	}
	return slices.Contains([]string{"redirect", "return", "deny", "reject", "tarpit", "silent-drop", "use-service"}, action)
}

func isConditional(line string) bool {
	return slices.ContainsFunc(conf.RawWords(line), func(word string) bool { return word == "if" || word == "unless" })
}

// routes reports whether the fragments send requests anywhere, or answer them.
func routes(fragments []conf.Fragment) bool {
	for _, f := range fragments {
		for line := range strings.Lines(f.Text) {
			switch conf.Keyword(line) {
			case "use_backend", "default_backend", "server":
				return true
			}
			if endsRequest(line) || strings.Contains(line, " set-var") { // a head may route by the variable
				return true
			}
		}
	}
	return false
}

// checkRoutes reports the ways to the service that lead nowhere.
func (e *emitter) checkRoutes(en *entry) {
	if !e.customised && !en.backendless {
		return
	}
	port := fragmentsOf(en.frontend)
	if en.backendless {
		// A head that has failed drops the backend too.
		if head := e.origin("BACKEND_HEAD"); len(port)+len(en.rules.http) > 0 && !routes(en.routing()) && e.template(head).String() == "" {
			e.warn(head, "is empty, so there is no backend and requests get a 503; "+
				"to hide the port, set its ENABLED label to false")
		}
		return
	}
	if port != nil {
		e.checkPort(en.frontend)
	}
	e.checkRules("the vhost over HTTP", en.rules.http)
	e.checkRules("the vhost over HTTPS", en.rules.https)
	e.checkRules("the app id", []conf.Fragment{en.rules.appID})
}

func (e *emitter) checkPort(frontend []*conf.Section) {
	switch glue := e.origin("FRONTEND_BACKEND_GLUE"); {
	case !slices.ContainsFunc(frontend, func(s *conf.Section) bool { return s.Has("bind") }):
		head := frontend[0].Fragments[0].Origin
		e.warn(head, e.quote(head)+" has no bind line, so the service port is closed; "+
			"add `bind {bindAddr}:{servicePort}`, or leave the template empty to close the port on purpose")
	case routes(fragmentsOf(frontend)):
	case hasDirective(e.template(glue).String()):
		e.unrouted(glue, "the service port")
	default:
		e.warn(glue, "is empty, so the service port is open but leads nowhere; to close it, leave FRONTEND_HEAD empty")
	}
}

// checkRules takes an empty template as the wish to have no such route.
func (e *emitter) checkRules(what string, rules []conf.Fragment) {
	var last conf.Origin
	for _, f := range rules {
		switch {
		case f.Template == "" || e.isStock(f):
		case !hasDirective(f.Text):
			return
		default:
			last = f.Origin
		}
	}
	if last.Template != "" && !routes(rules) {
		e.unrouted(last, what)
	}
}

// unrouted is only a warning for a global template, since the service has other routes.
func (e *emitter) unrouted(origin conf.Origin, what string) {
	e.outage(origin, fmt.Sprintf("%s does not route %s; it replaces the default, so it needs a `use_backend {backend}` line of its own",
		e.quote(origin), what))
}

// reportUnreachable warns of each service that empty templates have left without any
// route. Other templates may name its backend, so only the layout can tell.
func (l *layout) reportUnreachable() {
	var named map[string]string
	for _, p := range l.placed {
		if p.frontend != nil || p.backendless || p.rules.mapped || p.byAppID && p.rules.appMapped || routes(p.routing()) ||
			slices.ContainsFunc(p.backend, func(s *conf.Section) bool { return s.Has("bind") }) {
			continue
		}
		if named == nil {
			named = l.missingBackends(nil)
		}
		if _, ok := named[p.name]; ok {
			continue
		}
		if p.service.PortName != "" {
			l.warn(p.service, "PORT", "the service has no service port, and no rule of a shared frontend leads to it; give it a port with this label")
		} else {
			origin := l.renderer.newEmitter(p.service).origin("FRONTEND_HEAD")
			l.Problems = append(l.Problems, problem.Warn(origin.App, cmp.Or(origin.Label, "HAPROXY_"+origin.Template),
				"is empty, and no other rule leads to the backend "+p.name+"; give the port a vhost, or set "+p.service.Label("ENABLED")+" to false"))
		}
	}
}
