package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/templates"
)

func (e *Explanation) url(target Target) {
	u, secure := target.url, target.url.Scheme == "https"
	frontend, caveat := e.frontendFor(target)
	if frontend == nil {
		e.sentence = u.String() + " is refused: nothing listens on its port" + e.doubt(unreadableBinds(e.doc))
		e.listRivals(slices.Concat(e.portRivals(portOf(target)), e.hostRivals(u, nil)))
		return
	}
	if frontend.Name == appIDFrontend || frontend.Name == statsListener {
		e.port(portOf(target))
		return
	}
	if terminatesTLS(onPort(frontend, portOf(target))) != secure && (!secure || e.doc.Mode(frontend) == "http") {
		e.sentence = fmt.Sprintf("%s fails: port %d does not speak %s", u, portOf(target), strings.ToUpper(u.Scheme))
		e.frontend(frontend)
		return
	}
	r := request{host: known(u.Host), path: known(u.EscapedPath()), tls: truthOf(secure)}
	if _, err := netip.ParseAddr(u.Hostname()); err != nil { // clients send no address as SNI
		r.sni = known(strings.ToLower(u.Hostname()))
	}
	t := e.traceFrom(frontend, r)
	if slices.ContainsFunc(t.decisive, func(r rule) bool { return r.Label == "" }) && t.frontend.Has("acl", conf.SplitACL) {
		t.split = e.splitFor(t.backend, u)
	}
	if e.running != nil && t.decrypted {
		e.certificate(onPort(t.frontend, portOf(target)), u.Hostname(), r.sni.text)
	}
	e.sentence = u.String() + " " + e.describe(t) + caveat
	if secure && !t.decrypted && t.backend != nil && !t.garbled {
		e.facts.Row("note", "the balancer passes TLS through, so the task presents the certificate")
	}
	if t.mayBeProxied {
		e.facts.Row("note", "this is for a client that connects directly; one behind --trusted-proxies has the address and scheme that its proxy tells")
	}
	if t.reply == nil && t.backend != nil && t.path.found == yes && t.path != r.path {
		e.facts.Row("note", "the task gets the path "+t.path.text)
	}
	rivals := e.portRivals(portOf(target))
	if e.listRivals(rivals); !slices.Contains([]string{httpFrontend, httpsFrontend, conf.SNIFrontend}, frontend.Name) {
		e.doubtWinner(portContenders(rivals))
		return
	}
	e.listRivals(e.hostRivals(u, t))
	e.doubtWinner(e.contenders(e.winnerOf(t), u))
}

func portOf(target Target) int {
	if target.url.Scheme == "https" {
		return cmp.Or(target.port, 443)
	}
	return cmp.Or(target.port, 80)
}

// frontendFor finds the frontend that a URL arrives at. If neither the config
// nor an app uses the URL's port, we assume that it belongs to a proxy in front
// of the balancer.
func (e *Explanation) frontendFor(target Target) (_ *conf.Section, caveat string) {
	port := portOf(target)
	listeners := e.listeners(port)
	if addr, err := netip.ParseAddr(target.url.Hostname()); err == nil {
		for _, section := range listeners {
			if slices.Contains(section.Binds(), netip.AddrPortFrom(addr, uint16(port))) {
				return section, ""
			}
		}
	}
	switch {
	case len(listeners) > 1:
		return listeners[0], ", if its host has the address of " + listeners[0].Name
	case len(listeners) == 1:
		return listeners[0], ""
	case target.port != 0 && len(e.portRivals(port)) > 0:
		return nil, ""
	case target.port != 0:
		caveat = fmt.Sprintf(", if port %d is forwarded to the %s frontend", port, strings.ToUpper(target.url.Scheme))
	}
	if target.url.Scheme == "https" {
		return cmp.Or(sectionNamed(e.doc, conf.SNIFrontend, "frontend"), sectionNamed(e.doc, httpsFrontend, "frontend")), caveat
	}
	return sectionNamed(e.doc, httpFrontend, "frontend"), caveat
}

func (e *Explanation) traceFrom(frontend *conf.Section, r request) *trace {
	e.frontend(frontend)
	r.maps = e.doc.Maps
	t := &trace{request: r, doc: e.doc}
	t.walk(frontend)
	if t.reply != nil && t.reply.readsRouteMap() {
		_, service := e.serviceOf(conf.ParseRouteValue(t.route.value)[conf.RouteRedirector])
		t.reply.App = service.App
	}
	return t
}

