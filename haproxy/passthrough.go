package haproxy

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// While a service has SSL_PASSTHROUGH, a frontend in tcp mode takes the HTTPS port and reads
// each connection's SNI. It hands all other names to the HTTPS frontend, with the client's address.
const (
	sniFrontend = conf.SNIFrontend
	terminator  = "marathon_tls_terminate"
)

// socketOptions are the options of a bind line that belong to the port and not to TLS,
// each with the number of its arguments.
var socketOptions = map[string]int{
	"accept-netscaler-cip": 1, "accept-proxy": 0, "backlog": 1, "defer-accept": 0, "interface": 1, "mss": 1, "namespace": 1,
	"shards": 1, "tcp-ut": 1, "tfo": 0, "thread": 1, "transparent": 0, "v4v6": 0, "v6only": 0,
}

// splitBind returns a bind line without its TLS options, and those options.
func splitBind(line string) (port []string, tls string) {
	words := conf.RawWords(line)
	port, words = slices.Clip(words[:min(2, len(words))]), words[min(2, len(words)):]
	for len(words) > 0 {
		arguments, forPort := socketOptions[words[0]]
		n := min(1+arguments, len(words))
		if forPort {
			port = append(port, words[:n]...)
		} else {
			tls += " " + words[0]
		}
		words = words[n:]
	}
	return port, tls
}

// whyNoPassthrough says why the HTTPS port cannot hand TLS on, or is empty. bare is the config without apps.
func (o Options) whyNoPassthrough(bare *conf.Document, shared sharedSettings) string {
	if o.GroupByVHost && !o.NoSharedFrontends || shared.passesTLS {
		return ""
	}
	sections := (sharedHead{name: httpsHead}).sectionsIn(bare)
	if len(sections) == 0 {
		return "this balancer has no shared HTTPS frontend; use the service port"
	}
	https, options := sections[len(sections)-1], map[string]bool{}
	for line := range https.Lines() {
		if conf.Keyword(line) == "bind" {
			_, tls := splitBind(line)
			options[tls] = true
		}
	}
	const fix = "; ask the operator to change HAPROXY_" + httpsHead
	switch {
	case shared.httpsInTCP:
		return "the HTTPS frontend terminates all TLS in tcp mode" + fix
	case len(options) != 1 || !slices.Contains(bindWords(https), "ssl") || https.Has(".if"):
		return "the bind lines of the HTTPS frontend must all have the same TLS options, and no .if" + fix
	case hasOwnConnectionRules(https):
		return "the `tcp-request connection` rules of the HTTPS frontend would no longer see the client, unlike `tcp-request session`" + fix
	}
	return ""
}

func hasOwnConnectionRules(s *conf.Section) bool {
	return slices.ContainsFunc(slices.Collect(s.Directives("tcp-request")), func(args []string) bool {
		return wordAt(args, 0) == "connection" && !slices.Contains(args, conf.ProxyACL)
	})
}

func (e *emitter) checkPassthrough() {
	if s := e.service; s.Passthrough && len(s.VHosts) > 0 && e.shared.whyNoPassthrough != "" {
		e.warnOfLabel("SSL_PASSTHROUGH", "has no effect, because "+e.shared.whyNoPassthrough)
	}
}

// passes reports whether the layout has to hand on the service's TLS. A frontend that passes all of it needs no help.
func (l *layout) passes(p *placement) bool {
	return p.service.Passthrough && !p.backendless && l.renderer.shared.whyNoPassthrough == "" && !l.renderer.shared.passesTLS
}

// separatePassthrough leaves each vhost either to the services that pass TLS through or to
// those that do not, since that is decided before a path is known. The main cluster decides, then a holder, or else the first rule.
func (l *layout) separatePassthrough() {
	if !slices.ContainsFunc(l.routed, l.passes) {
		return
	}
	deciders, claims := map[string]*placement{}, map[string]int{}
	for _, p := range l.routed {
		held := map[string]bool{}
		for r := range p.routes() {
			held[r.host] = held[r.host] || l.machine.Holders.Routes[r.key()] == p.service.AppID
		}
		for _, host := range p.service.VHosts {
			if claim := 1 + 2*one(p.isMain()) + one(held[host]); claim > claims[host] {
				deciders[host], claims[host] = p, claim
			}
		}
	}
	for _, p := range l.routed {
		kept := slices.DeleteFunc(slices.Clone(p.service.VHosts), func(host string) bool {
			decider := deciders[host]
			if l.passes(decider) == l.passes(p) {
				return false
			}
			l.warn(p.service, "VHOST", fmt.Sprintf("%s stays with %s, since a vhost's TLS is either passed through or terminated; "+
				"give one of them another vhost", problem.Quote(host), decider.service.AppID))
			return true
		})
		if len(kept) < len(p.service.VHosts) {
			s := *p.service
			s.VHosts = kept
			l.narrow(p, &s)
		}
	}
	l.dropUnrouted()
}

