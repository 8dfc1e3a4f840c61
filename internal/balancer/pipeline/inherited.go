package pipeline

import (
	"net/netip"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// Inherited is what the config of an earlier run tells about the cluster.
type Inherited struct {
	// Serving is set if it has a server for any task.
	Serving bool
	agents  map[string]netip.Addr
}

// ReadInherited reads a config, which may be nil.
func ReadInherited(doc *conf.Document) Inherited {
	e := Inherited{agents: map[string]netip.Addr{}}
	if doc == nil {
		return e
	}
	for _, section := range doc.Sections {
		for args := range section.Directives("server") {
			if len(args) < 2 {
				continue
			}
			addr, err := netip.ParseAddrPort(args[1])
			if err != nil {
				continue
			}
			e.Serving = true
			if host, named := strings.CutSuffix(args[0], labels.ServerName("", addr)); named {
				e.agents[strings.Clone(host)] = addr.Addr()
			}
		}
	}
	return e
}

// Address returns what an agent's name resolved to then, if it is known.
func (e Inherited) Address(host string) netip.Addr { return e.agents[labels.Clean(host)] }
