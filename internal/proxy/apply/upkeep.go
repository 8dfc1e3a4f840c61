package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
)

// runUpkeep mends drift, deletes removed servers once they are idle, and watches busy ports.
func (a *Applier) runUpkeep(ctx context.Context) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	sweeping := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.due.mend:
			if a.mend(ctx) {
				sweeping = true
			}
		case <-a.due.sweep:
			sweeping = true
		case <-tick.C:
			if sweeping {
				sweeping = a.servers.Sweep(ctx) > 0
			}
			a.releasePorts()
		}
	}
}

// mend reports whether it changed any server.
func (a *Applier) mend(ctx context.Context) bool {
	if !a.RuntimeAPI || a.servers.Running() == nil {
		return false
	}
	mended, reload, err := a.servers.Mend(ctx)
	if err != nil {
		// An HAProxy that someone else runs may be out of reach for good.
		if ctx.Err() == nil && a.child != nil && a.child.Running() {
			a.Board.Trouble(status.Drift, fmt.Sprintf("HAProxy's servers could not be compared with ours: %v", err))
		}
		return mended > 0
	}
	a.Board.Recovered(status.Drift, "HAProxy's servers can be compared with ours again")
	if reload != "" { // Follow gives that reason from now on
		a.due.files.Notify()
	}
	return mended > 0
}

// runRetrials lets HAProxy judge refused apps again, beside the work on all others.
func (a *Applier) runRetrials(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.due.retrial:
		}
		w := a.wanted.Load()
		if w == nil || len(w.Build.Findings().Refused) == 0 {
			continue
		}
		accepted, err := w.Build.Retry(ctx, a.validate)
		if err != nil {
			a.Log.Debugf("refused apps could not be tried again: %v", err)
		} else if len(accepted) > 0 {
			a.learn(func(f *pipeline.Findings) *pipeline.Findings { return f.Accepting(accepted) })
		}
	}
}
