package plan

import (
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

// A Step changes one server of a running HAProxy.
type Step struct {
	Action  Action
	Backend string
	Server  conf.Server
}

func (s Step) String() string { return string(s.Action) + " " + s.Backend + "/" + s.Server.Name }

// serverSteps returns the steps from one state of a backend to the next, those
// that bring servers in first, or else the reason why it takes a reload.
func serverSteps(running, wanted conf.Backend) (steps []Step, reason string) {
	if !conf.SameSettings(running, wanted) {
		return nil, "settings changed"
	}
	if slices.Equal(running.Servers, wanted.Servers) && !running.Opaque {
		return nil, ""
	}
	if wanted.Static != "" {
		return nil, wanted.Static
	}
	if running.Static != "" {
		return nil, running.Static
	}
	had, ids := byName(running.Servers), map[string]bool{}
	for _, s := range running.Servers {
		ids[s.ID] = s.ID != ""
	}
	var out []Step
	for _, s := range wanted.Servers {
		old, known := had[s.Name]
		delete(had, s.Name)
		switch {
		case !known && ids[s.ID]:
			return nil, "server " + s.Name + " takes the id of another"
		case !known:
			steps = append(steps, Step{Add, wanted.Name, s})
		case !old.Same(s):
			return nil, "the address, id or options of server " + s.Name + " changed"
		case old.Drained && !s.Drained:
			steps = append(steps, Step{Undrain, wanted.Name, s})
		case !old.Drained && s.Drained:
			out = append(out, Step{Drain, wanted.Name, s})
		}
	}
	for _, s := range running.Servers {
		if _, left := had[s.Name]; left {
			out = append(out, Step{Remove, wanted.Name, s})
		}
	}
	return append(steps, out...), ""
}

// interimSteps drains the servers that should not wait for a backend's reload.
// It drains even those that are gone, because other lines may still name them.
func interimSteps(running, wanted conf.Backend) []Step {
	if running.Opaque {
		return nil
	}
	var gone, draining []Step
	active, next := 0, byName(wanted.Servers)
	for _, s := range running.Servers {
		if s.Drained {
			continue
		}
		active++
		s.Drained = true
		if then, stays := next[s.Name]; !stays || then.Address != s.Address {
			gone = append(gone, Step{Drain, running.Name, s})
		} else if then.Drained {
			draining = append(draining, Step{Drain, running.Name, s})
		}
	}
	needsOne := wanted.Opaque || slices.ContainsFunc(wanted.Servers, func(s conf.Server) bool { return !s.Drained })
	switch {
	case !needsOne || len(gone)+len(draining) < active:
		return append(gone, draining...)
	case len(gone) < active:
		return gone
	}
	return nil
}

// withDrains returns the section with "disabled" on the servers that the steps
// drain, and the steps for which there was room on the line.
func withDrains(s *conf.Section, steps []Step) (*conf.Section, []Step) {
	pending, done := map[string]Step{}, []Step(nil)
	for _, step := range steps {
		pending[step.Server.Name] = step
	}
	drained := s.Edit(func(line string, _ conf.Origin) string {
		words, _ := conf.Split(line)
		if len(words) <= 2 || len(words) >= conf.MaxWords || words[0].Value != "server" {
			return line
		}
		step, ok := pending[words[1].Value]
		if !ok {
			return line
		}
		done = append(done, step)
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