// describe lists the facts of a trace, and returns what happens to its request.
func (e *Explanation) describe(t *trace) (result string) {
	if t.challenge != nil {
		result = "asks for a password, then "
		e.facts.Row("rule", e.quote(*t.challenge))
	}
	for _, r := range t.decisive {
		e.facts.Row("rule", e.quote(r))
	}
	if t.reply != nil {
		e.facts.Row("rule", e.quote(*t.reply))
	}
	if t.followsRouteMap() {
		e.facts.Row("entry", t.route.key+" "+t.route.value+" in "+t.route.file)
	}
	switch {
	case t.reply != nil:
		result += t.reply.effect()
	case t.garbled:
		result += "fails: its TLS " + e.describeBackend(t.backend) + " undecrypted, and that backend wants plain HTTP"
	case t.split != nil:
		result += e.describeSplit(*t.split)
	case t.backend != nil:
		result += e.describeBackend(t.backend)
	case e.doc.Mode(t.frontend) == "tcp":
		result += "matches no rule, so HAProxy closes the connection"
	default:
		result += "matches no rule, so HAProxy answers 503"
	}
	if len(t.networks) > 0 {
		result += ", for clients in " + strings.Join(t.networks, " ") + " only"
	}
	return result + e.doubt(slices.Concat(t.unknown, t.undecided))
}

// doubt lists the lines that may change the answer, and returns the end of its sentence.
func (e *Explanation) doubt(lines []rule) string {
	if len(lines) == 0 {
		return ""
	}
	listed := map[string]bool{}
	for _, r := range lines {
		if text := e.quote(r); !listed[text] {
			listed[text] = true
			e.facts.Row("unsure", text)
		}
	}
	e.facts.Row("note", "a line marked unsure depends on something that the target does not include, or only HAProxy can evaluate it")
	return ", unless a custom rule decides otherwise"
}

func (e *Explanation) describeBackend(backend *conf.Section) string {
	result, _ := e.describeAndCount(backend)
	return result
}

// describeAndCount also returns how many of the backend's servers take requests.
func (e *Explanation) describeAndCount(backend *conf.Section) (result string, servers int) {
	app, service := e.serviceOf(backend.Name)
	if app == nil {
		result = "goes to the backend " + backend.Name
		if e.running != nil && e.running.Build == nil { // the last good config has no apps
			e.facts.Row("backend", backend.Name)
		} else {
			e.facts.Row("backend", backend.Name+", which belongs to no app that is served")
		}
		servers = e.servers(backend, nil, "")
	} else {
		result, servers = "goes to "+service.App, e.backend(service)
		e.facts.Problems(e.shownProblems(app))
	}
	if servers == 0 {
		result += ", which has no task in service"
	}
	return result, servers
}

// effect describes a rule that makes HAProxy answer the request itself.
func (r rule) effect() string {
	effect := "is refused"
	switch i := slices.IndexFunc(r.action, func(word string) bool { return word == "scheme" || word == "location" || word == "prefix" }); {
	case r.action[0] == "return" || r.action[0] == "use-service":
		effect = "is answered by HAProxy itself"
	case i >= 0 && i+1 < len(r.action):
		effect = "is redirected to " + r.action[i+1]
	}
	if r.App != "" {
		effect += " by " + r.App
	}
	return effect
}

// mapFolder is the temporary folder in a rule that reads one of our maps.
var mapFolder = regexp.MustCompile(`(map(?:_beg)?\()[^()]*/`)

// quote returns the text of a rule. For a custom rule it adds the label or
// template that it comes from.
func (e *Explanation) quote(r rule) string {
	text := logging.RedactConfig(mapFolder.ReplaceAllString(r.text, "$1"))
	if app := e.appOf(r.App); app != nil {
		for _, s := range app.Services {
			if s.Auth != nil {
				text = strings.ReplaceAll(text, s.Auth.Hash, logging.Mask)
			}
		}
	}
	switch {
	case r.Label != "":
		return fmt.Sprintf("%s (%s of %s)", text, r.Label, r.App)
	case !e.isDefault(r):
		return fmt.Sprintf("%s (template HAPROXY_%s)", text, r.Template)
	}
	return text
}

// isDefault reports whether a rule is as our default templates write it.
func (e *Explanation) isDefault(r rule) bool {
	_, fromTemplate := templates.Lookup(r.Template)
	return r.Label == "" && (!fromTemplate || !e.options.Templates.Get(r.Template).Overridden())
}

var vhostLabel = regexp.MustCompile(`^HAPROXY_(0|[1-9][0-9]*)_VHOST$`)

