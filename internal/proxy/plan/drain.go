package plan

import (
	"slices"
	"strings"
	"sync"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A Fate is what has become of the task behind a server that the desired config has dropped.
type Fate int

// The fates.
const (
	// Dead means that the address may be someone else's by now. It gets no request, whatever the cost.
	Dead Fate = iota
	// Dying means that the task still has its address, and that its app has a successor.
	// It stays in service only while its backend would otherwise have no server.
	Dying
	// Alive means that the task is fit to serve, and only the config has changed.
	Alive
)

// FateOf tells the fate of a running server.
type FateOf func(backend string, server conf.Server) Fate

// fatesIn calls a server alive if any backend of the document has it in service.
func fatesIn(doc *conf.Document, v conf.Version) FateOf {
	inService := sync.OnceValue(func() map[[2]string]bool {
		servers := map[[2]string]bool{}
		for b := range doc.Backends(v, func(*conf.Section) bool { return true }) {
			for _, s := range active(b.Servers) {
				servers[[2]string{s.Name, s.Address}] = true
			}
		}
		return servers
	})
	return func(_ string, s conf.Server) Fate {
		if inService()[[2]string{s.Name, s.Address}] {
			return Alive
		}
		return Dead
	}
}

// drains are the servers of one backend that should not wait for its reload. They are
// drained even if they are gone, because other lines may still name them.
type drains struct {
	servers []conf.Server
	urgent  bool
}

// changedDrains is for a backend that takes a reload to become the desired one.
func changedDrains(running, desired conf.Backend, fateOf FateOf) drains {
	if running.Opaque {
		return drains{}
	}
	var dead, dying, draining []conf.Server
	serving, next := active(running.Servers), byName(desired.Servers)
	for _, s := range serving {
		switch then, listed := next[s.Name]; {
		case listed && then.Address == s.Address:
			if then.Drained {
				draining = append(draining, s)
			}
		case fateOf(running.Name, s) == Dead:
			dead = append(dead, s)
		default:
			dying = append(dying, s)
		}
	}
	needsOne := desired.Opaque || len(active(desired.Servers)) > 0
	switch all := slices.Concat(dead, dying, draining); {
	case !needsOne || len(all) < len(serving):
		return drains{servers: all}
	case len(draining) > 0:
		return drains{append(dead, dying...), true}
	}
	return drains{dead, true}
}

// vanishedDrains is for a backend that the reload will remove. Until then it has its app's traffic.
func vanishedDrains(running conf.Backend, fateOf FateOf) drains {
	if running.Opaque {
		return drains{}
	}
	byFate := map[Fate][]conf.Server{}
	for _, s := range active(running.Servers) {
		fate := fateOf(running.Name, s)
		byFate[fate] = append(byFate[fate], s)
	}
	if len(byFate[Alive]) > 0 {
		return drains{servers: append(byFate[Dead], byFate[Dying]...)}
	}
	return drains{byFate[Dead], len(byFate[Dying]) > 0}
}

func active(servers []conf.Server) []conf.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s conf.Server) bool { return s.Drained })
}

// withDrains returns the section with "disabled" on the servers, and the operations
// for those that had room for it on their line.
func withDrains(s *conf.Section, servers []conf.Server) (*conf.Section, []ServerOp) {
	pending, ops := byName(servers), []ServerOp(nil)
	drained := s.Edit(func(line string, _ conf.Origin) string {
		words, _ := conf.Split(line)
		if len(words) <= 2 || len(words) >= conf.MaxWords || words[0].Value != "server" {
			return line
		}
		server, ok := pending[words[1].Value]
		if !ok {
			return line
		}
		server.Drained = true
		ops = append(ops, ServerOp{Drain, s.Name, server})
		return conf.Directive(strings.Join(conf.RawWords(line), " "), "disabled")
	})
	return drained, ops
}
