// Package source is the balancer's loop. One goroutine owns the cluster's
// state: it decides what to fetch, takes in events and answers, and hands each
// new build to the applier. All that can be slow runs outside it.
package source

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

// Marathon is what the processor asks of a *marathon.Client.
type Marathon interface {
	Apps(context.Context) ([]marathon.App, error)
	App(ctx context.Context, id string) (marathon.App, error)
	Pods(context.Context) ([]marathon.App, error)
	Follow(context.Context, func(marathon.Event))
	Host() string
}

// Applier is what the processor asks of an *apply.Applier.
type Applier interface {
	Want(apply.Want)
	Resynced()
	Retry()
	Findings() *pipeline.Findings
	Learned() <-chan struct{}
}

// A Lookup resolves an agent's name.
type Lookup func(ctx context.Context, host string) ([]netip.Addr, error)

// Options are the processor's parts and settings.
type Options struct {
	Marathon Marathon
	Lookup   Lookup
	Cluster  *state.Cluster
	Builder  *pipeline.Builder
	Applier  Applier
	// Certs reads the certificates. It is called every second, from one goroutine at a time.
	Certs func() certs.Set
	// SkipCertFiles leaves the certificates that labels name unwatched.
	SkipCertFiles bool
	// PollInterval, if not 0, replaces the event stream.
	PollInterval time.Duration
	// Serving is set when an earlier run has left a config with servers, which a doubtful
	// or partial first answer must not wipe out.
	Serving bool

	Board *status.Board
	Log   logrus.FieldLogger
}

// A Processor keeps the wanted config in step with Marathon.
type Processor struct {
	Options
	// inbox carries work to the goroutine that owns everything below.
	inbox   chan func(now time.Time)
	syncDue schedule.Signal
	workers sync.WaitGroup
	latest  atomic.Pointer[pipeline.Result]
	// built tells the watcher of certificates that latest has changed.
	built schedule.Signal

	lists   [2]*lister
	singles singles
	dns     dns
	spared  map[taskName]reprieve
	// deaf is set while the event stream is down.
	deaf bool

	certPaths   []string
	certChanges int
	// dirty is set when a build is due, and resynced when it follows a whole list.
	dirty, resynced bool
	heardAt         time.Time
	listedAt        time.Time
}

// New returns a processor that has not fetched anything yet.
func New(options Options) *Processor {
	p := &Processor{
		Options: options, inbox: make(chan func(time.Time), 256), syncDue: schedule.NewSignal(), built: schedule.NewSignal(),
		spared: map[taskName]reprieve{},
	}
	p.lists = [2]*lister{
		state.Apps: {kind: state.Apps, noun: "apps", topic: status.FetchApps, fetch: options.Marathon.Apps},
		state.Pods: {kind: state.Pods, noun: "pods", topic: status.FetchPods, fetch: options.Marathon.Pods},
	}
	p.singles.apps = map[string]*single{}
	p.dns.failing = map[string]time.Time{}
	return p
}

// Sync does what SIGHUP asks for: it fetches now, believes what it gets, and
// tries refused apps again. It does not wait.
func (p *Processor) Sync() { p.syncDue.Notify() }

// Run works until ctx ends.
func (p *Processor) Run(ctx context.Context) {
	defer p.workers.Wait()
	first := p.Certs()
	p.certPaths = first.Paths
	p.Board.SetCerts(first)
	p.workers.Go(func() { p.watchCerts(ctx, first) })
	if p.PollInterval == 0 {
		p.workers.Go(func() {
			p.Marathon.Follow(ctx, func(e marathon.Event) {
				p.post(ctx, func(now time.Time) { p.handle(e, now) })
			})
		})
	}
	p.resync(time.Now(), time.Time{})

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case work := <-p.inbox:
			work(time.Now())
			for range len(p.inbox) { // a burst costs one build
				(<-p.inbox)(time.Now())
			}
		case <-p.syncDue:
			p.syncNow(time.Now())
		case <-p.Applier.Learned():
			p.dirty = true
		}
		timer.Stop()
		if next := p.act(ctx, time.Now()); !next.IsZero() {
			timer.Reset(time.Until(next))
		}
	}
}

// act does all that is due, in an order that matters, and returns when more will be, or zero.
func (p *Processor) act(ctx context.Context, now time.Time) time.Time {
	return earliest(
		p.endReprieves(now),
		p.startSingles(ctx, now),
		p.startLookups(ctx, now),
		p.publish(now),
		p.startList(ctx, p.lists[state.Apps], now),
		p.startList(ctx, p.lists[state.Pods], now),
	)
}

// post hands work to the goroutine that owns the state.
func (p *Processor) post(ctx context.Context, work func(now time.Time)) {
	select {
	case p.inbox <- work:
	case <-ctx.Done():
	}
}

// changed asks for a build. heardAt is when the event behind the change came, or zero.
func (p *Processor) changed(heardAt time.Time) {
	p.dirty, p.heardAt = true, earliest(p.heardAt, heardAt)
}

// publish hands a build to the applier, if one is due. It returns when to call again, if it has to wait.
func (p *Processor) publish(now time.Time) time.Time {
	if !p.dirty || !p.Cluster.Listed(state.Apps) {
		return time.Time{}
	}
	if until := p.firstBuildAt(); p.latest.Load() == nil && now.Before(until) {
		return until
	}
	result := p.Builder.Build(pipeline.Input{Apps: p.Cluster.Apps(), Certs: p.certPaths, Findings: p.Applier.Findings()})
	p.latest.Store(result)
	p.built.Notify()
	p.Applier.Want(apply.Want{Build: result, Certs: p.certChanges, HeardAt: p.heardAt})
	if p.resynced {
		p.Applier.Resynced()
	}
	p.dirty, p.resynced, p.heardAt = false, false, time.Time{}
	return time.Time{}
}

// firstBuildAt gives pods and lookups a moment, so that the first config is not a partial one.
func (p *Processor) firstBuildAt() time.Time {
	const moment, whileServing = time.Second, 10 * time.Second
	pods := p.lists[state.Pods]
	unlisted := !p.Cluster.Listed(state.Pods) || pods.refused && (pods.urgent || len(pods.inFlight) > 0)
	switch {
	case unlisted && p.Serving:
		return p.listedAt.Add(whileServing)
	case unlisted && pods.failures == 0, p.dns.pending > 0:
		return p.listedAt.Add(moment)
	}
	return time.Time{}
}

// earliest ignores zero times, and returns zero if there is no other.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
