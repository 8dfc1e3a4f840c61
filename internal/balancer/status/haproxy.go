package status

import (
	"context"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// HAProxy is what the tracker asks about the processes, each time it is read.
type HAProxy interface {
	OldWorkers(context.Context) (int, error)
}

// A watched HAProxy is one that we run, and so can tell to be hung.
type watched interface{ Healthy() bool }

// SetHAProxy names the HAProxy to ask. running returns the config that it runs, and must not wait.
func (t *Tracker) SetHAProxy(h HAProxy, running func() *conf.Document) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.haproxy, t.document = h, running
}

// SetStopping notes that the balancer has been told to stop. It is never ready again.
func (t *Tracker) SetStopping() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopping = true
}

// whyNotReady is empty if the balancer is ready. The caller holds the lock.
func (t *Tracker) whyNotReady() string {
	switch ours, isOurs := t.haproxy.(watched); {
	case t.stopping:
		return "the balancer is stopping"
	case t.applied == nil:
		return "no config from Marathon is live yet"
	case t.applied.Partial:
		return "a cluster has yet to answer for the first time"
	case t.haproxyDown, isOurs && !ours.Healthy():
		return "a process of HAProxy has died or does not answer"
	}
	return ""
}

func (t *Tracker) oldWorkers() (count int, known bool) {
	t.mu.Lock()
	h := t.haproxy
	t.mu.Unlock()
	if h == nil {
		return 0, false
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	count, err := h.OldWorkers(ctx)
	return count, err == nil
}
