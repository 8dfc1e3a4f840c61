package haproxy

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// This file finds the labels that do not do what they ask for. That depends on the
// templates, so it reads what those have rendered.

// checkLabels runs the checks that no task has a part in.
func (e *emitter) checkLabels(en *entry, backend []*conf.Section) {
	if en.backendless {
		e.checkBackendless()
		return
	}
	e.checkPaths(en)
	e.checkRewrites()
	e.checkTLS()
	e.checkHTTP2()
	e.checkACME()
	e.checkPassthrough()
	e.checkShare(en)
	e.checkNetworks(backend)
	if e.customised || e.global("BACKEND_HEAD").Overridden() || e.overrides("BACKEND_HEAD") {
		e.checkOverruled(en, fragmentsOf(backend))
	}
}

func (e *emitter) warnOfLabel(name, message string) {
	e.problems = append(e.problems, problem.Warn(e.service.AppID, e.service.Label(name), message))
}

// checkPaths reports the prefixes that no request has. A template may test them
// in another way, such as with path_reg.
func (e *emitter) checkPaths(en *entry) {
	s := e.service
	prefixes, _, plain := conf.PathPrefixes(s.Path)
	if len(s.Path) == 0 || !plain || !anyHolds(en.routing(), "path_beg"+joined(" ", s.Path[:1])) {
		return
	}
	var dead []string
	for _, prefix := range prefixes {
		if flaw := flawOf(prefix); flaw != "" {
			dead = append(dead, problem.Quote(prefix)+" "+flaw)
		}
	}
	if len(prefixes) == 0 {
		dead = []string{problem.Quote(strings.Join(s.Path, " ")) + " names no path; add one, as in -i /api"}
	}
	report := problem.Warn
	if len(dead) >= len(prefixes) {
		report = problem.Outage
	}
	if len(dead) > 0 {
		e.problems = append(e.problems, report(s.AppID, s.Label("PATH"), dead[0]))
	}
}

// flawOf says why a prefix will not match, or returns "".
func flawOf(prefix string) string {
	switch {
	case strings.HasPrefix(prefix, "-"):
		return "is read as a path; put flags first"
	case !strings.HasPrefix(prefix, "/"):
		return "never matches, because every path starts with a slash; write " + problem.Quote("/"+strings.TrimLeft(prefix, "^*/"))
	case strings.Contains(prefix, "?"):
		return "never matches, because the query is no part of the path; drop it"
	case strings.Contains(prefix, ",/"), strings.HasSuffix(prefix, ","):
		return "matches only paths with that comma; separate prefixes with spaces"
	case strings.HasSuffix(prefix, "*"):
		return "matches only paths with that star; a prefix needs no wildcard"
	}
	return ""
}

func (e *emitter) checkRewrites() {
	s := e.service
	if s.Mode != labels.HTTP {
		return
	}
	stock := func(name string) bool { return !e.template(e.origin(name)).Overridden() }
	if p := s.ProxyPassPath; p != "" && p[0] != '/' && stock("HTTP_BACKEND_PROXYPASS_GLUE") {
		e.warnOfLabel("HTTP_BACKEND_PROXYPASS_PATH", problem.Quote(p)+" is never stripped, because every path starts with a slash; write "+problem.Quote("/"+p))
	}
	if p := s.RevProxyPath; p != "" && p[0] != '/' && !strings.Contains(p, "://") && stock("HTTP_BACKEND_REVPROXY_GLUE") {
		e.warnOfLabel("HTTP_BACKEND_REVPROXY_PATH", problem.Quote(p)+" makes redirects relative to the page that sends them; write "+problem.Quote("/"+p))
	}
	if s.RedirPath == "/" && stock("HTTP_BACKEND_REDIR") {
		e.warnOfLabel("HTTP_BACKEND_REDIR", `"/" redirects to itself without end; name another path`)
	}
}

// checkTLS reports the TLS settings that seem to be meant for a vhost, but apply only to the service port.
func (e *emitter) checkTLS() {
	s := e.service
	if len(s.VHosts) == 0 || len(e.shared.certs) == 0 || e.options.GroupByVHost {
		return
	}
	const grouped = "run the balancer with --group-https-by-vhost"
	for _, cert := range s.SSLCerts {
		if cert := filepath.Clean(cert); !slices.Contains(e.shared.certs, cert) && !slices.Contains(e.shared.certs, filepath.Dir(cert)) {
			e.warnOfLabel("SSL_CERT", problem.Quote(cert)+" is served only on the service port, and not for the vhost; add it to --ssl-certs, or "+grouped)
		}
	}
	if i := slices.Index(s.BindOptions, "verify"); i >= 0 && wordAt(s.BindOptions, i+1) == "required" {
		e.warnOfLabel("BIND_OPTIONS", `"verify required" guards only the service port, so the vhost needs no client certificate; `+grouped)
	}
}

// checkNetworks reports a list of allowed networks that no rule enforces.
func (e *emitter) checkNetworks(backend []*conf.Section) {
	networks := e.service.AllowedNetworks
	if len(networks) == 0 {
		return
	}
	for _, s := range backend {
		for line := range s.Lines() {
			if endsRequest(line) {
				return
			}
		}
	}
	e.overruled("BACKEND_NETWORK_ALLOWED_ACL", strings.Join(networks, " "),
		e.origin(strings.ToUpper(string(e.service.Mode))+"_BACKEND_ACL_ALLOW_DENY"), "a rule that refuses other clients")
}

// A trace is what a label leaves in the config, unless an override drops it.
type trace struct {
	label, value string
	// text is looked for in fragments. Without any, that part of the config was dropped on purpose.
	text      string
	fragments []conf.Fragment
	// templates is part of the names of those that should write the text, and fix is what they lack.
	templates, fix string
}

