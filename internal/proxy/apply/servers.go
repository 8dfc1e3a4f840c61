package apply

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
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
			a.due.files.Notify()
		}
	}
}

// follow brings HAProxy as close to the latest want as it gets without a reload.
// It returns that want, or nil if there is none to apply, and why a reload is needed.
func (a *Applier) follow(ctx context.Context) (w *Want, reload string) {
	a.following.Lock()
	defer a.following.Unlock()
	heardAt := a.delays.take()
	w = a.wanted.Load()
	if w == nil || w.sameAs(a.overruled.Load()) {
		return nil, ""
	}
	a.overruled.Store(nil)
	if !a.RuntimeAPI {
		reload = a.reloadOnly(w.document())
	} else {
		outcome := a.servers.Follow(ctx, w.document())
		reload = outcome.Reload
		if len(outcome.Steps) > 0 {
			summary := describe(outcome.Steps)
			a.Log.Infof("changed without a reload: %s", summary)
			a.Board.Applied(status.Change{At: time.Now(), Kind: status.Runtime, Reason: summary, Delay: since(heardAt)})
		}
		if outcome.Leaving > 0 {
			a.due.sweep.Notify()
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
	p := plan.Diff(running, wanted, a.Version)
	if p.Reload == "" && len(p.Steps) > 0 {
		return "the Runtime API is off: " + describe(p.Steps)
	}
	return p.Reload
}

func describe(steps []plan.Step) string {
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
