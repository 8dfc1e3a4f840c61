package source

import (
	"context"
	"sync"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// A follower is the goroutine that owns a cluster's state. The workers that it
// starts, for the stream, fetches and lookups, reach that state only through post.
type follower struct {
	Options
	inbox   chan func(now time.Time)
	workers sync.WaitGroup

	cluster       *state.Cluster
	lists         [2]*listFetcher // by state.Kind
	apps          appFetcher
	versions      versionFetcher
	steps         stepFetcher
	resolver      resolver
	deferredKills map[taskName]deferredKill
	streamDown    bool
	// streamHost is the host of the stream while one is open.
	streamHost string

	// saved holds the apps that an earlier run served, until the first list of their kind.
	saved     []*labels.App
	inherited inheritedHold
	restorer  restorer
	frozen    func() bool

	publish func(Snapshot)
	// next is the snapshot that is due, still without its apps, or nil.
	next *Snapshot
	// firstListAt is when the first list of apps was accepted.
	firstListAt  time.Time
	hasPublished bool
	wasStale     bool // the last snapshot
}

func newFollower(o Options, publish func(Snapshot)) *follower {
	return &follower{
		Options: o, inbox: make(chan func(time.Time), 256), publish: publish, cluster: state.New(o.State),
		lists: [2]*listFetcher{
			state.Apps: {kind: state.Apps, noun: "apps", topic: TopicApps, fetch: o.Marathon.Apps},
			state.Pods: {kind: state.Pods, noun: "pods", topic: TopicPods, fetch: o.Marathon.Pods},
		},
		apps:          appFetcher{byID: map[string]*appFetch{}},
		resolver:      resolver{failedAt: map[string]time.Time{}},
		deferredKills: map[taskName]deferredKill{},
	}
}

func (f *follower) run(ctx context.Context, syncDue, fetchDue <-chan struct{}) {
	defer f.workers.Wait()
	if f.Several {
		f.restorer = restorer{phase: waiting, startedAt: time.Now()}
	}
	if f.Saved != nil {
		f.startSaving(ctx)
	}
	if f.PollInterval == 0 {
		f.workers.Go(func() {
			f.Marathon.Follow(ctx, func(e marathon.Event) {
				f.post(ctx, func(now time.Time) { f.handle(e, now) })
			})
		})
	}
	f.resync(time.Now(), time.Time{})
	for {
		select {
		case <-ctx.Done():
			return
		case <-schedule.At(f.act(ctx, time.Now())):
		case work := <-f.inbox:
			work(time.Now())
			for range len(f.inbox) { // a burst makes one snapshot
				(<-f.inbox)(time.Now())
			}
		case <-syncDue:
			f.syncNow(time.Now())
		case <-fetchDue:
			f.resync(time.Now(), time.Time{})
		}
	}
}

// act does all that is due, and returns when more will be, or zero. The snapshot
// comes after the kills, versions and lookups, because it depends on them.
func (f *follower) act(ctx context.Context, now time.Time) time.Time {
	next := schedule.Earliest(
		f.startVersionFetches(ctx, now),
		f.endDeferredKills(now),
		f.dropDeadTasks(now),
		f.startStepFetch(ctx, now),
		f.startLookups(ctx, now),
		f.publishIfDue(now),
		f.restoreIfDue(now),
	)
	f.fetchRivals(now)
	return schedule.Earliest(
		next,
		f.startAppFetches(ctx, now),
		f.startListFetch(ctx, f.lists[state.Apps], now),
		f.startListFetch(ctx, f.lists[state.Pods], now),
	)
}

// post hands work to the follower's goroutine.
func (f *follower) post(ctx context.Context, work func(now time.Time)) {
	select {
	case f.inbox <- work:
	case <-ctx.Done():
	}
}

// changed makes a snapshot due. eventTime is when the event behind the change came, or zero.
func (f *follower) changed(eventTime time.Time) {
	if f.next == nil {
		f.next = &Snapshot{}
	}
	f.next.ChangedAt = schedule.Earliest(f.next.ChangedAt, eventTime)
}

// publishIfDue returns when to call again, if the snapshot has to wait.
func (f *follower) publishIfDue(now time.Time) time.Time {
	if f.isStale() != f.wasStale {
		f.changed(time.Time{})
	}
	if f.next == nil || !f.cluster.Listed(state.Apps) {
		return time.Time{}
	}
	if until := f.firstSnapshotAt(); !f.hasPublished && now.Before(until) {
		return until
	}
	if !f.hasPublished && f.holdsFirstSnapshot() {
		return time.Time{}
	}
	f.next.Apps, f.next.Stale = f.cluster.Apps(), f.isStale()
	f.publish(*f.next)
	f.next, f.hasPublished, f.wasStale = nil, true, f.next.Stale
	return time.Time{}
}

// firstSnapshotAt gives pods, versions, steps and lookups some time, so that the first config is not a partial one.
func (f *follower) firstSnapshotAt() time.Time {
	pods := f.lists[state.Pods]
	podsUnknown := !f.cluster.Listed(state.Pods) || pods.notOffered && (pods.urgent || len(pods.inFlight) > 0)
	switch {
	case podsUnknown && f.Serving:
		return f.firstListAt.Add(f.DoubtFor)
	case !f.versions.waitEnds.IsZero():
		return f.versions.waitEnds
	case podsUnknown && pods.failures == 0, f.resolver.pending > 0, f.steps.inFlight:
		return f.firstListAt.Add(time.Second)
	}
	return time.Time{}
}
