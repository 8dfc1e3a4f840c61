package source

import (
	"context"
	"errors"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	// After more than manyEvents about one app, its next fetch waits at least busyAppGap.
	manyEvents      = 32
	busyAppGap      = 25 * time.Millisecond
	maxAppsInFlight = 4
	// With more apps than maxAppsWaiting, one whole list is cheaper. Single apps are
	// then not fetched for floodPause.
	maxAppsWaiting = 12
	floodPause     = time.Second
	// Fetches that were asked for in advance are in no hurry, so more of them may wait, and
	// they leave room for those that an event asks for.
	maxAppsPlanned     = 100
	maxPlannedInFlight = maxAppsInFlight / 2
)

// appGap is the time between two fetches of one app, which grows while they show no change.
var appGap = schedule.Backoff{First: 4 * time.Millisecond, Max: time.Second, Factor: 3}

// An appFetcher paces the fetches of single apps.
type appFetcher struct {
	byID        map[string]*appFetch
	inFlight    int
	pausedUntil time.Time
}

// An appFetch is the pace of one app's fetches.
type appFetch struct {
	// eventTime is when the oldest event came that no fetch has covered, or zero.
	eventTime time.Time
	events    int
	// terminated is set if one of those events said that the app is gone.
	terminated bool
	// plannedAt is when a fetch is wanted even without another event, or zero.
	plannedAt time.Time
	inFlight  bool
	// gapStep says how far the gap has grown since the last change.
	gapStep   int
	notBefore time.Time
}

func (a *appFetcher) app(id string) *appFetch {
	if a.byID[id] == nil {
		a.byID[id] = &appFetch{}
	}
	return a.byID[id]
}

// requestAt asks for a fetch of an app at a later time. It returns false in a flood, or if too many wait for one.
func (a *appFetcher) requestAt(id string, at, now time.Time) bool {
	if now.Before(a.pausedUntil) || a.byID[id] == nil && len(a.byID) >= maxAppsPlanned {
		return false
	}
	app := a.app(id)
	app.plannedAt = schedule.Earliest(app.plannedAt, at)
	return true
}

// request asks for a fetch of an app. It returns false in a flood of events about many apps.
func (a *appFetcher) request(id string, now time.Time) bool {
	if now.Before(a.pausedUntil) {
		return false
	}
	app := a.app(id)
	app.eventTime = schedule.Earliest(app.eventTime, now)
	app.events++
	waiting := 0
	for _, other := range a.byID {
		if !other.eventTime.IsZero() {
			waiting++
		}
	}
	if waiting <= maxAppsWaiting {
		return true
	}
	for _, other := range a.byID {
		other.eventTime, other.plannedAt = time.Time{}, time.Time{}
	}
	a.pausedUntil = now.Add(floodPause)
	return false
}

// startAppFetches starts the fetches that are due, and returns when to call again.
func (f *follower) startAppFetches(ctx context.Context, now time.Time) (next time.Time) {
	for id, app := range f.apps.byID {
		switch {
		case app.inFlight:
		case now.Before(app.notBefore):
			next = schedule.Earliest(next, app.notBefore)
		case !app.eventTime.IsZero():
			if f.apps.inFlight < maxAppsInFlight {
				f.startAppFetch(ctx, id, app, now)
			}
		case app.plannedAt.IsZero():
			delete(f.apps.byID, id)
		case now.Before(app.plannedAt):
			app.gapStep, next = 0, schedule.Earliest(next, app.plannedAt)
		case f.apps.inFlight < maxPlannedInFlight:
			f.startAppFetch(ctx, id, app, now)
		}
	}
	return next
}

func (f *follower) startAppFetch(ctx context.Context, id string, app *appFetch, startedAt time.Time) {
	stamp, eventTime, busy, terminated := f.cluster.NewStamp(), app.eventTime, app.events > manyEvents, app.terminated
	app.eventTime, app.events, app.terminated, app.inFlight = time.Time{}, 0, false, true
	if !startedAt.Before(app.plannedAt) {
		app.plannedAt = time.Time{}
	}
	f.apps.inFlight++
	f.workers.Go(func() {
		fetchCtx, cancel := withTimeout(ctx, stalledAfter)
		defer cancel()
		answer, err := f.Marathon.App(fetchCtx, id)
		f.post(ctx, func(now time.Time) {
			changed := err == nil && f.cluster.SetApp(stamp, answer, now) ||
				terminated && errors.Is(err, marathon.ErrNotFound) && f.cluster.Delete(stamp, id)
			if changed {
				f.changed(eventTime)
			}
			app.inFlight = false
			if !eventTime.IsZero() { // a planned fetch has its own pace, and must not hold up the next event
				app.pace(now, now.Sub(startedAt), changed, busy)
			}
			f.apps.inFlight--
			f.afterAppFetch(id, err, eventTime, now)
		})
	})
}

func (a *appFetch) pace(now time.Time, took time.Duration, changed, busy bool) {
	if changed {
		a.gapStep = 0
	}
	a.gapStep++
	gap := appGap.After(a.gapStep)
	if busy {
		gap = min(max(gap, busyAppGap, took), appGap.Max)
		for appGap.After(a.gapStep) < gap { // further gaps grow from this one
			a.gapStep++
		}
	}
	a.notBefore = now.Add(gap)
}

// afterAppFetch leaves an app that could not be fetched to the whole lists. Only
// they can tell a deleted app from a pod, or from an app that we may no longer see.
func (f *follower) afterAppFetch(id string, err error, eventTime, now time.Time) {
	if err == nil {
		f.poll(f.lists[state.Apps], now)
		if f.isAway() {
			f.resync(now.Add(confirmDelay), time.Time{})
		}
		return
	}
	if !errors.Is(err, marathon.ErrNotFound) {
		f.Log.Debugf("%s is left to the next resync: %v", id, err)
	}
	f.resync(now, eventTime)
}
