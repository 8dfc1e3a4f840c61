package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/conf"
)

// restart paces the starts of an HAProxy of ours.
type restart struct {
	at        time.Time
	wait      time.Duration
	startedAt time.Time
	// failed is set from a start that did not work until one does.
	failed bool
}

func (r *restart) postpone() time.Time {
	const first, longest = 100 * time.Millisecond, 5 * time.Second
	r.at = time.Now().Add(r.wait)
	r.wait = min(max(2*r.wait, first), longest)
	return r.at
}

func (a *Applier) isDown() bool { return a.child != nil && !a.child.Running() }

// exited delivers the deaths of an HAProxy of ours, and nothing for another's.
func (a *Applier) exited() <-chan error {
	if a.child == nil {
		return nil
	}
	return a.child.Exited()
}

// checkUnlessItDies drops a check, which may take minutes, if HAProxy needs a restart meanwhile.
func (a *Applier) checkUnlessItDies(ctx context.Context, w *Want) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var err error
	checked := make(chan struct{})
	go func() {
		defer close(checked)
		err = a.check(ctx, w)
	}()
	select {
	case <-checked:
		return err
	case death := <-a.exited():
		cancel()
		<-checked
		a.died(death)
		return errUnchecked
	}
}

func (a *Applier) died(err error) {
	const steady = 30 * time.Second
	if time.Since(a.restart.startedAt) > steady {
		a.restart.wait = 0
	}
	a.restart.postpone()
	a.Board.Trouble(status.Process, fmt.Sprintf("HAProxy has died, and is being restarted: %v", err))
	if !a.isDown() { // a reload has started it before the news came
		a.started()
		return
	}
	a.servers.Adopt(nil)
	a.Board.SetReady(false)
}

func (a *Applier) started() {
	a.restart.startedAt, a.restart.failed = time.Now(), false
	a.Board.Recovered(status.Process, "HAProxy is running again")
	a.Board.SetReady(a.settled != nil)
	a.Board.Serving()
}

// isOurs tells a config that we wrote from one that came with HAProxy's package or image.
func isOurs(doc *conf.Document) bool {
	return slices.ContainsFunc(doc.Sections, func(s *conf.Section) bool { return s.Name == haproxy.ControlBackend })
}

// startFromDisk serves the last good config, without waiting for Marathon or a check.
func (a *Applier) startFromDisk(ctx context.Context) {
	a.servers.Adopt(nil)
	doc, err := a.load()
	if err != nil || !isOurs(doc) {
		return
	}
	if err := a.loadInPlace(ctx, doc); err == nil {
		a.Log.Info("HAProxy has started from the last good config")
	} else if ctx.Err() == nil {
		a.overruled.Store(nil) // an edit that does not load must not keep our own config out
		a.Board.Trouble(status.Process, fmt.Sprintf("the last good config cannot be served: %v", err))
	}
}
