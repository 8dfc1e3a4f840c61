package haproxy

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// A checkPlan says how one backend checks its servers, whose tasks may be of several versions.
//
// HAProxy takes a check's port, TLS and pace from each server, and all else from the
// backend. Paths and hosts that differ are therefore looked up in a map, by the server's
// name. A task that differs in more gets no check, which is better than another version's.
type checkPlan struct {
	// shared is the check that the backend's settings are for.
	shared   labels.OwnCheck
	settings []conf.Fragment
	asksHTTP bool
	// runs holds the checks that can run under those settings.
	runs           map[labels.OwnCheck]bool
	serverTemplate string
	// inherited are the options of default-server.
	inherited []string
	// shown is the check that the placeholders hold, if any.
	shown labels.OwnCheck
}

func (e *emitter) checkOf(server labels.Server) labels.OwnCheck {
	return *cmp.Or(server.OwnCheck, &labels.OwnCheck{Check: e.service.Check, CheckHost: e.service.CheckHost})
}

func (e *emitter) asksHTTP(c labels.OwnCheck) bool {
	return e.service.Mode != labels.TCP && !strings.HasSuffix(c.Check.Protocol, "TCP")
}

func (e *emitter) planChecks(servers []labels.Server, before []conf.Fragment) *checkPlan {
	// These do not depend on which tasks are in, or one that comes and goes would take reloads.
	checks := slices.Clone(e.service.OtherChecks)
	if e.service.Check != nil {
		checks = slices.Insert(checks, 0, e.checkOf(labels.Server{}))
	}
	if len(checks) == 0 {
		return &checkPlan{inherited: e.inheritedOptions(before)}
	}
	p := &checkPlan{shared: checks[0], asksHTTP: e.asksHTTP(checks[0]), runs: map[labels.OwnCheck]bool{}}
	template := "BACKEND_TCP_HEALTHCHECK_OPTIONS"
	p.serverTemplate = "BACKEND_SERVER_TCP_HEALTHCHECK_OPTIONS"
	if p.asksHTTP {
		template, p.serverTemplate = "BACKEND_HTTP_HEALTHCHECK_OPTIONS", "BACKEND_SERVER_HTTP_HEALTHCHECK_OPTIONS"
		checks = slices.DeleteFunc(checks, func(c labels.OwnCheck) bool { return !e.asksHTTP(c) })
	}
	render := e.checkRenderer(template, checks, servers)
	settings := render(p.shared)
	shared, requests := readRequest(settings.Text), map[labels.OwnCheck]request{}
	p.runs[p.shared], requests[p.shared] = true, shared
	for _, c := range checks[1:] {
		own := readRequest(render(c).Text)
		if p.runs[c] = own.rest == shared.rest; p.runs[c] {
			requests[c] = own
		}
	}
	p.settings = []conf.Fragment{settings}
	if p.asksHTTP {
		p.settings = append(p.settings, conf.Fragment{Text: e.sendRule(p.shared, requests, servers), Origin: conf.Origin{App: e.service.AppID}})
	}
	p.inherited = e.inheritedOptions(before)
	return p
}

func (e *emitter) inheritedOptions(before []conf.Fragment) []string {
	return append(slices.Clip(e.shared.serverOptions), defaultServerOptions(conf.Sections(before...)...)...)
}

// checkRenderer returns a function that runs the backend's template for one of the checks.
// All get the longest timeout, since the backend has only one.
func (e *emitter) checkRenderer(template string, checks []labels.OwnCheck, servers []labels.Server) func(labels.OwnCheck) conf.Fragment {
	timeout := 0
	for _, c := range checks {
		timeout = max(timeout, c.Check.TimeoutSeconds)
	}
	return func(c labels.OwnCheck) conf.Fragment {
		check := *c.Check
		check.TimeoutSeconds = timeout
		e.setCheck(&check)
		if len(servers) > 0 {
			e.setCheckPort(cmp.Or(servers[0].CheckPort, int(servers[0].Addr.Port())))
		}
		return e.emit(template)
	}
}

