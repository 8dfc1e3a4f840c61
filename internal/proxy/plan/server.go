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
func Describe(ops []ServerOp) string {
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
	had, ids := byName(running.Servers), map[string]bool{}
	for _, s := range running.Servers {
		ids[s.ID] = s.ID != ""
	}
	var out []ServerOp
	for _, s := range desired.Servers {
		old, known := had[s.Name]
		delete(had, s.Name)
		switch {
		case !known && ids[s.ID]:
			return nil, "server " + s.Name + " takes the id of another"
		case !known:
			ops = append(ops, ServerOp{Add, desired.Name, s})
		case !old.Same(s):
			return nil, "the address, id or options of server " + s.Name + " changed"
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

// interimOps drains the servers that should not wait for a backend's reload.
// It drains even those that are gone, because other lines may still name them.
func interimOps(running, desired conf.Backend) []ServerOp {
	if running.Opaque {
		return nil
	}
	var gone, draining []ServerOp
	active, next := 0, byName(desired.Servers)
	for _, s := range running.Servers {
		if s.Drained {
			continue
		}
		active++
		s.Drained = true
		if then, stays := next[s.Name]; !stays || then.Address != s.Address {
			gone = append(gone, ServerOp{Drain, running.Name, s})
		} else if then.Drained {
			draining = append(draining, ServerOp{Drain, running.Name, s})
		}
	}
	needsOne := desired.Opaque || slices.ContainsFunc(desired.Servers, func(s conf.Server) bool { return !s.Drained })
	switch {
	case !needsOne || len(gone)+len(draining) < active:
		return append(gone, draining...)
	case len(gone) < active:
		return gone
	}
	return nil
}

// withDrains returns the section with "disabled" on the servers that the operations
// drain, and the operations for which there was room on the line.
func withDrains(s *conf.Section, ops []ServerOp) (*conf.Section, []ServerOp) {
	pending, done := map[string]ServerOp{}, []ServerOp(nil)
	for _, op := range ops {
		pending[op.Server.Name] = op
	}
	drained := s.Edit(func(line string, _ conf.Origin) string {
		words, _ := conf.Split(line)
		if len(words) <= 2 || len(words) >= conf.MaxWords || words[0].Value != "server" {
			return line
		}
		op, ok := pending[words[1].Value]
		if !ok {
			return line
		}
		done = append(done, op)
		return conf.Directive(strings.Join(conf.RawWords(line), " "), "disabled")
	})
	return drained, done
}

func byName(servers []conf.Server) map[string]conf.Server {
	named := make(map[string]conf.Server, len(servers))
	for _, s := range servers {
		named[s.Name] = s
	}
	return named
}
