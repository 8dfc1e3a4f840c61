package source

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// Marathon silently leaves out the apps that our account may not see, so a list that is
// suddenly much shorter may be wrong. Its removals are held for a while; the rest of it counts.

const (
	// A mass removal takes at least massApps apps, and one in massShare of those that are served.
	massApps, massShare = 10, 4
	// The gap between the fetches of a held list grows with the hold.
	minHoldGap, maxHoldGap = time.Second, 10 * time.Second
)

// A shortfall is what a list lacks.
type shortfall struct {
	state.Loss
	// empty is set if the list has nothing at all, and we know of no reason for that.
	empty bool
	// frozen is set if it lacks an app during a freeze, and then only a thaw ends the hold.
	frozen bool
}

func isMass(apps, served int) bool { return apps >= massApps && apps*massShare >= served }

// A hold is the wait before a short list is accepted. The zero value holds nothing.
type hold struct {
	shortfall
	mass bool
	// The hold lasts for wait from since, by the list's answeringFor.
	since, wait time.Duration
}

func (h hold) stands() bool { return h.wait > 0 }

// nextHold returns the hold that a list calls for, given the one before it.
func (o Options) nextHold(last hold, s shortfall, now time.Duration) hold {
	// A mass removal stays one until most of it is back. Otherwise one kill or one
	// new app could take it below a quarter, and so remove all the others.
	h := hold{shortfall: s, since: now, mass: isMass(s.Missing, s.Served) || last.mass && s.Missing > 0 && s.Missing+s.Ended >= massApps}
	if h.mass {
		h.wait = o.RemovalDelay
	}
	if s.empty {
		h.wait = max(h.wait, o.DoubtFor)
	}
	if s.frozen {
		h.wait = math.MaxInt64
	}
	if last.stands() && !isMass(s.New, s.Served) {
		h.since = last.since
	}
	return h
}

// reasons holds the stamps of the first and the last reason to accept a short list that no list has used up.
type reasons struct{ first, last state.Stamp }

func (r *reasons) add(stamp state.Stamp) { r.first, r.last = cmp.Or(r.first, stamp), stamp }

// use reports whether a reason came before the fetch with this stamp.
func (r *reasons) use(fetch state.Stamp) bool {
	switch {
	case r.first == 0 || fetch < r.first:
		return false
	case fetch < r.last:
		r.first = r.last
	default:
		*r = reasons{}
	}
	return true
}

// setList takes in a whole list, with or without its removals.
func (f *follower) setList(l *listFetcher, stamp state.Stamp, apps []marathon.App, now time.Time) {
	if !f.cluster.Listed(l.kind) && !l.notOffered {
		f.cluster.Restore(l.kind, f.saved)
	}
	f.saved = slices.DeleteFunc(f.saved, func(app *labels.App) bool { return app.Definition.Pod == (l.kind == state.Pods) })
	asked, explained := l.syncs.use(stamp), l.deletions.use(stamp)
	if l.kind == state.Apps {
		f.inherited.asked, f.inherited.explained = f.inherited.asked || asked, f.inherited.explained || explained
	}
	loss := f.cluster.Loss(l.kind, stamp, apps)
	s := shortfall{Loss: loss, empty: len(apps) == 0 && loss.Missing > 0 && !explained, frozen: loss.Missing > 0 && f.frozen()}
	if f.holds(&l.hold, l, s, asked && !s.frozen) {
		f.cluster.SetShortList(l.kind, stamp, apps, now)
	} else {
		f.cluster.SetList(l.kind, stamp, apps, now)
	}
}

// holds brings a hold up to date with a list, and reports whether it stands. asked is set if
// an operator has accepted the list.
func (f *follower) holds(h *hold, l *listFetcher, s shortfall, asked bool) bool {
	defer f.reportHolds()
	*h = f.nextHold(*h, s, l.answeringFor)
	waited := l.answeringFor - h.since
	if waited < h.wait && !asked {
		l.request(l.answeredAt.Add(min(max(waited/10, minHoldGap), maxHoldGap, h.wait-waited)), time.Time{})
		return true
	}
	if h.mass {
		f.Log.Warnf("removing %d of the %d served %s, which Marathon no longer lists with tasks", s.Missing, s.Served, l.noun)
		if f.BeforeMassRemoval != nil {
			f.BeforeMassRemoval()
		}
	}
	*h = hold{}
	return false
}

// An inheritedHold keeps the config of an earlier run. asked and explained say which reasons the lists have had so far.
type inheritedHold struct {
	hold
	asked, explained bool
}

// holdsFirstSnapshot reports whether the config of an earlier run has to stay, because it serves
// too many apps that are neither listed nor saved. No config that we can build would have them.
func (f *follower) holdsFirstSnapshot() bool {
	apps := f.cluster.Apps()
	s := shortfall{empty: f.Serving && len(apps) == 0 && !f.inherited.explained}
	if f.Unlisted != nil {
		s.Missing, s.Served = f.Unlisted(apps)
	}
	return f.holds(&f.inherited.hold, f.lists[state.Apps], s, f.inherited.asked)
}

func (f *follower) reportHolds() {
	var apps int
	var messages []string
	add := func(h hold, noun, meanwhile string) {
		if h.stands() {
			apps, messages = apps+h.Missing, append(messages, h.describe(noun, meanwhile, f.howToSync()))
		}
	}
	for _, l := range f.lists {
		add(l.hold, l.noun, "they keep their traffic")
	}
	add(f.inherited.hold, "apps", "the last good config stays as it is")
	f.Monitor.SetHeldRemovals(apps)
	if message := strings.Join(messages, ". "); message == "" {
		f.Monitor.ClearError(TopicRemoval, "no removal is held any more")
	} else {
		f.Monitor.SetError(TopicRemoval, message)
	}
}

func (h hold) describe(noun, meanwhile, howToSync string) string {
	what := "Marathon suddenly lists no " + noun
	if h.mass || h.frozen {
		what = fmt.Sprintf("%d of the %d served %s are gone from Marathon's list or have no tasks, and no event says why", h.Missing, h.Served, noun)
	}
	if h.frozen {
		return fmt.Sprintf("%s; %s until the freeze ends", what, meanwhile)
	}
	return fmt.Sprintf("%s; %s until that has lasted for %s. Check that our account may still see them, "+
		"or remove them now with %s", what, meanwhile, h.wait, howToSync)
}
