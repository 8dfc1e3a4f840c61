package haproxy

import (
	"maps"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// backend renders the service's backend, or nothing if its head is empty.
func (e *emitter) backend() []*conf.Section {
	s := e.service
	fragments := e.head("BACKEND_HEAD")
	if fragments == nil {
		return nil
	}
	if s.Mode == labels.HTTP {
		fragments = append(fragments, e.httpOptions()...)
	}
	fragments = append(fragments, e.networkRules()...)
	if s.Sticky {
		fragments = append(fragments, e.emit("BACKEND_STICKY_OPTIONS"))
	}
	if s.Awaited {
		fragments = append(fragments, e.serverSettings()...)
	} else {
		fragments = append(fragments, e.servers(s.Servers, fragments)...)
	}
	sections := e.sections(fragments...)
	e.setTimeouts(sections)
	e.checkFixedServers(sections)
	if e.options.RetrySafeRequests {
		e.retrySafeRequests(sections)
	}
	if s.Auth != nil && e.options.StrictAuth {
		e.guard(sections, conf.Directive("http-request auth realm", conf.Quote(s.Auth.Realm), "unless { http_auth(user_"+s.Backend()+") }"))
	}
	if hasRateLimit(s) {
		e.guard(sections, limitRule(s))
	}
	return sections
}

// leadsToTasks picks among the sections of the service's backend; overrides can open several.
func (e *emitter) leadsToTasks(s *conf.Section) bool {
	return s.IsBackend() && (s.Name == e.service.Backend() || s.Has("server") || s.Has("server-template"))
}

// guard adds a rule to each section that leads to the service's
// tasks; overrides can open several. The rule goes first, since an earlier
// `http-request allow` would skip it.
func (e *emitter) guard(sections []*conf.Section, rule string) {
	for i, s := range sections {
		if e.leadsToTasks(s) {
			sections[i] = s.Prepend(rule)
		}
	}
}

// with runs a template while one placeholder has another value.
func (e *emitter) with(placeholder string, value templates.Value, name string) conf.Fragment {
	old, had := e.values[placeholder]
	e.values[placeholder] = value
	f := e.emit(name)
	if had {
		e.values[placeholder] = old
	} else {
		delete(e.values, placeholder)
	}
	return f
}

func (e *emitter) httpOptions() []conf.Fragment {
	var (
		s         = e.service
		fragments []conf.Fragment
	)
	if s.HSTS {
		fragments = append(fragments, e.emit("BACKEND_HSTS_OPTIONS"))
	}
	fragments = append(fragments, e.emit("BACKEND_HTTP_OPTIONS"))
	hostHeader, hostPattern := templates.Code("%[req.fhdr(host)]"), e.values["hostRegex"]
	if len(s.VHosts) == 1 && !isWildcard(s.VHosts[0]) {
		hostHeader, hostPattern = templates.Text(conf.Literal(s.VHosts[0])), templates.Text(s.VHosts[0])
	}
	if s.ProxyPassPath != "" {
		fragments = append(fragments, e.with("hostname", hostHeader, "HTTP_BACKEND_PROXYPASS_GLUE"))
	}
	if s.RevProxyPath != "" { // once for all vhosts, or a relative Location would get the prefix from each
		fragments = append(fragments, e.with("hostname", hostPattern, "HTTP_BACKEND_REVPROXY_GLUE"))
	}
	if s.RedirPath != "" {
		fragments = append(fragments, e.rootRedirects()...)
	}
	return fragments
}

func (e *emitter) rootRedirects() (fragments []conf.Fragment) {
	hosts := e.service.VHosts
	if len(hosts) == 0 {
		hosts = []string{noVHost}
	}
	before := maps.Clone(e.values)
	defer func() { e.values = before }()
	for _, host := range hosts {
		e.setHost(host, nil)
		e.values["hostMatch"] = templates.Code(byHost.test(host, nil))
		fragments = append(fragments, e.emit("HTTP_BACKEND_REDIR"))
	}
	return fragments
}

func (e *emitter) networkRules() []conf.Fragment {
	acl, allowDeny := "HTTP_BACKEND_NETWORK_ALLOWED_ACL", "HTTP_BACKEND_ACL_ALLOW_DENY"
	if e.service.Mode == labels.TCP {
		acl, allowDeny = "TCP_BACKEND_NETWORK_ALLOWED_ACL", "TCP_BACKEND_ACL_ALLOW_DENY"
	}
	var fragments []conf.Fragment
	for _, network := range e.service.AllowedNetworks {
		fragments = append(fragments, e.with("network_allowed", templates.Text(network), acl))
	}
	if fragments == nil {
		return nil
	}
	return append(fragments, e.emit(allowDeny))
}
