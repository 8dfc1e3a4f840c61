// Package loop joins the sources' snapshots with what applying earlier configs has
// taught us, builds a config from both, and hands it to the applier.
//
// "Build, learn what was refused, build again" happens here for all of marathon-lb.
// The balancer calls Run, a single sync calls Once, and `check` and `explain` call Check.
package loop

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/internal/source"
	"github.com/marathonlb/marathon-lb/labels"
)

// Applier is an *apply.Applier.
type Applier interface {
	Set(apply.Desired, apply.Trigger)
	UpdateCerts()
}

// Monitor is a *status.Tracker.
type Monitor interface {
	SetBuild(*pipeline.Result)
	SetCerts(certs.Set)
	SetOrders(*orders.Orders)
	// SetOutcome says what became of an attempt to apply a build.
	SetOutcome(*pipeline.Result, apply.Result)
	SetError(topic problem.Topic, message string)
	// SetTemplateError says why new templates were not taken, or nil if they were.
	SetTemplateError(error)
}

// Options are the loop's parts and settings.
type Options struct {
	Pipeline pipeline.Options
	// ReadPipeline returns Pipeline with the templates as they are now. It may be nil.
	ReadPipeline func() (pipeline.Options, error)
	Applier      Applier
	// Check is the applier's own. The loop uses it to find the apps at fault.
	Check apply.Check
	// RefuseWhole refuses an invalid config instead of the apps at fault.
	RefuseWhole bool

	Certs *certs.Poller
	// Memory is what an earlier run has left. Remember gets each change, must not wait, and may be nil.
	Memory   pipeline.Memory
	Remember func(pipeline.Memory)
	// Orders are those that stand. KeepOrders gets each change, must not wait, and may be nil.
	Orders     *orders.Orders
	KeepOrders func(*orders.Orders)

	Monitor Monitor
	Log     logrus.FieldLogger
}

// A Loop keeps the desired config in step with its sources. Only Sync, Retry and Obey
// are safe for concurrent use.
type Loop struct {
	inbox *schedule.Mailbox[news]
	*loopState
}

// news is what the loop hears from the goroutines that never wait for it.
type news struct {
	// snapshots holds the latest of each source that has a new one, by its place in the list.
	snapshots map[int]source.Snapshot
	trigger   apply.Trigger
	certs     *certs.Set
	sync      bool
}

// A loopState holds the fields that belong to the loop's goroutine.
type loopState struct {
	Options
	sources []Source
	builder *pipeline.Builder
	// templateReads counts the reads that have begun. templatesDue is set if one waits for the first build.
	templateReads int
	templatesDue  bool

	// What a build is made from.
	snapshots map[int]source.Snapshot
	union     source.Union
	apps      []*labels.App // of all snapshots
	partial   bool
	certs     certs.Set
	feedback  *pipeline.Feedback
	overlay   orders.Overlay

	// latest is the last build, and running the last one that was applied.
	latest, running *pipeline.Result
	reports         chan report
	// done carries the results of the searches, which take too long for the loop itself.
	done     chan func(context.Context)
	searches sync.WaitGroup
	blame    blame
	recheck  recheck
	portsAt  time.Time // when to look at the busy ports again, or zero

	// end is set once the latest build has been applied, or cannot be without help.
	end *finalResult
}

// New returns a loop that has built nothing yet. The first config waits for a snapshot of each
// source, of which one at least must be more than restored.
func New(options Options, sources ...Source) *Loop {
	options.Monitor.SetCerts(options.Certs.First())
	return &Loop{schedule.NewMailbox[news](), &loopState{
		Options: options, sources: sources, builder: pipeline.New(options.Pipeline),
		snapshots: map[int]source.Snapshot{}, certs: options.Certs.First(), feedback: &pipeline.Feedback{Memory: options.Memory},
		reports: make(chan report), done: make(chan func(context.Context)),
	}}
}

// Sync does what SIGHUP asks for. It fetches from every source now, reads the
// templates again, and tries again whatever was refused or given up on. It does not wait.
// Only the cluster of that name accepts a short list. It does nothing for a name that is unknown.
func (l *Loop) Sync(cluster string) (known bool) {
	if cluster != "" && !l.follows(cluster) {
		return false
	}
	l.inbox.Put(func(n *news) { n.sync = true })
	for _, s := range l.sources {
		if s.Name() == cluster {
			s.Sync()
		} else {
			s.Fetch()
		}
	}
	return true
}

