package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	// quietResync catches whatever the stream has missed.
	quietResync = 5 * time.Minute
	// deafResync stands in for a stream that is down, whose backoff may last minutes.
	deafResync = 10 * time.Second
	// The gap between fetches doubles while events keep coming.
	firstListGap, longestListGap = 100 * time.Millisecond, 2 * time.Second
	firstRetry, longestRetry     = 250 * time.Millisecond, 5 * time.Second
	// A fetch that has taken this long, and longer than the last, is joined by another.
	// It is not cancelled, or a leader that is merely slow would never get to answer.
	stalled     = 9 * time.Second
	mostStalled = 8
	// doubtEmpty is how long a list must stay empty, when no event has told of deletions.
	doubtEmpty = 10 * time.Second
)

// A lister paces the fetches of one whole list.
type lister struct {
	kind  state.Kind
	noun  string
	topic status.Topic
	fetch func(context.Context) ([]marathon.App, error)

	// due is when a fetch is wanted, and notBefore when the last one allows it.
	due, notBefore time.Time
	heardAt        time.Time
	gap            time.Duration
	urgent         bool
	// inFlight holds the fetches whose answers are still of use, oldest first.
	inFlight  []*listing
	startedAt time.Time
	took      time.Duration
	failures  int
	// refused is set while Marathon does not offer the list.
	refused bool

	// trusted counts the reasons to believe an empty list, and spent those that a fetch has used up.
	trusted, spent int
	emptySince     time.Time
}

// A listing is one fetch of a list.
type listing struct {
	stamp              state.Stamp
	startedAt, heardAt time.Time
	trusted            int
	cancel             context.CancelFunc
}

func (l *lister) want(at, heardAt time.Time) {
	l.due, l.heardAt = earliest(l.due, at), earliest(l.heardAt, heardAt)
}

// hurry asks for a fetch that waits for no gap, nor for one other fetch.
func (l *lister) hurry(now time.Time) {
	l.due, l.notBefore, l.urgent = now, time.Time{}, true
}

// startsAt returns when the next fetch may start, or zero if none is wanted.
func (l *lister) startsAt() time.Time {
	switch n := len(l.inFlight); {
	case n == 0 && !l.due.IsZero(), n == 1 && l.urgent:
		return later(l.due, l.notBefore)
	case n > 0:
		return l.startedAt.Add(max(stalled, l.took+l.took/8))
	}
	return time.Time{}
}

// startList starts a fetch if one is due, and returns when to call again.
func (p *Processor) startList(ctx context.Context, l *lister, now time.Time) time.Time {
	if at := l.startsAt(); at.IsZero() || now.Before(at) {
		return at
	}
	if !l.due.Before(l.notBefore) {
		l.gap = 0 // nothing had to wait, so the burst is over
	}
	f := &listing{stamp: p.Cluster.Stamp(), startedAt: now, heardAt: l.heardAt, trusted: l.trusted}
	l.due, l.heardAt, l.urgent, l.startedAt = time.Time{}, time.Time{}, false, now
	if len(l.inFlight) == mostStalled {
		l.drop(mostStalled-1, mostStalled)
	}
	l.inFlight = append(l.inFlight, f)
	fetchCtx, cancel := context.WithCancel(ctx)
	f.cancel = cancel
	p.workers.Go(func() {
		if apps, err := l.fetch(fetchCtx); ctx.Err() == nil {
			p.post(ctx, func(now time.Time) { p.answered(l, f, apps, err, now) })
		}
	})
	return l.startsAt()
}

// drop ends the fetches in a range of inFlight.
func (l *lister) drop(from, to int) {
	for _, f := range l.inFlight[from:to] {
		f.cancel()
	}
	l.inFlight = slices.Delete(l.inFlight, from, to)
}

func (p *Processor) answered(l *lister, f *listing, apps []marathon.App, err error, now time.Time) {
	at := slices.Index(l.inFlight, f)
	if at < 0 {
		return
	}
	// Pods that we know of must not vanish over a refusal.
	refused := errors.Is(err, marathon.ErrNoPods) && !p.Cluster.Has(state.Pods)
	if err != nil && !refused {
		p.Board.Trouble(l.topic, fmt.Sprintf("the %s stay as they are; retrying: %v", l.noun, err))
		l.drop(at, at+1)
		l.retry(f, now)
		return
	}
	if refused && !l.refused {
		p.Log.Infof("going on without pods: %v", err)
	}
	if pods := p.lists[state.Pods]; l != pods && l.failures > 0 && pods.refused {
		pods.hurry(now) // what kept us from the apps may have been all that kept us from the pods
	}
	l.drop(0, at+1) // older fetches have nothing left to tell
	l.failures, l.refused = 0, refused
	l.pace(now, now.Sub(f.startedAt))
	if p.doubts(l, f, apps, now) {
		p.Board.Trouble(l.topic, fmt.Sprintf("Marathon suddenly lists no %s; that is believed once it has lasted %s", l.noun, doubtEmpty))
		l.want(now.Add(time.Second), time.Time{})
		return
	}
	p.believe(l, f, apps, now)
}

// retry asks for another fetch after a failed one. The time that one took counts as waiting.
func (l *lister) retry(f *listing, now time.Time) {
	wait := min(firstRetry<<min(l.failures, 8), longestRetry)
	l.failures++
	l.emptySince = time.Time{}
	l.notBefore = earliest(now.Add(wait/2+rand.N(wait/2)), f.startedAt.Add(stalled))
	l.want(now, f.heardAt)
}

func (p *Processor) believe(l *lister, f *listing, apps []marathon.App, now time.Time) {
	l.spent = f.trusted
	p.Board.Recovered(l.topic, "Marathon's list of "+l.noun+" is in use again")
	p.Cluster.SetList(l.kind, f.stamp, apps, now)
	l.want(now.Add(cmp.Or(p.PollInterval, quietResync)), time.Time{})
	if p.deaf {
		l.want(now.Add(deafResync), time.Time{})
	}
	p.poll(l, now)
	p.changed(f.heardAt)
	if l.kind == state.Apps {
		p.resynced, p.listedAt = true, earliest(p.listedAt, now)
		p.Board.Synced(p.Marathon.Host(), now)
	}
}

// poll fetches again soon for results that no event announces.
func (p *Processor) poll(l *lister, now time.Time) {
	if wait := p.Cluster.Poll(l.kind); wait > 0 {
		l.want(now.Add(wait), time.Time{})
	}
}

// pace keeps a busy cluster from loading its leader: it gets three times as long a rest as it took to answer.
func (l *lister) pace(now time.Time, took time.Duration) {
	l.took, l.gap = took, min(max(2*l.gap, firstListGap), longestListGap)
	l.notBefore = now.Add(max(l.gap, min(3*took, max(took, longestRetry))))
	if l.urgent {
		l.notBefore = time.Time{}
	}
}

// doubts reports whether a list is empty for no reason that we know of.
func (p *Processor) doubts(l *lister, f *listing, apps []marathon.App, now time.Time) bool {
	// Before the first list, the servers of an earlier run are apps unless pods account for them.
	inherited := p.Serving && l.kind == state.Apps && !p.Cluster.Listed(state.Apps) && !p.Cluster.Has(state.Pods)
	had := inherited || p.Cluster.Has(l.kind)
	if len(apps) > 0 || !had || f.trusted > l.spent {
		l.emptySince = time.Time{}
		return false
	}
	l.emptySince = earliest(l.emptySince, now)
	return now.Sub(l.emptySince) < doubtEmpty
}
