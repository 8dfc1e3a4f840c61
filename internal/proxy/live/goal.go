package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
)

// A note is what HAProxy cannot tell us about a server.
type note struct {
	ours     bool        // we put it in maintenance
	enabled  bool        // we have enabled it, so a "disabled" in the worker's config no longer applies
	operator mode        // the mode that an operator gave it, before we put it in maintenance
	server   conf.Server // its line, if we added or removed it
}

// holds reports whether the server is in maintenance because of us.
func (n note) holds(r row) bool {
	return r.mode() == maint && (n.ours || r.admin&adminDisabled != 0 && !n.enabled)
}

// operatorMode returns the mode that the server would have without our maintenance.
func (n note) operatorMode(r row) mode {
	if n.holds(r) {
		return n.operator
	}
	return r.mode()
}

// A goal is the state that one server should be in.
type goal struct {
	key
	line      conf.Server // empty for a server that the config does not have
	gone      bool
	new       bool   // a real server of this name is not from the running document
	cannotAdd string // why it cannot be added
}

func goalOf(op plan.ServerOp) goal {
	g := goal{key: key{op.Backend, op.Server.Name}, line: op.Server, gone: op.Action == plan.Remove, new: op.Action == plan.Add}
	if op.Action == plan.Drain {
		g.cannotAdd = "it was to be drained" // every backend takes a drain, but not every one takes an add
	}
	return g
}

func goalIn(b conf.Backend, server string) goal {
	line, stays := b.Server(server)
	return goal{key: key{b.Name, server}, line: line, gone: !stays, cannotAdd: b.Static}
}

// rank puts the goals that take a server out after those that give one traffic.
func (g goal) rank() int {
	if g.gone || g.line.Drained {
		return 1
	}
	return 0
}

// reach brings servers of one backend to their goals, those that get traffic
// first. It returns how many it had to change, and stops at the first failure.
func (s *Servers) reach(ctx context.Context, c *client, backend string, goals []goal) (changed int, err error) {
	rows, err := c.servers(ctx, backend)
	if err != nil {
		return 0, err
	}
	slices.SortStableFunc(goals, func(a, b goal) int { return cmp.Compare(a.rank(), b.rank()) })
	for _, g := range goals {
		did, err := s.reachOne(ctx, c, g, rows)
		if err != nil {
			return changed, err
		}
		if did {
			changed++
		}
	}
	return changed, nil
}

func (s *Servers) reachOne(ctx context.Context, c *client, g goal, rows map[string]row) (changed bool, err error) {
	r, exists := rows[g.server]
	switch {
	case g.gone && !exists:
		s.forget(g.key)
		return false, nil
	case g.gone:
		return s.remove(ctx, c, g, r)
	case !exists:
		return true, s.add(ctx, c, g, rows)
	case s.differs(g, r):
		return true, s.replace(ctx, c, g, rows)
	}
	delete(s.leaving, g.key)
	if g.line.Drained {
		return s.hold(ctx, c, r)
	}
	return s.release(ctx, c, r)
}

// differs reports whether the real server of this name has another address or other options.
func (s *Servers) differs(g goal, r row) bool {
	if _, isIP := g.line.AddrPort(); isIP && !r.isAt(g.line) {
		return true
	}
	if known := s.notes[g.key].server; known.Name != "" {
		return !known.Same(g.line)
	}
	return g.new
}

// hold puts a server in maintenance, where it finishes its requests and gets no more.
func (s *Servers) hold(ctx context.Context, c *client, r row) (changed bool, err error) {
	n := s.notes[r.key]
	n.operator, n.ours = n.operatorMode(r), true
	s.notes[r.key] = n
	if r.mode() == maint {
		return false, nil
	}
	return true, c.setMode(ctx, r.key, maint)
}

// release ends our hold on a server, and leaves it as the operator had it.
func (s *Servers) release(ctx context.Context, c *client, r row) (changed bool, err error) {
	n := s.notes[r.key]
	n.operator = n.operatorMode(r)
	changed = n.holds(r)
	if changed {
		if r.checkIsOff() {
			if err := c.enableCheck(ctx, r.key); err != nil {
				return true, err
			}
		}
		if err := c.setMode(ctx, r.key, n.operator); err != nil {
			return true, err
		}
	}
	// During a reload this may have reached only the old worker. The new one's maintenance is then still ours to end.
	n.ours, n.enabled = n.ours && s.reloading, true
	s.notes[r.key] = n
	return changed, nil
}

func (s *Servers) remove(ctx context.Context, c *client, g goal, r row) (changed bool, err error) {
	n := s.notes[g.key]
	n.server = cmp.Or(n.server, g.line)
	s.notes[g.key] = n
	if changed, err = s.hold(ctx, c, r); err != nil {
		return changed, err
	}
	if s.leaving[g.key] == nil {
		s.leaving[g.key], changed = newLeaver(r), true
	}
	return changed, nil
}

func (s *Servers) add(ctx context.Context, c *client, g goal, rows map[string]row) error {
	if g.cannotAdd != "" {
		return badReply("server " + g.server + " is missing, and " + g.cannotAdd)
	}
	delete(s.leaving, g.key)
	s.notes[g.key] = note{ours: true, operator: s.notes[g.key].operator, server: g.line}
	if err := addWithFreeID(ctx, c, g, rows); err != nil {
		return err
	}
	// A new server is in maintenance with its check off, just as a drained one should be.
	if g.line.Drained {
		return nil
	}
	added := row{key: g.key, admin: int(maint)}
	if g.line.Checked {
		added.checkFlags = checkConfigured
	}
	_, err := s.release(ctx, c, added)
	return err
}

// addWithFreeID leaves the id to HAProxy if another server has the configured one, which
// the next reload puts right. It notes the id in rows, for the servers that follow.
func addWithFreeID(ctx context.Context, c *client, g goal, rows map[string]row) error {
	configured := g.line.ID
	for _, other := range rows {
		if other.server != g.server && other.id == g.line.ID {
			g.line.ID = ""
		}
	}
	rows[g.server] = row{key: g.key, id: g.line.ID}
	if err := c.add(ctx, g.key, g.line); err != nil || g.line.ID == configured {
		return err
	}
	now, err := c.servers(ctx, g.backend)
	rows[g.server] = now[g.server]
	return err
}

// replace deletes a server to add it anew. Options cannot be set at run time,
// and after a change of address idle connections would still lead to the old one.
func (s *Servers) replace(ctx context.Context, c *client, g goal, rows map[string]row) error {
	if g.cannotAdd != "" {
		return badReply("server " + g.server + " is not as configured, and " + g.cannotAdd)
	}
	if _, noted := s.notes[g.key]; g.new && !noted {
		s.notes[g.key] = note{ours: true} // left over from before we started
	}
	if _, err := s.hold(ctx, c, rows[g.server]); err != nil {
		return err
	}
	if err := cmp.Or(s.leaving[g.key], newLeaver(rows[g.server])).delete(ctx, c, g.key); err != nil {
		return fmt.Errorf("server %s must be replaced: %w", g.server, err)
	}
	return s.add(ctx, c, g, rows)
}

func (s *Servers) forget(k key) {
	delete(s.notes, k)
	delete(s.leaving, k)
	delete(s.streaks, k)
}
