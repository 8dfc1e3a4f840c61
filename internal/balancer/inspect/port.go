package inspect

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

func (e *Explanation) listeners(port int) (sections []*conf.Section) {
	for _, section := range e.doc.Sections {
		if listensOn(section, port) {
			sections = append(sections, section)
		}
	}
	return sections
}

func listensOn(section *conf.Section, port int) bool {
	return slices.ContainsFunc(section.Binds(), func(addr netip.AddrPort) bool { return int(addr.Port()) == port })
}

// The names of the sections that all apps share.
const (
	httpFrontend  = "marathon_http_in"
	httpsFrontend = "marathon_https_in"
	appIDFrontend = "marathon_http_appid_in"
	statsListener = "stats"
)

// port describes each frontend on a port. There can be several, on different
// addresses.
func (e *Explanation) port(port int) {
	var uses []string
	isServicePort := false
	for _, frontend := range e.listeners(port) {
		use, shared := e.shared(frontend)
		if !shared {
			t := e.traceFrom(frontend, request{host: unknown, path: unknown, sni: unknown, tls: max(maybe, truthOf(terminatesTLS(onPort(frontend, port))))})
			// Default rules depend on the path, and the target has none.
			t.undecided = slices.DeleteFunc(t.undecided, func(r rule) bool { return r.Template != "" && e.isDefault(r) })
			use, isServicePort = e.describe(t), true
		}
		uses = append(uses, use)
	}
	if e.sentence = fmt.Sprintf("Port %d %s", port, strings.Join(uses, "; on another address it ")); uses == nil {
		e.sentence = fmt.Sprint("Nothing listens on port ", port, e.doubt(unreadableBinds(e.doc)))
	}
	rivals := e.portRivals(port)
	if e.listRivals(rivals); isServicePort {
		e.doubtWinner(portContenders(rivals))
	}
}

// onPort returns a frontend with only the bind lines of one port, if it has any such.
func onPort(frontend *conf.Section, port int) *conf.Section {
	narrowed := frontend.Edit(func(line string, _ conf.Origin) string {
		if conf.Keyword(line) == "bind" && !listensOn(conf.Sections(conf.Fragment{Text: "frontend f\n" + line})[0], port) {
			return ""
		}
		return line
	})
	if !narrowed.Has("bind") {
		return frontend
	}
	return narrowed
}

// shared describes a frontend that all apps share.
func (e *Explanation) shared(frontend *conf.Section) (use string, shared bool) {
	use, shared = map[string]string{
		httpFrontend:     "is the HTTP frontend, which routes by vhost and path",
		httpsFrontend:    "is the HTTPS frontend, which routes by vhost and path",
		conf.SNIFrontend: "is the HTTPS port, which passes some vhosts' TLS through, and routes the rest by vhost and path",
		appIDFrontend:    "routes by the X-Marathon-App-Id header",
		statsListener:    "is the stats port, with the health check and the status page",
	}[frontend.Name]
	if !shared {
		return "", false
	}
	if frontend.Name == httpsFrontend && e.doc.Mode(frontend) == "tcp" {
		use = "is the HTTPS frontend, which routes by the name in the TLS handshake"
	}
	e.frontend(frontend)
	for _, route := range e.Config.Routes {
		if byID := frontend.Name == appIDFrontend; byID && route.ByAppID {
			e.facts.Row("route", route.AppID, route.Backend)
		} else if !byID && route.ByVHost && frontend.Name != statsListener {
			_, service := e.serviceOf(route.Backend)
			service.ByAppID = false
			e.facts.Row("route", route.AppID, service.ways())
		}
	}
	return use, true
}

func (e *Explanation) frontend(section *conf.Section) {
	var binds []string
	for _, addr := range section.Binds() {
		binds = append(binds, addr.String())
	}
	e.facts.Row("frontend", section.Name+" on "+strings.Join(binds, " "))
}

const noFrontend = "it has no frontend of its own"

// portRivals finds the apps that name a service port and do not listen on it.
func (e *Explanation) portRivals(port int) (rivals []rival) {
	for _, app := range e.Apps {
		for index, defined := range app.Definition.Ports {
			key := fmt.Sprintf("HAPROXY_%d_PORT", index)
			labelled, _ := strconv.Atoi(strings.TrimSpace(app.Definition.Labels[key])) // 0 is no port
			if defined.Service != port && labelled != port {
				continue
			}
			service, why := e.serviceOrReason(app, index)
			switch {
			case why != "":
			case service.Port != port:
				why = fmt.Sprintf("%s moves it to port %d", key, service.Port)
			case len(service.Binds) == 0:
				why = noFrontend
			default:
				continue
			}
			rivals = append(rivals, rival{app, why})
		}
	}
	return rivals
}
