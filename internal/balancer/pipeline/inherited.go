package pipeline

import (
	"net/netip"
	"strings"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// Inherited is what the config of an earlier run tells about one cluster.
type Inherited struct {
	// Serving is set if it has a server for any of its tasks.
	Serving bool
	cluster string
	agents  map[string]netip.Addr
	// servers holds the apps that have a task at each address, by the AppPart of their backends.
	servers map[netip.AddrPort][]string
}

// ReadInherited reads a config, which may be nil, for the cluster of that name.
func ReadInherited(doc *conf.Document, cluster string) Inherited {
	e := Inherited{cluster: cluster, agents: map[string]netip.Addr{}, servers: map[netip.AddrPort][]string{}}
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
			e.Serving = e.Serving || appid.Cluster(section.Name) == cluster
			if strings.Contains(args[0], labels.ServerName(addr.Addr().String(), addr)) { // else a template's own server
				e.servers[addr] = append(e.servers[addr], strings.Clone(AppPart(section.Name)))
			}
			if host, named := strings.CutSuffix(args[0], labels.ServerName("", addr)); named {
				e.agents[strings.Clone(host)] = addr.Addr()
			}
		}
	}
	return e
}

// Address returns what an agent's name resolved to then, if it is known.
func (e Inherited) Address(host string) netip.Addr { return e.agents[labels.Clean(host)] }

// MemoryIn returns what a config tells of the holders, for a state folder without a memory.
// That is only who has each port. Its routes went by the order that holds without a memory.
func MemoryIn(doc *conf.Document) Memory {
	if doc == nil {
		return Memory{}
	}
	ports := map[netip.AddrPort]string{}
	for _, section := range doc.Sections {
		for _, addr := range section.Binds() {
			if name, ok := strings.CutSuffix(strings.TrimSuffix(section.Name, "_in"), labels.BackendName("", int(addr.Port()))); ok {
				ports[addr] = appid.Unflat(name)
			}
		}
	}
	return Memory{Holders: &haproxy.Holders{Ports: ports}}
}
