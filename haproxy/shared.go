package haproxy

import (
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// sharedSettings are what the operator's heads mean for every app.
type sharedSettings struct {
	// serverOptions are those of default-server.
	serverOptions []string
	// httpInTCP and httpsInTCP are set if a template has put that frontend in tcp mode.
	httpInTCP, httpsInTCP bool
	// passesTLS is set if the HTTPS frontend hands TLS on to the tasks.
	passesTLS bool
}

// RoutesTCP reports whether a shared frontend can route the vhosts of a service in tcp mode.
// Pass it on as [labels.Options.TCPVHosts].
func (r *Renderer) RoutesTCP() bool { return r.shared.httpInTCP || r.shared.httpsInTCP }

func (r *Renderer) readSharedSettings() sharedSettings {
	var defaults *conf.Section // the last one holds for all that follows the head
	for _, s := range r.head.sections {
		if s.Kind == "defaults" {
			defaults = s
		}
	}
	shared := sharedSettings{serverOptions: defaultServerOptions(defaults)}
	if r.options.NoSharedFrontends {
		return shared
	}
	e := r.newEmitter(nil)
	e.values["sslCerts"] = templates.Code("")
	// The apps' rules go into the last section of a head.
	inTCP := func(template string) (inTCP, terminatesTLS bool) {
		sections := conf.Sections(e.head(template)...)
		if len(sections) == 0 {
			return false, false
		}
		frontend := sections[len(sections)-1]
		for args := range frontend.Directives("bind") {
			terminatesTLS = terminatesTLS || slices.Contains(args, "ssl")
		}
		return modeOf(frontend, modeOf(defaults, labels.TCP)) == labels.TCP, terminatesTLS
	}
	shared.httpInTCP, _ = inTCP("HTTP_FRONTEND_HEAD")
	if !r.options.GroupByVHost { // there, each vhost's own frontend speaks HTTP
		tcp, terminates := inTCP("HTTPS_FRONTEND_HEAD")
		shared.httpsInTCP, shared.passesTLS = tcp, tcp && !terminates
	}
	return shared
}

func modeOf(s *conf.Section, inherited labels.Mode) labels.Mode {
	for args := range s.Directives("mode") {
		inherited = labels.Mode(wordAt(args, 0))
	}
	return inherited
}
