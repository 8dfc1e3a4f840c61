package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	// resyncInterval catches whatever the stream has missed.
	resyncInterval = 5 * time.Minute
	// streamDownInterval replaces it while the stream is down, which can last minutes.
	streamDownInterval = 10 * time.Second
	// When a fetch has taken stalledAfter, and longer than the last, another starts beside
	// it. The first is not cancelled, or a leader that is merely slow could never answer.
	stalledAfter     = 9 * time.Second
	maxListsInFlight = 8
	// maxRest bounds the pause that a slow answer earns the leader.
	maxRest = 5 * time.Second
)

var (
	// listGap is the time between two fetches, which grows while events keep coming.
	listGap   = schedule.Backoff{First: 100 * time.Millisecond, Max: 2 * time.Second}
	listRetry = schedule.Backoff{First: 250 * time.Millisecond, Max: 5 * time.Second}
	// awayRetry is the time to the next fetch after one that did not come from the host of the
	// stream, and may be stale. The client returns to that host at the same pace.
	awayRetry = schedule.Backoff{First: 2 * time.Second, Max: time.Minute}
)

// A listFetcher paces the fetches of one whole list: the apps or the pods.
type listFetcher struct {
	kind  state.Kind
	noun  string
	topic problem.Topic
	fetch func(context.Context) ([]marathon.App, error)

	// due is when a fetch is wanted, and notBefore is when the rate limit allows it.
	due, notBefore time.Time
	// eventTime is when the oldest event came that no fetch has covered, or zero.
	eventTime time.Time
	urgent    bool
	// burst counts the fetches in a row that the rate limit held back.
	burst int
	// inFlight holds the fetches whose answers are still of use, oldest first.
	inFlight  []*listFetch
	startedAt time.Time
	took      time.Duration
	failures  int
	// away counts the answers in a row that did not come from the host of the stream.
	away int
	// notOffered is set while Marathon has no such list, or does not let us read it.
	notOffered bool

	// answeredAt is when a fetch last succeeded.
	answeredAt time.Time
	// syncs holds the operator's requests, and deletions the events that can explain an empty list.
	syncs, deletions reasons
	// answeringFor is the clock of holds. It stands still while fetches fail, since a
	// failure does not confirm a short list.
	answeringFor time.Duration
	hold         hold
}

// A listFetch is one fetch of a list.
type listFetch struct {
	stamp                state.Stamp
	startedAt, eventTime time.Time
	cancel               context.CancelFunc
}

func (l *listFetcher) request(at, eventTime time.Time) {
	l.due, l.eventTime = schedule.Earliest(l.due, at), schedule.Earliest(l.eventTime, eventTime)
}

// fetchNow skips the rate limit, and starts even if one fetch is in flight.
func (l *listFetcher) fetchNow(now time.Time) {
	l.due, l.notBefore, l.urgent = now, time.Time{}, true
}

// startsAt returns when the next fetch may start, or zero if none is wanted.
func (l *listFetcher) startsAt() time.Time {
	switch n := len(l.inFlight); {
	case n == 0 && !l.due.IsZero(), n == 1 && l.urgent:
		return slices.MaxFunc([]time.Time{l.due, l.notBefore}, time.Time.Compare)
	case n > 0:
		return l.startedAt.Add(max(stalledAfter, l.took+l.took/8))
	}
	return time.Time{}
}

// startListFetch starts a fetch if one is due, and returns when to call again.
func (f *follower) startListFetch(ctx context.Context, l *listFetcher, now time.Time) time.Time {
	if at := l.startsAt(); at.IsZero() || now.Before(at) {
		return at
	}
	if !l.due.Before(l.notBefore) {
		l.burst = 0
	}
	fetchCtx, cancel := context.WithCancel(ctx)
	fetch := &listFetch{f.cluster.NewStamp(), now, l.eventTime, cancel}
	l.due, l.eventTime, l.urgent, l.startedAt = time.Time{}, time.Time{}, false, now
	if len(l.inFlight) == maxListsInFlight {
		l.cancel(maxListsInFlight-1, maxListsInFlight)
	}
	l.inFlight = append(l.inFlight, fetch)
	f.workers.Go(func() {
		if apps, err := l.fetch(fetchCtx); ctx.Err() == nil {
			f.post(ctx, func(now time.Time) { f.listAnswered(l, fetch, apps, err, now) })
		}
	})
	return l.startsAt()
}

