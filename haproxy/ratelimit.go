package haproxy

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// Each service with a rate limit counts its clients in a table of its own. The tables are in a
// peers section, because that is how an old worker hands its counts to the new one.
const limitTables = "marathon_lb_limits"

// limitedClients is how many clients a table holds. It forgets the oldest for a new one.
const limitedClients = "100k"

func hasRateLimit(s *labels.MarathonService) bool {
	return s.RateLimit.Requests > 0 && s.Mode == labels.HTTP
}

// limitRule takes the last of HAProxy's three counters, which templates are least likely to use.
func limitRule(s *labels.MarathonService) string {
	return conf.Directive("http-request track-sc2 src table", limitTables+"/"+s.Backend()) +
		conf.Directive(fmt.Sprintf("http-request return status 429 content-type text/plain string \"Too many requests\\n\" hdr Retry-After %d if { %s gt %d }",
			s.RateLimit.Per/time.Second, conf.RateFetch, s.RateLimit.Requests))
}

// limitSections returns the tables, or nothing if no service has a limit.
func (l *layout) limitSections() []*conf.Section {
	var tables []conf.Fragment
	for _, p := range l.placed {
		if s := p.service; hasRateLimit(s) && !p.backendless {
			seconds := s.RateLimit.Per / time.Second
			tables = append(tables, conf.Fragment{Origin: conf.Origin{App: s.AppID}, Text: conf.Directive(fmt.Sprintf(
				"table %s type ipv6 size %s expire %ds store http_req_rate(%ds)", p.name, limitedClients, 2*seconds, seconds))})
		}
	}
	if tables == nil {
		return nil
	}
	head := l.renderer.head
	bind := []string{"bind", conf.Quote("unix@" + filepath.Join(filepath.Dir(head.places.AdminSocket), "peers.sock")), "mode 600"}
	for _, owner := range []string{"user", "uid"} { // that of the workers
		if name := head.global(owner); name != "" {
			bind = append(bind, owner, conf.Quote(name))
		}
	}
	// HAProxy sets that variable to its own name, so a head's own peers keep working.
	peers := "\npeers " + limitTables + "\n" + conf.Directive(bind...) + conf.Directive(`server "${HAPROXY_LOCALPEER}"`)
	return conf.Sections(append([]conf.Fragment{{Text: peers}}, tables...)...)
}
