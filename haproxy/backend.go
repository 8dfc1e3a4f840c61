package haproxy

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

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
		fragments = append(fragments, e.servers(s.Servers)...)
	}
	sections := e.sections(fragments...)
	if s.Auth != nil && e.options.StrictAuth {
		e.requireAuth(sections)
	}
	return sections
}

// requireAuth adds an auth rule to each section that leads to the service's
// tasks; overrides can open several. The rule goes first, since an earlier
// `http-request allow` would skip it.
func (e *emitter) requireAuth(sections []*conf.Section) {
	name := e.service.Backend()
	rule := conf.Directive("http-request auth realm", conf.Quote(e.service.Auth.Realm), "unless { http_auth(user_"+name+") }")
	for i, s := range sections {
		if s.IsBackend() && (s.Name == name || s.Has("server")) {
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

// servers renders the health check options and a line for each server.
func (e *emitter) servers(servers []labels.Server) []conf.Fragment {
	s := e.service
	fragments := make([]conf.Fragment, 0, len(servers)+1)
	backendCheck, serverCheck := "BACKEND_HTTP_HEALTHCHECK_OPTIONS", "BACKEND_SERVER_HTTP_HEALTHCHECK_OPTIONS"
	if s.Check != nil {
		if s.Mode == labels.TCP || strings.HasSuffix(s.Check.Protocol, "TCP") {
			backendCheck, serverCheck = "BACKEND_TCP_HEALTHCHECK_OPTIONS", "BACKEND_SERVER_TCP_HEALTHCHECK_OPTIONS"
		}
		if len(servers) > 0 {
			e.setCheckPort(cmp.Or(servers[0].CheckPort, int(servers[0].Addr.Port())))
		}
		fragments = append(fragments, e.emit(backendCheck))
	}
	for _, server := range servers {
		fragments = append(fragments, e.serverLine(server, serverCheck))
	}
	return fragments
}

// serverSettings renders what the first server will bring into a backend besides
// its own line, so that it can be added without a reload. It tries two made-up
// servers, and leaves out a template whose text tells them apart.
func (e *emitter) serverSettings() []conf.Fragment {
	try := func(n byte) []conf.Fragment {
		addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, n}), uint16(n))
		host := addr.Addr().String()
		fragments := e.servers([]labels.Server{{
			Name: labels.ServerName(host, addr), ID: int(n), Host: host, Addr: addr,
			CheckPort: cmp.Or(e.service.AwaitedCheckPort, int(n)),
		}})
		last := &fragments[len(fragments)-1]
		last.Text = conf.EditLines(last.Text, func(line string) string {
			if conf.Keyword(line) == "server" {
				return ""
			}
			return line
		})
		return fragments
	}
	one, other := try(1), try(2)
	return slices.DeleteFunc(one, func(f conf.Fragment) bool { return !slices.Contains(other, f) })
}

func (e *emitter) serverLine(server labels.Server, checkTemplate string) conf.Fragment {
	const name = "BACKEND_SERVER_OPTIONS"
	e.setServer(server)
	if e.service.Check == nil {
		return e.emit(name)
	}
	e.setCheckPort(cmp.Or(server.CheckPort, e.service.Check.Port))
	check := e.emit(checkTemplate)
	if options := strings.TrimSpace(check.Text); options != "" {
		e.values["healthCheckOptions"] = templates.Code(" " + options)
	}
	line := e.emit(name)
	// The line comes from two templates. Record the one that is more likely to be
	// at fault if HAProxy refuses it.
	if line.Label == "" && check.Label != "" || e.isStock(line) && !e.isStock(check) {
		line.Origin = check.Origin
	}
	return line
}