// cancel ends the fetches in a range of inFlight.
func (l *listFetcher) cancel(from, to int) {
	for _, fetch := range l.inFlight[from:to] {
		fetch.cancel()
	}
	l.inFlight = slices.Delete(l.inFlight, from, to)
}

func (f *follower) listAnswered(l *listFetcher, fetch *listFetch, apps []marathon.App, err error, now time.Time) {
	at := slices.Index(l.inFlight, fetch)
	if at < 0 {
		return
	}
	// While we know of pods, such an answer is a failure. It must not make them vanish.
	notOffered := errors.Is(err, marathon.ErrNoPods) && !f.cluster.Has(state.Pods)
	if err != nil && !notOffered {
		f.Monitor.SetError(l.topic, fmt.Sprintf("the %s stay as they are; retrying: %v", l.noun, err))
		l.cancel(at, at+1)
		l.retry(fetch, now)
		return
	}
	if notOffered && !l.notOffered {
		f.Log.Infof("going on without pods: %v", err)
	}
	if pods := f.lists[state.Pods]; l != pods && l.failures > 0 && pods.notOffered {
		pods.fetchNow(now) // both lists may have failed for the same reason, which is gone now
	}
	l.cancel(0, at+1) // the answers of older fetches would be out of date
	if l.failures == 0 && !l.answeredAt.IsZero() {
		l.answeringFor += now.Sub(l.answeredAt)
	}
	l.failures, l.notOffered, l.answeredAt = 0, notOffered, now
	l.pace(now, now.Sub(fetch.startedAt))
	f.accept(l, fetch, apps, now)
}

// retry asks for another fetch after a failed one. The time that one took counts as waiting.
func (l *listFetcher) retry(failed *listFetch, now time.Time) {
	l.failures++
	l.notBefore = schedule.Earliest(now.Add(schedule.Jitter(listRetry.After(l.failures))), failed.startedAt.Add(stalledAfter))
	l.request(now, failed.eventTime)
}

func (f *follower) accept(l *listFetcher, fetch *listFetch, apps []marathon.App, now time.Time) {
	f.Monitor.ClearError(l.topic, "Marathon's list of "+l.noun+" is in use again")
	f.setList(l, fetch.stamp, apps, now)
	l.request(now.Add(cmp.Or(f.PollInterval, resyncInterval)), time.Time{})
	if f.streamDown {
		l.request(now.Add(streamDownInterval), time.Time{})
	}
	if f.isAway() {
		l.away++
		l.request(now.Add(awayRetry.After(l.away)), time.Time{})
	} else {
		l.away = 0
	}
	f.poll(l, now)
	f.changed(fetch.eventTime)
	if l.kind == state.Apps {
		f.next.Resynced, f.firstListAt = true, schedule.Earliest(f.firstListAt, now)
		f.Monitor.Synced(f.Marathon.Host(), now)
	}
}

// isAway reports whether answers come from another host than the events, and so may be stale.
func (f *follower) isAway() bool { return f.streamHost != "" && f.streamHost != f.Marathon.Host() }

// poll fetches again soon if we wait for results that no event announces.
func (f *follower) poll(l *listFetcher, now time.Time) {
	polls := f.cluster.Polls(l.kind)
	for id, wait := range polls {
		if len(polls) > maxAppsWaiting || f.PollInterval > 0 {
			l.request(now.Add(wait), time.Time{})
		} else {
			f.fetchAfter(wait, id, now)
		}
		f.steps.due = true
	}
}

// pace sets the rate limit. So that a busy cluster does not overload its leader,
// the pause is three times as long as the answer took.
func (l *listFetcher) pace(now time.Time, took time.Duration) {
	l.took = took
	l.burst++
	l.notBefore = now.Add(max(listGap.After(l.burst), min(3*took, max(took, maxRest))))
	if l.urgent {
		l.notBefore = time.Time{}
	}
}