// A request is a backend's check settings, split into the URI and the rest. The URI is
// empty, and stays in the rest, if the settings say more of the request than a method and a URI.
type request struct{ uri, rest string }

func readRequest(settings string) (r request) {
	if strings.Contains(settings, "http-check") {
		return request{rest: settings}
	}
	r.rest = conf.EditLines(settings, func(line string) string {
		words := conf.Words(line)
		if last := len(words) - 1; (last == 2 || last == 3) && words[0] == "option" && words[1] == "httpchk" {
			r.uri = words[last]
			return conf.Directive(words[:last]...)
		}
		return line
	})
	return r
}

// sendRule returns the line that gives the backend's check a Host header, or each server
// its own request. It is empty if the template's line is enough.
func (e *emitter) sendRule(shared labels.OwnCheck, requests map[labels.OwnCheck]request, servers []labels.Server) string {
	s, uri := e.service, requests[shared].uri
	if uri == "" {
		if s.CheckHost != "" {
			e.problems = append(e.problems, problem.Warn(s.AppID, s.Label("BACKEND_HEALTHCHECK_HOST"),
				"does nothing, because BACKEND_HTTP_HEALTHCHECK_OPTIONS writes the request itself; put the Host header there, or remove that template"))
		}
		return ""
	}
	var ownURIs, ownHosts bool
	for c, r := range requests {
		ownURIs, ownHosts = ownURIs || r.uri != uri, ownHosts || c.CheckHost != shared.CheckHost
	}
	var rule []string
	if ownURIs {
		rule = append(rule, "uri-lf", e.byServer("uri", servers, func(server labels.Server) string { return requests[e.checkOf(server)].uri }))
	}
	if ownHosts { // without the label, a task gets what Marathon sends
		rule = append(rule, "ver HTTP/1.1 hdr Host", e.byServer("host", servers, func(server labels.Server) string {
			return cmp.Or(e.checkOf(server).CheckHost, server.Addr.String())
		}))
	} else if shared.CheckHost != "" {
		rule = append(rule, "ver HTTP/1.1 hdr Host", conf.Escape(shared.CheckHost, conf.Bare))
	}
	if rule == nil {
		return ""
	}
	return conf.Directive("http-check send", strings.Join(rule, " "))
}

// byServer puts each server's value in the map of checks, and returns the lookup.
func (e *emitter) byServer(what string, servers []labels.Server, value func(labels.Server) string) string {
	suffix := "@" + e.service.Backend() + "/" + what
	for _, server := range servers {
		if value := value(server); value != "" {
			fmt.Fprintln(&e.checkEntries, server.Name+suffix, percentEncode(value))
		}
	}
	return conf.Escape("%[srv_name,concat("+suffix+"),map("+filepath.Join(e.options.Dir, conf.CheckMap)+")]", conf.Bare)
}

// percentEncode hides what no URI may hold, so that a value stays one word of one line.
func percentEncode(uri string) string {
	var out strings.Builder
	for _, c := range []byte(uri) {
		if c <= ' ' || c > '~' || c == '<' {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// withoutCheck turns off the check that a template or a sticky cookie gives every server.
func (p *checkPlan) withoutCheck(options []string) []string {
	options = slices.DeleteFunc(options, func(option string) bool { return option == "check" })
	if slices.Contains(p.inherited, "check") {
		return append(options, "no-check")
	}
	return options
}

func defaultServerOptions(sections ...*conf.Section) (options []string) {
	for _, s := range sections {
		for args := range s.Directives("default-server") {
			options = append(options, args...)
		}
	}
	return options
}

// checkMap joins the entries of all backends. It is usually empty.
func checkMap(apps []*App) conf.Map {
	var text strings.Builder
	for _, app := range apps {
		for _, p := range app.parts {
			text.WriteString(p.checkEntries)
		}
	}
	return conf.Map{Name: conf.CheckMap, Text: text.String()}
}