func (e *emitter) traces(en *entry, backend []conf.Fragment) []trace {
	s, port := e.service, fragmentsOf(en.frontend)
	if e.options.GroupByVHost && len(s.VHosts) > 0 || !anyHolds(port, "bind") {
		port = nil // the vhost's frontend takes the labels, or no port is open
	}
	first := func(words []string) string { return wordAt(words, 0) }
	all := []trace{
		{"SSL_CERT", first(s.SSLCerts), first(s.SSLCerts), port, "FRONTEND_HEAD", "{sslCert}"},
		{"BIND_OPTIONS", strings.Join(s.BindOptions, " "), first(s.BindOptions), port, "FRONTEND_HEAD", "{bindOptions}"},
	}
	if s.BindAddr != "*" {
		all = append(all, trace{"BIND_ADDR", s.BindAddr, s.BindAddr, port, "FRONTEND_HEAD", "{bindAddr}"})
	}
	if first(s.Balance) != "roundrobin" {
		all = append(all, trace{"BALANCE", strings.Join(s.Balance, " "), first(s.Balance), backend, "BACKEND_HEAD", "`balance {balance}`"})
	}
	for _, rules := range [][]conf.Fragment{en.rules.http, en.rules.https} {
		if !anyHolds(rules, "use_backend") {
			continue
		}
		all = append(all, trace{"PATH", strings.Join(s.Path, " "), wordAt(s.Path, max(0, len(s.Path)-1)), rules, "PATH", "{path}"})
		if s.Auth != nil && !anyHolds(rules, "redirect") {
			all = append(all, trace{"AUTH", s.Auth.Realm + ":" + s.Auth.User + ":…", "http_auth", slices.Concat(rules, backend), "AUTH", "an http_auth test"})
		}
	}
	return all
}

// checkOverruled reports the labels that an override leaves out of the config.
func (e *emitter) checkOverruled(en *entry, backend []conf.Fragment) {
	for _, t := range e.traces(en, backend) {
		if t.value == "" || anyHolds(t.fragments, conf.Escape(t.text, conf.Bare)) || anyHolds(t.fragments, t.text) {
			continue
		}
		if i := slices.IndexFunc(t.fragments, func(f conf.Fragment) bool { return strings.Contains(f.Template, t.templates) && !e.isStock(f) }); i >= 0 {
			e.overruled(t.label, t.value, t.fragments[i].Origin, t.fix)
		}
	}
}

func (e *emitter) overruled(label, value string, by conf.Origin, fix string) {
	e.warnOfLabel(label, fmt.Sprintf("%s has no effect, because %s leaves it out; add %s there",
		problem.Quote(value), cmp.Or(by.Label, "HAPROXY_"+by.Template), fix))
}

// checkSticky reports server lines that lack their cookies.
func (e *emitter) checkSticky(p part) {
	s := e.service
	if s.Sticky && s.Mode == labels.HTTP && e.customised && slices.ContainsFunc(p.backend, lacksCookies) {
		e.overruled("STICKY", "true", e.origin("BACKEND_SERVER_OPTIONS"), "{cookieOptions}")
	}
}

// checkUnused reports the template labels that the service was not rendered from.
func (e *emitter) checkUnused(p part) {
	s := e.service
	for name := range s.Templates {
		// Whether vhosts are routed at all is not the app's choice.
		if !e.used[name] && !p.used[name] && hasDirective(s.Templates[name]) && !e.options.NoSharedFrontends {
			e.warnOfLabel(name, quoteConfig(s.Templates[name])+
				" does nothing, because this service is not rendered from that template; --longhelp says which one applies")
		}
	}
}

// lacksCookies reports whether a backend sets a cookie for which its servers have no value.
func lacksCookies(backend *conf.Section) bool {
	has := func(keyword, word string) bool {
		return slices.ContainsFunc(slices.Collect(backend.Directives(keyword)), func(args []string) bool { return slices.Contains(args, word) })
	}
	return backend.Has("server") && has("cookie", "insert") && !has("cookie", "dynamic") && !has("server", "cookie")
}

var cryptHash = regexp.MustCompile(`^(\$[0-9a-z]+\$.+|[./0-9A-Za-z]{13})$`)

// checkAuth reports an AUTH label that lets nobody in, or leaves the service port unprotected.
func (e *emitter) checkAuth(userlist []*conf.Section) {
	s := e.service
	if hash := s.Auth.Hash; (!cryptHash.MatchString(hash) || strings.HasPrefix(hash, "$apr1$")) && readsAsHash(userlist, hash) {
		e.warnOfLabel("AUTH", "the password is plain text or not a crypt hash, so no login succeeds; `openssl passwd -6` makes a hash")
	}
	switch {
	case e.options.StrictAuth && s.Mode != labels.HTTP:
		e.problems = append(e.problems, problem.Fail(s.AppID, s.Label("AUTH"),
			"--strict-auth cannot ask for a password in tcp mode; set "+s.Label("MODE")+" to http, or remove the label"))
	case !e.options.StrictAuth && len(s.VHosts) == 0:
		e.warnOfLabel("AUTH", "guards only vhosts, so the service port is open; set "+s.Label("VHOST")+", or run the balancer with --strict-auth")
	}
}

// readsAsHash is false for a password that an override gives as insecure-password.
func readsAsHash(userlist []*conf.Section, password string) bool {
	for _, s := range userlist {
		for args := range s.Directives("user") {
			if i := slices.Index(args, "password"); i >= 0 && wordAt(args, i+1) == password {
				return true
			}
		}
	}
	return false
}
