package labels

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"

	"github.com/marathonlb/marathon-lb/marathon"
)

// A Server is one task in one service.
type Server struct {
	Name   string
	ID     int
	TaskID string
	Host   string
	Addr   netip.AddrPort
	// CheckPort is the port that BACKEND_HEALTHCHECK_PORT_INDEX names, or the host port
	// behind a health check inside the container, or 0.
	CheckPort int
	// Draining and DrainOrdered are those of its task.
	Draining, DrainOrdered bool
	// OwnCheck is set if the task's version or colour is checked differently from the service.
	OwnCheck *OwnCheck
	// OwnTransport is set if it is reached differently from the service.
	OwnTransport *Transport
}

// ServerName returns the name under which HAProxy knows a task's port.
func ServerName(host string, addr netip.AddrPort) string {
	name := addr.Addr().String()
	if host != name {
		name = host + "_" + name
	}
	return Clean(name) + "_" + strconv.Itoa(int(addr.Port()))
}

// Cookie returns the value of the cookie that pins a client to the server.
func (s Server) Cookie() string {
	sum := sha1.Sum([]byte(s.Name))
	return hex.EncodeToString(sum[:5])
}

// maxServers limits the servers of one backend. It is well below the number of
// ids, so that the search for a free id stays short.
const maxServers = 30000

// servers returns the service's servers, each by the definition of its task.
func servers(tasks []Task, versions map[*marathon.App]version) []Server {
	list := make([]Server, 0, len(tasks))
	for _, task := range tasks {
		v := versions[task.Definition]
		port := task.port(v.index)
		if task.Why() != "" || port == 0 {
			continue
		}
		addr := netip.AddrPortFrom(task.Addr, uint16(port))
		list = append(list, Server{
			Name: ServerName(task.Host, addr), TaskID: task.ID, Host: task.Host, Addr: addr,
			CheckPort: task.port(v.checkIndex), Draining: task.Draining, DrainOrdered: task.DrainOrdered,
			OwnCheck: v.check, OwnTransport: v.transport,
		})
	}
	slices.SortFunc(list, compareServers)
	// Two tasks can have one address: the port of an unreachable task can be
	// given to its replacement.
	list = slices.CompactFunc(list, func(a, b Server) bool { return a.Name == b.Name })
	list = list[:min(len(list), maxServers)]
	taken := map[int]bool{0: true}
	for i := range list {
		list[i].ID = serverID(list[i].Name, taken)
		taken[list[i].ID] = true
	}
	return list
}

func compareServers(a, b Server) int {
	order := cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Addr.Port(), b.Addr.Port()), a.Addr.Compare(b.Addr))
	switch {
	case order != 0:
		return order
	case a.Draining == b.Draining:
		return cmp.Compare(a.TaskID, b.TaskID)
	case a.Draining:
		return 1
	}
	return -1
}

func (t Task) port(index int) int {
	if index < 0 || index >= len(t.Ports) || !isPort(t.Ports[index]) {
		return 0
	}
	return t.Ports[index]
}

func isPort(n int) bool { return n >= 1 && n <= 65535 }

// serverID derives an id from the name alone, so that it survives reloads and
// is the same on every balancer.
func serverID(name string, taken map[int]bool) int {
	for {
		sum, id := sha256.Sum256([]byte(name)), 0
		for _, b := range sum {
			id = (id<<8 | int(b)) % 32767
		}
		if !taken[id] {
			return id
		}
		name += " " + hex.EncodeToString(sum[:])
	}
}
