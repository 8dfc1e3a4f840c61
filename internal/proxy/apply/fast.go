package apply

import (
	"cmp"
	"context"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/live"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
)

// fastNews is what the fast path hears. Any news makes it update the servers.
type fastNews struct {
	desired *Desired // nil if it has not changed
	trigger Trigger
	request *request // nil if it has not changed
}

// A request is what the slow path asks of the fast path.
type request struct {
	// epoch changes when the slow path wants a fresh progress, such as after a reload.
	epoch int
	// replacedByEdit is the desired config that an operator's edit has replaced. It is not sent again.
	replacedByEdit *Desired
}

// progress is how far the fast path got with a desired config.
type progress struct {
	desired *Desired
	trigger Trigger
	epoch   int
	// running is what HAProxy runs now, or nil. reload says why that is not the desired config.
	running *conf.Document
	reload  string
	urgent  bool
}

// The fastPath sends server changes as soon as they are set, also during a check or a reload.
type fastPath struct {
	*shared
	desired *Desired
	request request
}

func (f *fastPath) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.toFast.Ready():
			f.handle(ctx, f.toFast.Take())
		}
	}
}

func (f *fastPath) handle(ctx context.Context, news fastNews) {
	f.desired, f.request = cmp.Or(news.desired, f.desired), *cmp.Or(news.request, &f.request)
	if f.desired == nil {
		return
	}
	p := f.update(ctx, news.trigger)
	if news.desired != nil && f.desired.Sent != nil {
		f.desired.Sent()
	}
	if p == nil {
		return
	}
	f.toSlow.Put(func(news *slowNews) {
		if news.progress != nil {
			p.trigger = p.trigger.Merge(news.progress.trigger)
		}
		news.progress = p
	})
}

// update returns nil if it has left HAProxy as an operator's edit has it.
func (f *fastPath) update(ctx context.Context, trigger Trigger) *progress {
	if f.desired.identical(f.request.replacedByEdit) && !trigger.Resync {
		return nil
	}
	f.request.replacedByEdit = nil
	p := &progress{desired: f.desired, trigger: trigger, epoch: f.request.epoch}
	if f.RuntimeAPI {
		result := f.updateServers(ctx, trigger.ChangedAt)
		p.running, p.reload, p.urgent = f.Servers.Running(), result.Reload, result.Urgent
	} else {
		p.running, p.reload = f.compare()
	}
	return p
}

// updateServers brings HAProxy as close to the desired config as it gets without a reload.
func (f *fastPath) updateServers(ctx context.Context, changedAt time.Time) live.Result {
	result := f.Servers.Update(ctx, f.desired.Document, f.desired.FateOf)
	if len(result.Ops) > 0 {
		f.Monitor.Changed(Change{Kind: ServersChanged, Ops: result.Ops, Delay: since(changedAt)})
	}
	if len(result.Swaps) > 0 {
		f.Monitor.Changed(Change{Kind: MapsChanged, Reason: plan.Describe(result.Swaps), Delay: since(changedAt)})
	}
	if result.Leaving > 0 {
		f.toUpkeep.Put(func(news *upkeepNews) { news.serversLeaving = true })
	}
	return result
}

// compare takes the place of updateServers when the Runtime API is off. It sends nothing.
func (f *fastPath) compare() (running *conf.Document, reload string) {
	if running = f.Servers.Running(); running == nil {
		return nil, "first config"
	}
	switch p := plan.Diff(running, f.desired.Document, f.Version); {
	case p.Reload != "":
		return running, p.Reload
	case len(p.Ops) > 0:
		return running, "the Runtime API is off: " + plan.Describe(p.Ops)
	case len(p.MapOps) > 0:
		return running, "the Runtime API is off: " + plan.Describe(p.MapOps)
	case len(p.Swaps) > 0:
		return running, "the Runtime API is off: " + plan.Describe(p.Swaps)
	}
	return f.desired.Document, "" // they differ at most in spacing and comments
}