// sniTargets returns the backend of each vhost that is passed through. It adds the terminator
// for each other vhost that one of their wildcards covers, since the closer match wins.
func (l *layout) sniTargets() map[string]string {
	targets, domains := map[string]string{}, map[string]bool{}
	for _, p := range l.routed {
		for _, host := range p.service.VHosts {
			if !l.passes(p) || !isKeyHost(host) {
				continue
			}
			if targets[host] = cmp.Or(targets[host], p.name); isWildcard(host) {
				domains[domainOf(host)] = true
			}
		}
	}
	for _, p := range l.routed {
		if len(domains) == 0 || p.service.Mode != labels.HTTP {
			continue
		}
		for _, vhost := range p.service.VHosts {
			for domain := range domainsAbove(vhost) {
				if host := withoutPort(vhost); domains[domain] && isKeyHost(host) {
					targets[host] = cmp.Or(targets[host], terminator)
				}
			}
		}
	}
	return targets
}

// behindSNIFrontend moves the HTTPS frontend, which is the last of the sections, off its port.
func (l *layout) behindSNIFrontend(https []*conf.Section) []*conf.Section {
	targets := l.sniTargets()
	if l.passesTLS = len(targets) > 0; len(https) == 0 || !l.passesTLS && !l.machine.Holders.PassesTLS {
		return https
	}
	// The old worker still hands its last connections to the socket, so that stays for one more reload.
	l.contested = l.contested || !l.passesTLS
	var binds, socket string
	last := len(https) - 1
	https[last] = https[last].Edit(func(line string, origin conf.Origin) string {
		if conf.Keyword(line) != "bind" || origin.Template != httpsHead {
			return line
		}
		port, tls := splitBind(line)
		if binds += conf.Directive(port...); l.passesTLS {
			line = ""
		}
		if socket == "" { // abstract sockets are machine-wide, and so is the port that this one is named after
			socket = "abns@" + terminator + "_" + shortHash(binds)
			line += conf.Directive("bind", socket, "accept-proxy"+tls)
		}
		return line
	})
	if !l.passesTLS {
		return https
	}
	return append(https, l.sniSections(targets, binds, socket)...)
}

func (l *layout) sniSections(targets map[string]string, binds, socket string) []*conf.Section {
	lookup := "req.ssl_sni,lower,map(" + conf.Escape(filepath.Join(l.options.Dir, PassthroughMap), conf.Bare) + ")"
	text := "\nfrontend " + sniFrontend + "\n" + binds + "  mode tcp\n  tcp-request inspect-delay 5s\n" +
		"  tcp-request content accept if { req.ssl_hello_type 1 }\n" + conf.Directive("use_backend %["+lookup+"] if {", lookup, "-m found }")
	var entries strings.Builder
	for _, host := range slices.SortedFunc(maps.Keys(targets), exactFirst) {
		if isWildcard(host) {
			text += passRule(host, targets[host])
		} else {
			fmt.Fprintln(&entries, host, targets[host])
		}
	}
	l.routeMaps[PassthroughMap] = entries.String()
	// The HTTPS frontend logs these connections, and its timeouts end them.
	text += "  default_backend " + terminator + "\n\nbackend " + terminator + "\n  mode tcp\n  timeout tunnel " + longestTimeout + "\n" +
		"  tcp-request content set-log-level silent\n" + conf.Directive("server https", socket, "send-proxy-v2")
	return conf.Sections(conf.Fragment{Text: text})
}

func passRule(vhost, backend string) string {
	return conf.Directive("use_backend", backend, "if {", byClientHello.test(vhost, nil), "}")
}
