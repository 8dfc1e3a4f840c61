package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// An Action is one kind of change to a server.
type Action string

// The changes that need no reload.
const (
	Add     Action = "add"
	Undrain Action = "undrain"
	Drain   Action = "drain"
	Remove  Action = "remove"
)

// A ServerOp changes one server of a running HAProxy.
type ServerOp struct {
	Action  Action
	Backend string
	Server  conf.Server
}

func (s ServerOp) String() string { return string(s.Action) + " " + s.Backend + "/" + s.Server.Name }

// Describe words the first few operations, for a log.
func Describe[Op fmt.Stringer](ops []Op) string {
	const most = 8
	var parts []string
	for _, op := range ops[:min(len(ops), most)] {
		parts = append(parts, op.String())
	}
	if len(ops) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(ops)-most))
	}
	return strings.Join(parts, ", ")
}

// serverOps returns the operations from one state of a backend to the next, those
// that bring servers in first, or else the reason why it takes a reload.
func serverOps(running, desired conf.Backend) (ops []ServerOp, reason string) {
	if !conf.SameSettings(running, desired) {
		return nil, "settings changed"
	}
	if slices.Equal(running.Servers, desired.Servers) && !running.Opaque {
		return nil, ""
	}
	if desired.Static != "" {
		return nil, desired.Static
	}
	if running.Static != "" {
		return nil, running.Static
	}
	had := byName(running.Servers)
	var out []ServerOp
	for _, s := range desired.Servers {
		old, known := had[s.Name]
		delete(had, s.Name)
		switch {
		case !known:
			ops = append(ops, ServerOp{Add, desired.Name, s})
		case !old.Same(s):
			return nil, "the address or options of server " + s.Name + " changed"
		case old.Drained && !s.Drained:
			ops = append(ops, ServerOp{Undrain, desired.Name, s})
		case !old.Drained && s.Drained:
			out = append(out, ServerOp{Drain, desired.Name, s})
		}
	}
	for _, s := range running.Servers {
		if _, left := had[s.Name]; left {
			out = append(out, ServerOp{Remove, desired.Name, s})
		}
	}
	return append(ops, out...), ""
}

func byName(servers []conf.Server) map[string]conf.Server {
	named := make(map[string]conf.Server, len(servers))
	for _, s := range servers {
		named[s.Name] = s
	}
	return named
}
