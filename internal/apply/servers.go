package apply

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/status"
)

// runServers sends each want's server changes at once, and leaves the rest to runFiles.
func (a *Applier) runServers(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.due.servers:
			if a.RuntimeAPI {
				a.follow(ctx)
			}
			a.due.files.ring()
		}
	}
}

// follow brings HAProxy as close to the latest want as it gets without a reload.
// It returns that want, or nil if there is none to apply, and why a reload is needed.
func (a *Applier) follow(ctx context.Context) (w *Want, reload string) {
	a.following.Lock()
	defer a.following.Unlock()
	heardAt := a.delays.take()
	if w = a.wanted.Load(); w == nil || w.sameAs(a.overruled.Load()) {
		return nil, ""
	}
	a.overruled.Store(nil)
	if !a.RuntimeAPI {
		reload = a.reloadOnly(w.document())
	} else {
		outcome := a.servers.Follow(ctx, w.document())
		if reload = outcome.Reload; len(outcome.Steps) > 0 {
			summary := describe(outcome.Steps)
			a.Log.Infof("changed without a reload: %s", summary)
			a.Board.Applied(status.Change{At: time.Now(), Kind: status.Runtime, Reason: summary, Delay: since(heardAt)})
		}
		if outcome.Leaving > 0 {
			a.due.sweep.ring()
		}
	}
	if reload != "" {
		a.delays.awaitReload(heardAt)
	}
	return w, reload
}

func (a *Applier) reloadOnly(wanted *conf.Document) (reason string) {
	running := a.servers.Running()
	if running == nil {
		return "first config"
	}
	plan := conf.Diff(running, wanted, a.Version)
	if plan.Reload == "" && len(plan.Steps) > 0 {
		return "the Runtime API is off: " + describe(plan.Steps)
	}
	return plan.Reload
}

func describe(steps []conf.Step) string {
	const most = 8
	var parts []string
	for _, step := range steps[:min(len(steps), most)] {
		parts = append(parts, step.String())
	}
	if len(steps) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(steps)-most))
	}
	return strings.Join(parts, ", ")
}

// delays remembers when we heard of the changes that have not been applied yet.
type delays struct {
	mu                   sync.Mutex
	unfollowed, unloaded time.Time
}

func (d *delays) heard(at time.Time)       { d.keepEarliest(&d.unfollowed, at) }
func (d *delays) awaitReload(at time.Time) { d.keepEarliest(&d.unloaded, at) }
func (d *delays) take() time.Time          { return d.clear(&d.unfollowed) }
func (d *delays) takeReload() time.Time    { return d.clear(&d.unloaded) }

func (d *delays) keepEarliest(slot *time.Time, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slot.IsZero() || !at.IsZero() && at.Before(*slot) {
		*slot = at
	}
}

func (d *delays) clear(slot *time.Time) (at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	at, *slot = *slot, time.Time{}
	return at
}

func since(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return time.Since(t)
}
