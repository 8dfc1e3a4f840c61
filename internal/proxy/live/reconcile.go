package live

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// Reconcile compares HAProxy's real servers with the running document and fixes any
// drift, apart from an operator's maintenance and failed checks. It returns the
// number of servers fixed, and a reason if the rest takes a reload. Servers that
// it took out wait for DeleteIdle. It does nothing during a reload.
func (s *Servers) Reconcile(ctx context.Context) (fixed int, reload string, err error) {
	s.mu.Lock()
	running, worker, reloading := s.running.Load(), s.worker, s.reloading
	s.mu.Unlock()
	if running == nil || reloading {
		return 0, "", nil
	}
	suspects, err := s.suspects(ctx, running)
	if err != nil {
		return 0, "", fmt.Errorf("read HAProxy's servers: %w", err)
	}
	c := &client{path: s.socket}
	defer c.close()
	failures := map[string]error{}
	for _, backend := range slices.Sorted(maps.Keys(suspects)) {
		n, err := s.reconcileBackend(ctx, c, worker, suspects[backend])
		fixed += n
		if isBadReply(err) {
			failures[backend] = err
		} else if err != nil {
			return fixed, "", fmt.Errorf("reconcile backend %s: %w", backend, err)
		}
	}
	return fixed, s.askForReload(worker, failures), nil
}

// suspects lists, by backend, the servers that do not look as the document says.
func (s *Servers) suspects(ctx context.Context, doc *conf.Document) (map[string][]key, error) {
	type wanted struct {
		address string
		drained bool
	}
	unseen, known := map[key]wanted{}, map[string]bool{}
	for b := range doc.Backends(s.version, func(*conf.Section) bool { return true }) {
		known[b.Name] = !b.Opaque
		if !b.Opaque {
			for _, server := range b.Servers {
				unseen[key{b.Name, server.Name}] = wanted{server.Address, server.Drained}
			}
		}
	}
	suspects := map[string][]key{}
	err := s.readAll(ctx, func(r row) {
		server, listed := unseen[r.key]
		delete(unseen, r.key)
		if known[r.backend] && (!listed || !r.isAt(conf.Server{Address: server.address}) || server.drained != (r.mode() == maint)) {
			suspects[r.backend] = append(suspects[r.backend], r.key)
		}
	})
	for k := range unseen {
		suspects[k.backend] = append(suspects[k.backend], k)
	}
	return suspects, err
}

// reconcileBackend looks at the suspects again under the lock, against the document
// of that moment. What Update changed since the first look is then no drift.
func (s *Servers) reconcileBackend(ctx context.Context, c *client, worker int, suspects []key) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.worker != worker || s.reloading {
		return 0, nil
	}
	b := s.backendsOf(s.running.Load(), suspects)[suspects[0].backend]
	var goals []goal
	for _, k := range suspects {
		if !s.unsure[k] {
			goals = append(goals, goalIn(b, k.server))
		}
	}
	fixed, err := s.reach(ctx, c, b.Name, goals)
	if fixed > 0 {
		s.log.WithField("backend", b.Name).Infof("fixed %d servers that had drifted from the config", fixed)
	}
	return fixed, err
}

// askForReload asks once for each backend that cannot be fixed. If a reload did
// not help, another would not either.
func (s *Servers) askForReload(worker int, failures map[string]error) (reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.worker != worker || s.reloading {
		return ""
	}
	still := map[string]*unfixable{}
	for _, backend := range slices.Sorted(maps.Keys(failures)) {
		u := cmp.Or(s.unfixable[backend], &unfixable{worker: worker})
		switch {
		case u.worker == worker:
			reason = cmp.Or(reason, "backend "+backend+": "+failures[backend].Error())
		case u.logged.IsNew(backend):
			s.log.WithError(failures[backend]).WithField("backend", backend).Warn("servers differ from the config even after a reload")
		}
		still[backend] = u
	}
	s.unfixable, s.reloadReason = still, cmp.Or(s.reloadReason, reason)
	return reason
}
