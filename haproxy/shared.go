package haproxy

import (
	"path/filepath"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// sharedSettings are what the operator's heads mean for every app.
type sharedSettings struct {
	defaults []*conf.Section
	// serverOptions are those of default-server.
	serverOptions []string
	// certs are the files and folders of the HTTPS frontend, if they are known.
	certs []string
	// httpInTCP and httpsInTCP are set if a template has put that frontend in tcp mode.
	httpInTCP, httpsInTCP bool
	// passesTLS is set if the HTTPS frontend hands TLS on to the tasks.
	passesTLS bool
	// httpsLacksHTTP2 is set if the HTTPS frontend ends TLS, and does not offer HTTP/2.
	httpsLacksHTTP2 bool
	// These say why a label has no effect, and are empty if it has.
	whyNoACME, whyNoPassthrough string
}

// RoutesTCP reports whether a shared frontend can route the vhosts of a service in tcp mode.
// Pass it on as [labels.Options.TCPVHosts].
func (r *Renderer) RoutesTCP() bool { return r.shared.httpInTCP || r.shared.httpsInTCP }

// sharedSettingsOf reads the config that has no apps.
func (r *Renderer) sharedSettingsOf(bare *conf.Document) sharedSettings {
	shared := sharedSettings{defaults: r.head.defaults(), certs: r.sharedCertsOf(bare), whyNoACME: r.options.whyNoACME(bare)}
	for _, s := range r.head.sections {
		if s.Kind == "defaults" { // the last one holds for the apps
			shared.serverOptions = defaultServerOptions(s)
		}
	}
	// The apps' rules go into the last section of a head.
	for _, s := range (sharedHead{name: "HTTP_FRONTEND_HEAD"}).sectionsIn(bare) {
		shared.httpInTCP = bare.Mode(s) == string(labels.TCP)
	}
	for _, s := range (sharedHead{name: httpsHead}).sectionsIn(bare) {
		shared.httpsInTCP = bare.Mode(s) == string(labels.TCP)
		shared.passesTLS = shared.httpsInTCP && !slices.Contains(bindWords(s), "ssl")
		shared.httpsLacksHTTP2 = slices.Contains(bindWords(s), "ssl") && !offersHTTP2(bindWords(s))
	}
	shared.whyNoPassthrough = r.options.whyNoPassthrough(bare, shared)
	return shared
}

// sharedCertsOf returns the files and folders of the HTTPS frontend, or nil if they are not all known.
func (r *Renderer) sharedCertsOf(bare *conf.Document) (certs []string) {
	for _, s := range (sharedHead{name: httpsHead}).sectionsIn(bare) {
		words := bindWords(s)
		for i, word := range words {
			switch file := filepath.Clean(wordAt(words, i+1)); {
			case word == "crt":
				certs = append(certs, file)
			case word == "crt-list" && filepath.Base(file) == CertList:
				certs = append(certs, r.options.SSLCerts...)
			case word == "crt-list" && filepath.Base(file) != ACMECertList:
				return nil
			}
		}
	}
	return certs
}
