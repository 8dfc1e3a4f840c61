package haproxy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// Behind trusted proxies, each listener first makes the client's address the request's
// source. All that reads the source then needs no change: networks, limits and the log.

// maxProxies is how many trusted proxies in a row are seen through. HAProxy has no loops.
const maxProxies = 3

// forwardedHTTPS holds for a request whose TLS a trusted proxy has terminated.
const forwardedHTTPS = "{ var(txn.marathon_lb_proto) -m str https }"

// trustsHeaders is false with the PROXY protocol, whose proxies pass a client's headers on unread.
func (o Options) trustsHeaders() bool { return len(o.TrustedProxies) > 0 && !o.ProxyProtocol }

func (o Options) proxyList() conf.Map {
	var list strings.Builder
	for _, network := range o.TrustedProxies {
		fmt.Fprintln(&list, network)
	}
	return conf.Map{Name: ProxyList, Text: list.String()}
}

// proxyRules returns the first lines of any listener, and the first http-request rules of one in http mode.
func (o Options) proxyRules() (connection, request string) {
	list := "-f " + conf.Quote(filepath.Join(o.Dir, ProxyList))
	drop := func(header string, condition ...string) string {
		return conf.Directive(append([]string{"http-request del-header", header}, condition...)...)
	}
	if o.ProxyProtocol {
		return conf.Directive("acl", conf.ProxyACL, "src", list) + conf.Directive("tcp-request connection expect-proxy layer4 if", conf.ProxyACL),
			drop("X-Forwarded-For") + drop("X-Forwarded-Proto")
	}
	// The client is the last address that is not a proxy's. It may have written those before it itself.
	request = conf.Directive("http-request set-var(txn.marathon_lb_peer) src")
	condition := "if " + conf.ProxyACL
	for hop := 1; hop <= maxProxies; hop++ {
		address := fmt.Sprintf("req.hdr(x-forwarded-for,-%d),ltrim([),field(1,])", hop) // also [IPv6]:port
		request += conf.Directive("http-request set-src", address, condition)
		condition += " { " + address + " -m ip " + list + " }"
	}
	return conf.Directive("acl", conf.ProxyACL, "var(txn.marathon_lb_peer) -m ip", list), request +
		drop("X-Forwarded-For") + // `option forwardfor` writes it anew, with just the client
		drop("X-Forwarded-Proto", "unless", conf.ProxyACL) +
		conf.Directive("http-request set-var(txn.marathon_lb_proto) req.hdr(x-forwarded-proto,1),lower if", conf.ProxyACL)
}

// trustProxies edits the sections of a whole config in place.
func (o Options) trustProxies(sections []*conf.Section) {
	if len(o.TrustedProxies) == 0 {
		return
	}
	connection, request := o.proxyRules()
	editListeners(sections, func(s *conf.Section, isHTTP bool) *conf.Section {
		if isHTTP {
			s = withFirstRules(s, request)
		}
		if isHTTP && o.trustsHeaders() {
			s = s.Edit(spareForwardedHTTPS)
		}
		return s.Prepend(connection)
	})
}

// spareForwardedHTTPS keeps a redirect of plain requests from looping, whichever template has written it.
func spareForwardedHTTPS(line string, _ conf.Origin) string {
	const plain = "!{ ssl_fc }"
	if !strings.Contains(line, "ssl_fc }") {
		return line
	}
	words := conf.RawWords(line)
	if !slices.Contains(words[:min(2, len(words))], "redirect") {
		return line
	}
	return strings.NewReplacer(
		" "+plain, " "+plain+" !"+forwardedHTTPS,
		" unless { ssl_fc }", " unless "+forwardedHTTPS+" || { ssl_fc }",
	).Replace(conf.Directive(words...))
}

// withForwardedProto has the default BACKEND_HTTP_OPTIONS pass on what a trusted proxy has said.
func (o Options) withForwardedProto(text string) string {
	if !o.trustsHeaders() {
		return text
	}
	return strings.Replace(text, "if { ssl_fc }", "if { ssl_fc } !{ req.hdr(x-forwarded-proto) -m found }", 1) +
		conf.Directive("http-request set-header X-Forwarded-Port 443 if", forwardedHTTPS, "!{ ssl_fc }")
}

// forwardedRecipe is for a service that redirects, behind a proxy that ends TLS. Its
// requests then arrive at the HTTP frontend, which must route them and ask for their password.
func forwardedRecipe(t traits) recipe {
	r, redirects := httpRecipes[t&^redirect], httpRecipes[t].after
	r.after = append(slices.Clip(r.after), redirects[len(redirects)-1])
	return r
}

// onlyIfForwarded keeps default rules from asking for a password over plain HTTP, ahead of the redirect.
func (w *ruleWriter) onlyIfForwarded(rules []conf.Fragment) {
	if slices.ContainsFunc(rules[:len(rules)-1], func(f conf.Fragment) bool { return !w.isDefault(f) }) {
		return
	}
	for i := range rules[:len(rules)-1] { // the last is the redirect
		rules[i].Text = conf.EditLines(rules[i].Text, func(line string) string {
			if conf.Keyword(line) == "acl" {
				return line
			}
			return strings.TrimSuffix(line, "\n") + " " + forwardedHTTPS + "\n"
		})
	}
}
