package live

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// retriesEndAfter has room to spare over the second that HAProxy waits at most before a retry.
const retriesEndAfter = 2 * time.Second

// A leaver is a server in maintenance that is to be deleted.
type leaver struct {
	backendID, id string
	// seen is its usage, which has not changed since seenAt.
	seen   usage
	seenAt time.Time
}

func newLeaver(r row) *leaver { return &leaver{backendID: r.backendID, id: r.id} }

// delete returns errBusy unless no request can come back to the server. One that
// waits to retry has no connection, so HAProxy 2.6 would allow the deletion, and
// then crash. Only an attempt without an answer shows that there may be such a request.
func (l *leaver) delete(ctx context.Context, c *client, k key) error {
	now, err := c.usage(ctx, l.backendID, l.id)
	if err != nil {
		return err
	}
	if now != l.seen {
		l.seen, l.seenAt = now, time.Now()
	}
	if now.sessions > 0 || now.attempts > now.answers && time.Since(l.seenAt) < retriesEndAfter {
		return errBusy
	}
	return c.delete(ctx, k)
}

// DeleteIdle deletes the removed servers that have finished their requests, and
// returns how many are left.
func (s *Servers) DeleteIdle(ctx context.Context) (left int) {
	s.mu.Lock()
	leaving := slices.Collect(maps.Keys(s.leaving))
	s.mu.Unlock()
	c := &client{path: s.socket}
	defer c.close()
	for _, k := range leaving {
		if err := s.deleteIfIdle(ctx, c, k); err != nil {
			s.log.WithError(err).Debug("removed servers stay until HAProxy answers")
			break
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.leaving)
}

// deleteIfIdle takes the lock for one server only, so that Update can get in between.
func (s *Servers) deleteIfIdle(ctx context.Context, c *client, k key) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leaving[k] == nil || s.reloading {
		return nil
	}
	switch err := s.leaving[k].delete(ctx, c, k); {
	case err == nil:
		s.forget(k)
	case errors.Is(err, errBusy):
	case isBadReply(err):
		// Someone else deleted or enabled it, or a rule holds on to it. Reconcile finds it if it is still there.
		s.log.WithError(err).WithField("backend", k.backend).Debug("cannot delete a removed server")
		s.forget(k)
	default:
		return err
	}
	return nil
}
