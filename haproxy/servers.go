package haproxy

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// servers renders the health check options, and a line for each server. before is the rest of the backend.
func (e *emitter) servers(servers []labels.Server, before []conf.Fragment) []conf.Fragment {
	checks := e.planChecks(servers, before)
	fragments := slices.Grow(append(checks.settings, e.loadCA()...), len(servers))
	for _, server := range servers {
		line := e.serverLine(server, checks)
		if server.DrainOrdered { // an order holds even if a template leaves out {otherOptions}
			line = editServers(line, disabled)
		}
		fragments = append(fragments, line)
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
		}}, nil)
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
	e.checkEntries.Reset()
	return slices.DeleteFunc(one, func(f conf.Fragment) bool { return !slices.Contains(other, f) })
}

func (e *emitter) serverLine(server labels.Server, checks *checkPlan) conf.Fragment {
	const name = "BACKEND_SERVER_OPTIONS"
	e.setServer(server)
	own := e.checkOf(server)
	switch {
	case checks.shared.Check == nil:
		return e.withTransport(e.emit(name), server, checks)
	case !checks.runs[own]:
		return e.withTransport(editServers(e.emit(name), checks.withoutCheck), server, checks)
	}
	port := cmp.Or(server.CheckPort, own.Check.Port)
	if own != checks.shown {
		checks.shown = own
		e.setCheck(own.Check)
	}
	e.setCheckPort(port)
	check := e.emit(checks.serverTemplate)
	if options := strings.TrimSpace(check.Text); options != "" {
		e.values["healthCheckOptions"] = templates.Code(" " + options)
	}
	line := e.emit(name)
	// The line comes from two templates. Record the one that is more likely to be
	// at fault if HAProxy refuses it.
	if line.Label == "" && check.Label != "" || e.isStock(line) && !e.isStock(check) {
		line.Origin = check.Origin
	}
	line = e.withTransport(line, server, checks)
	if checks.asksHTTP && strings.HasSuffix(own.Check.Protocol, "HTTPS") {
		onServedPort := port == 0 || port == int(server.Addr.Port())
		line = editServers(line, func(options []string) []string { return e.withTLSCheck(options, checks.inherited, onServedPort) })
	}
	return line
}

// editServers changes the options of a fragment's server lines.
func editServers(f conf.Fragment, change func(options []string) []string) conf.Fragment {
	f.Text = conf.EditLines(f.Text, func(line string) string {
		const before = 3 // the keyword, the name and the address
		words := conf.RawWords(line)
		if len(words) < before || words[0] != "server" {
			return line
		}
		return conf.Directive(slices.Concat(words[:before], change(words[before:]))...)
	})
	return f
}

func disabled(options []string) []string {
	return append(slices.DeleteFunc(options, func(option string) bool { return option == "enabled" || option == "disabled" }), "disabled")
}

// withTLSCheck adapts a server's options to an HTTPS health check. HAProxy checks over
// TLS by itself only if the server has `ssl`, and the check has no port of its own.
func (e *emitter) withTLSCheck(options, inherited []string, onServedPort bool) []string {
	has := serverOptions(slices.Concat(inherited, options)).has
	switch s := e.service; {
	case onServedPort && !has("ssl"):
		if !s.Awaited { // its servers are made up
			e.warnOfLabel("BACKEND_PROTO", "the port has an HTTPS health check, so it speaks TLS, but HAProxy sends it plain HTTP; "+
				"set this label to `https`, or "+s.Label("MODE")+" to tcp")
		}
		return options
	case !has("check") || !has("port") || has("check-ssl", "no-check-ssl"):
		return options
	case has("ssl", "verify"): // verify applies to requests too, so it stays as it is
		return append(options, "check-ssl")
	}
	return append(options, "check-ssl", "verify", "none") // Marathon verifies no certificate either
}
