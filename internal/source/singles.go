package source

import (
	"context"
	"errors"
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	// The gap between two fetches of one app triples while they bring no news.
	firstSingleGap, longestSingleGap = 4 * time.Millisecond, time.Second
	// While events about one app pour in, even news does not bring the gap below crowdedGap.
	manyEvents          = 32
	crowdedGap          = 25 * time.Millisecond
	mostSinglesInFlight = 4
	// With more apps than this waiting, one whole list is the cheaper way.
	mostSinglesWaiting = 12
	floodLasts         = time.Second
)

// singles paces the fetches of one app at a time.
type singles struct {
	apps         map[string]*single
	inFlight     int
	floodedUntil time.Time
}

type single struct {
	// heardAt is when the oldest event came that no fetch has covered, or zero.
	heardAt   time.Time
	events    int
	inFlight  bool
	gap       time.Duration
	notBefore time.Time
}

// want asks for a fetch of an app. It returns false in a flood of events about many apps.
func (s *singles) want(id string, now time.Time) bool {
	if now.Before(s.floodedUntil) {
		return false
	}
	if s.apps[id] == nil {
		s.apps[id] = &single{}
	}
	app := s.apps[id]
	app.heardAt = earliest(app.heardAt, now)
	app.events++
	waiting := 0
	for _, other := range s.apps {
		if !other.heardAt.IsZero() {
			waiting++
		}
	}
	if waiting <= mostSinglesWaiting {
		return true
	}
	for _, other := range s.apps {
		other.heardAt = time.Time{}
	}
	s.floodedUntil = now.Add(floodLasts)
	return false
}

// startSingles starts the fetches that are due, and returns when to call again.
func (p *Processor) startSingles(ctx context.Context, now time.Time) (next time.Time) {
	s := &p.singles
	for id, app := range s.apps {
		switch {
		case app.inFlight:
		case now.Before(app.notBefore):
			next = earliest(next, app.notBefore)
		case app.heardAt.IsZero():
			delete(s.apps, id)
		case s.inFlight < mostSinglesInFlight:
			p.startSingle(ctx, id, app, now)
		}
	}
	return next
}

func (p *Processor) startSingle(ctx context.Context, id string, app *single, startedAt time.Time) {
	stamp, heardAt, crowded := p.Cluster.Stamp(), app.heardAt, app.events > manyEvents
	app.heardAt, app.events, app.inFlight = time.Time{}, 0, true
	p.singles.inFlight++
	p.workers.Go(func() {
		answer, err := p.Marathon.App(ctx, id)
		p.post(ctx, func(now time.Time) {
			news := err == nil && p.Cluster.SetApp(stamp, answer, now)
			if news {
				p.changed(heardAt)
			}
			app.inFlight = false
			app.pace(now, now.Sub(startedAt), news, crowded)
			p.singles.inFlight--
			p.afterSingle(id, err, heardAt, now)
		})
	})
}

func (s *single) pace(now time.Time, took time.Duration, news, crowded bool) {
	if news {
		s.gap = 0
	}
	s.gap = max(3*s.gap, firstSingleGap)
	if crowded {
		s.gap = max(s.gap, crowdedGap, took)
	}
	s.gap = min(s.gap, longestSingleGap)
	s.notBefore = now.Add(s.gap)
}

// afterSingle leaves an app that could not be fetched to the whole lists. Only
// they can tell a deleted app from a pod, or from one that we may no longer see.
func (p *Processor) afterSingle(id string, err error, heardAt, now time.Time) {
	if err == nil {
		p.poll(p.lists[state.Apps], now)
		return
	}
	if !errors.Is(err, marathon.ErrNotFound) {
		p.Log.Debugf("%s is left to the next resync: %v", id, err)
	}
	p.resync(now, heardAt)
}
