package status

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
)

// Servers are HAProxy's servers with its verdicts on them, by backend.
type Servers map[string][]stats.Server

// ServersAt returns a function that asks the HAProxy behind an admin socket. It has a
// connection of its own and takes no lock, so no change to a server waits for it.
func ServersAt(adminSocket string) func(context.Context) (Servers, error) {
	const onlyServers = "show stat -1 4 -1"
	return func(ctx context.Context) (Servers, error) {
		var rows []stats.Server
		err := socket.Stream(ctx, adminSocket, onlyServers, func(reply io.Reader) (err error) {
			rows, err = stats.Read(reply)
			return err
		})
		if err != nil {
			return nil, err
		}
		servers := Servers{}
		for i := range rows {
			rows[i].Pending = 0 // or each request would make the status differ
			// HAProxy lists a backend's servers together, so they need no copy.
			backend := rows[i].Backend
			servers[backend] = rows[i-len(servers[backend]) : i+1 : i+1]
		}
		return servers, nil
	}
}

func (s Servers) equal(other Servers) bool { return maps.EqualFunc(s, other, slices.Equal) }

// keepDetails puts back what a reload makes HAProxy forget. Until its next check, it
// says "Layer7 wrong status" of a server, and no longer which status.
func (s Servers) keepDetails(earlier Servers) {
	for backend, servers := range s {
		for i := range servers {
			now := &servers[i]
			if now.State != stats.Down || strings.Contains(now.Check, ":") {
				continue
			}
			for _, then := range earlier[backend] {
				if then.Name == now.Name && then.State == stats.Down && strings.HasPrefix(then.Check, now.Check) {
					now.Check = then.Check
				}
			}
		}
	}
}

// A Verdict is what HAProxy says of a task. It is empty if HAProxy has no server for the task.
type Verdict struct {
	Status string `json:"status"`
	Check  string `json:"check"`
}

// verdicts returns those of a backend by address, since templates may name servers as they like.
func (s Servers) verdicts(backend string) map[string]Verdict {
	verdicts := make(map[string]Verdict, len(s[backend]))
	for _, server := range s[backend] {
		// A server that waits to be deleted can share its address with a new one.
		if _, taken := verdicts[server.Address]; server.Address != "" && (!taken || server.State != stats.Maint) {
			verdicts[server.Address] = Verdict{server.Status, strings.ToValidUTF8(server.Check, "")}
		}
	}
	return verdicts
}
