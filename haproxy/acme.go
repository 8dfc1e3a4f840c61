package haproxy

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// With an ACME account, the HTTP frontend answers the challenges of the hosts in the ACMEMap,
// and the HTTPS frontend serves the certificates in the ACMECertList. Neither line names a host,
// so hosts and their certificates come and go without a reload.

// ACMECerts is what decides which certificate a host with the ACME label gets.
type ACMECerts struct {
	// Issued has the file of each certificate that the authority has issued, by host.
	Issued map[string]string
	// OwnNames are the names in the operator's certificates, which win.
	OwnNames []string
}

func (a ACMECerts) equal(b ACMECerts) bool {
	return maps.Equal(a.Issued, b.Issued) && slices.Equal(a.OwnNames, b.OwnNames)
}

// challengeRule works on every balancer with the same account key, whichever has ordered.
func (o Options) challengeRule() string {
	return conf.Directive("http-request return status 200 content-type text/plain lf-string",
		"'%[path,field(-1,/)]."+conf.Escape(o.ACMEThumbprint, conf.SingleQuoted)+"'",
		`if { path_reg '^/\.well-known/acme-challenge/[A-Za-z0-9_-]+$' }`,
		"{ "+byHost.fetch()+",map("+conf.Escape(filepath.Join(o.Dir, ACMEMap), conf.Bare)+") -m found }")
}

// withChallenges puts that rule ahead of all that could redirect or ask for a password.
func (l *layout) withChallenges(http []*conf.Section) []*conf.Section {
	if l.options.ACMEThumbprint != "" && len(http) > 0 && !l.renderer.shared.httpInTCP {
		http[len(http)-1] = withFirstRules(http[len(http)-1], l.options.challengeRule())
	}
	return http
}

// acmeCertList returns the words that add the issued certificates to the shared HTTPS frontend.
// A frontend of one vhost gets just its own instead, or each would load those of all.
func (o Options) acmeCertList() string {
	if o.ACMEThumbprint == "" || o.GroupByVHost {
		return ""
	}
	return " crt-list " + conf.Quote(filepath.Join(o.Dir, ACMECertList))
}

// whyNoACME says why no host can get a certificate, or is empty. bare is the config without apps.
func (o Options) whyNoACME(bare *conf.Document) string {
	has := func(text string) bool {
		return slices.ContainsFunc(bare.Sections, func(s *conf.Section) bool { return s.Contains(text) })
	}
	switch {
	case o.ACMEThumbprint == "":
		return "this balancer runs without --acme-email; ask its operator, or remove the label"
	case !slices.ContainsFunc(bare.Sections, func(s *conf.Section) bool { return s.Contains(ACMEMap) && bare.Mode(s) == string(labels.HTTP) }):
		return "the challenges need the shared HTTP frontend, in http mode; ask the operator to change HAPROXY_HTTP_FRONTEND_HEAD"
	case !o.GroupByVHost && !has(ACMECertList):
		return "the shared HTTPS frontend would not serve the certificate; ask the operator to use {sslCerts} in HAPROXY_HTTPS_FRONTEND_HEAD"
	}
	return ""
}

// acmeName returns the name to order for a vhost, or else why there is none.
func acmeName(vhost string) (name, whyNot string) {
	name, _, _ = strings.Cut(vhost, ":")
	_, notAnAddress := netip.ParseAddr(name)
	switch {
	case isWildcard(vhost):
		return "", "is a wildcard, which no HTTP challenge can prove; list the names, or add a certificate for it to --ssl-certs"
	case notAnAddress == nil, !isKeyHost(name), len(name) > maxACMEName:
		return "", fmt.Sprintf("is not a host name of at most %d characters; add a certificate for it to --ssl-certs", maxACMEName)
	}
	return name, ""
}

// maxACMEName leaves room in a file's name for the ending, also while the file is being written.
const maxACMEName = 200

// checkACME reports the vhosts that get no certificate, though the label asks for one.
func (e *emitter) checkACME() {
	switch s := e.service; {
	case !s.ACME || len(s.VHosts) == 0:
	case s.Mode != labels.HTTP:
		e.warnOfLabel("ACME", "does nothing in tcp mode, where the task presents the certificate; set "+s.Label("MODE")+" to http, or remove the label")
	case e.shared.whyNoACME != "":
		e.warnOfLabel("ACME", "no certificate is ordered: "+e.shared.whyNoACME)
	default:
		for _, vhost := range s.VHosts {
			if _, whyNot := acmeName(vhost); whyNot != "" {
				e.warnOfLabel("ACME", problem.Quote(vhost)+" gets no certificate, since it "+whyNot)
			}
		}
	}
}

// acmeHosts returns the hosts that need a certificate from the authority, each with the first service that asks.
func (l *layout) acmeHosts() map[string]*labels.MarathonService {
	if l.renderer.shared.whyNoACME != "" {
		return nil
	}
	own, hosts := map[string]bool{}, map[string]*labels.MarathonService{}
	for _, name := range l.machine.ACME.OwnNames {
		own[strings.ToLower(name)] = true
	}
	for _, p := range l.routed {
		for _, vhost := range p.service.VHosts {
			if l.options.GroupByVHost && len(p.service.SSLCerts) > 0 {
				own[vhost] = true
			}
			if p.service.ACME && p.service.Mode == labels.HTTP {
				name, _ := acmeName(vhost)
				hosts[name] = cmp.Or(hosts[name], p.service)
			}
		}
	}
	maps.DeleteFunc(hosts, func(name string, _ *labels.MarathonService) bool {
		_, domain, _ := strings.Cut(name, ".")
		return name == "" || own[name] || own["*."+domain]
	})
	return hosts
}

// issuedFor returns the file of a host's certificate from the authority, or "".
func (l *layout) issuedFor(host string) string {
	if l.acme[host] == nil {
		return ""
	}
	return l.machine.ACME.Issued[host]
}

// acmeMaps returns the hosts, each with its app and label, and the certificates that they have so far.
func (l *layout) acmeMaps() []conf.Map {
	var hosts, certs strings.Builder
	for _, host := range slices.Sorted(maps.Keys(l.acme)) {
		fmt.Fprintln(&hosts, host, l.acme[host].AppID, l.acme[host].Label("ACME"))
		if file := l.issuedFor(host); listable(file) && !l.options.GroupByVHost {
			fmt.Fprintln(&certs, file)
		}
	}
	return []conf.Map{{Name: ACMEMap, Text: hosts.String()}, {Name: ACMECertList, Text: certs.String()}}
}