// Retry tries again a config that was refused or failed to load. It does not wait.
func (l *Loop) Retry() { l.inbox.Put(func(n *news) { n.trigger.Retry = true }) }

// Run runs the sources and the loop until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer l.searches.Wait()
	l.announceOrders()
	for i, s := range l.sources {
		running.Go(func() { s.Run(ctx, func(snapshot source.Snapshot) { l.post(i, snapshot) }) })
	}
	running.Go(func() {
		l.Certs.Run(ctx, func(set certs.Set) { l.inbox.Put(func(n *news) { n.certs = &set }) })
	})
	l.recheck.at = time.Now().Add(recheckInterval)
	for ctx.Err() == nil {
		l.step(ctx)
		if end := l.takeEnd(); end != nil && end.gaveUpAfter > 0 {
			l.Log.Errorf("giving up on this reload after %d attempts, until the next change or SIGHUP", end.gaveUpAfter)
		}
		// New feedback makes the next build go over every app. Do that now, while no change waits for it.
		if l.latest != nil && l.latest.Feedback() != l.feedback {
			l.build(apply.Trigger{})
		}
	}
}

// step waits for one thing to happen, and handles it.
func (l *Loop) step(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-l.inbox.Ready():
		l.takeNews(ctx, l.inbox.Take())
	case r := <-l.reports:
		l.handleOutcome(ctx, r.build, r.Outcome)
		close(r.handled)
	case record := <-l.done:
		record(ctx)
	case <-schedule.At(l.blame.retryAt):
		l.blame.retryAt = time.Time{}
		l.build(apply.Trigger{Retry: true})
	case <-schedule.At(l.recheck.at):
		l.recheck.at = time.Now().Add(recheckInterval)
		l.startRecheck(ctx)
	case <-schedule.At(l.portsAt):
		l.releasePorts()
	case <-schedule.At(l.Orders.ThawAt()):
		if l.endOrders(); l.latest != nil {
			l.build(apply.Trigger{})
		}
	}
}

func (l *Loop) takeNews(ctx context.Context, n news) {
	complete := l.takeSnapshots(n.snapshots)
	if n.certs != nil {
		l.Monitor.SetCerts(*n.certs)
		l.certs = *n.certs
	}
	if n.sync {
		l.Log.Info("syncing now, as asked")
		l.forgetUnbindable()
		n.trigger.Retry, l.templatesDue = true, true
	}
	if !complete {
		if n.certs != nil {
			l.Applier.UpdateCerts()
		}
		return
	}
	l.build(n.trigger)
	if n.sync || n.certs != nil {
		l.startRecheck(ctx)
	}
	if l.templatesDue {
		l.templatesDue = false
		l.rereadTemplates(ctx)
	}
}

func (o *loopState) sourceApps() []*labels.App { return o.apps }

func (o *loopState) input() pipeline.Input {
	return pipeline.Input{
		Apps: o.overlay.Apply(o.Orders, o.sourceApps()), Partial: o.partial, Feedback: o.feedback, Shifts: o.Orders.ShiftsByApp(),
		Certs: o.certs.Paths, ACME: haproxy.ACMECerts{Issued: o.certs.Issued, OwnNames: o.certs.OwnNames},
	}
}

// build runs the pipeline, and hands the result to the applier.
func (o *loopState) build(trigger apply.Trigger) {
	o.endOrders()
	result := o.builder.Build(o.input())
	o.latest = result
	monitor, reports := o.Monitor, o.reports
	o.Applier.Set(apply.Desired{
		Document: result.Config.Document, CertVersion: o.certs.Version, Incomplete: result.Config.Fault != nil,
		OptionalPorts: result.ServicePorts, FateOf: fatesIn(result),
		Sent:   func() { monitor.SetBuild(result) },
		Report: func(ctx context.Context, outcome apply.Outcome) { deliver(ctx, reports, result, outcome) },
	}, trigger)
	o.Certs.SetLabelPaths(result.LabelCerts)
}