// hostRivals finds the apps whose labels name a URL's host, other than the one
// that gets it. It reads the labels as written, since a mistake in them is the
// most likely reason. t is nil if the URL reaches no frontend.
func (e *Explanation) hostRivals(u *url.URL, t *trace) (rivals []rival) {
	for _, app := range e.Apps {
		for _, key := range slices.Sorted(maps.Keys(app.Definition.Labels)) {
			vhosts := matchingVHosts(app.Definition.Labels[key], u)
			m := vhostLabel.FindStringSubmatch(key)
			if len(vhosts) == 0 || m == nil && !hasProblemWith(app, key) {
				continue
			}
			why := key + " names this host, but is not a vhost label"
			if m != nil {
				index, _ := strconv.Atoi(m[1]) // one that overflows is past the last port
				why = e.whyNotChosen(app, index, vhosts, u, t)
			}
			if why != "" {
				rivals = append(rivals, rival{app, why})
			}
		}
	}
	return rivals
}

func hasProblemWith(app *pipeline.App, key string) bool {
	return slices.ContainsFunc(app.Problems, func(p problem.Problem) bool { return p.Label == key })
}

// matchingVHosts returns the items of a label's value that seem to mean a URL's
// host.
func matchingVHosts(value string, u *url.URL) (vhosts []string) {
	host := strings.ToLower(u.Hostname())
	for vhost := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(value, ",", " "))) {
		name := vhost
		if _, rest, hasScheme := strings.Cut(name, "://"); hasScheme {
			name = rest
		}
		name, _, _ = strings.Cut(name, "/")
		name = (&url.URL{Host: name}).Hostname()
		if name == host || strings.HasPrefix(name, "*.") && strings.HasSuffix(host, name[1:]) {
			vhosts = append(vhosts, vhost)
		}
	}
	return vhosts
}

// whyNotChosen says why a port with a matching vhost does not get the request.
// It returns "" if the port does get it.
func (e *Explanation) whyNotChosen(app *pipeline.App, index int, vhosts []string, u *url.URL, t *trace) string {
	service, why := e.serviceOrReason(app, index)
	portless := func(vhost string) bool { return (&url.URL{Host: vhost}).Port() == "" }
	fitsPort := func(vhost string) bool { return portless(vhost) || strings.HasSuffix(vhost, ":"+u.Port()) }
	switch {
	case why != "":
		return why
	case t != nil && t.split != nil && t.split.Has(service.Backend):
		return ""
	case t != nil && e.running != nil && slices.Contains(e.contenders(e.winnerOf(t), u), service.App):
		return "the route stays with " + e.winnerOf(t) + ", which is serving it"
	case t == nil || len(service.VHosts) == 0:
		return "no shared frontend leads to it"
	case t.backend != nil && t.backend.Name == service.Backend:
		return ""
	case service.Custom:
		return "its custom rules do not take this request"
	case !hasPrefix(service.Path, u.EscapedPath()):
		return "it takes only the paths " + strings.Join(service.Path, " ")
	case t.reply != nil && t.reply.App == service.App:
		return ""
	case !slices.ContainsFunc(vhosts, fitsPort), t.backend == nil && t.reply == nil:
		return "its vhost " + strings.Join(vhosts, " ") + " does not match this request"
	}
	return e.whyOutranked(service, vhosts, t)
}

func (e *Explanation) whyOutranked(service Service, vhosts []string, t *trace) string {
	if t.backend == nil {
		return "HAProxy runs redirects and refusals before any routing rule"
	}
	_, winner := e.serviceOf(t.backend.Name)
	switch {
	case !slices.ContainsFunc(vhosts, func(vhost string) bool { return slices.Contains(winner.VHosts, vhost) }) && !winner.Custom:
		return "its vhost " + strings.Join(vhosts, " ") + " yields to a more exact one"
	case e.routes.byBackend[service.Backend].Mapped && !e.routes.byBackend[winner.Backend].Mapped:
		return "it is in the vhost map, which is tried later"
	case e.routes.byBackend[winner.Backend].Mapped && !e.routes.byBackend[service.Backend].Mapped:
		return "the vhost map is tried before its rule"
	case service.Weight == winner.Weight:
		return fmt.Sprintf("its rule comes later: both have weight %d, and ties go by app id", service.Weight)
	}
	return fmt.Sprintf("its rule comes later: it has weight %d, against %d", service.Weight, winner.Weight)
}

// hasPrefix reports whether a PATH label may match a path. If we cannot tell,
// it returns true.
func hasPrefix(words []string, path string) bool {
	prefixes, anyCase, plain := conf.PathPrefixes(words)
	return !plain || slices.ContainsFunc(prefixes, func(prefix string) bool { return matches("beg", path, prefix, anyCase) == yes })
}
