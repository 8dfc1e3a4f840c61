package pipeline

import (
	"maps"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// Feedback is what applying earlier builds has taught the loop. It is never changed once made.
type Feedback struct {
	// Refused holds the definitions that HAProxy does not accept.
	Refused map[Key]problem.Problem
	Busy    []haproxy.BusyPort
	Memory  Memory
}

var noFeedback = &Feedback{}

// Refusing returns the feedback with more refusals.
func (f Feedback) Refusing(refusals map[Key]problem.Problem) *Feedback {
	refused := make(map[Key]problem.Problem, len(refusals)+len(f.Refused))
	maps.Copy(refused, refusals)
	maps.Copy(refused, f.Refused)
	f.Refused = refused
	return &f
}

// Accepting returns the feedback without the refusals of some definitions.
func (f Feedback) Accepting(keys []Key) *Feedback {
	f.Refused = maps.Clone(f.Refused)
	for _, key := range keys {
		delete(f.Refused, key)
	}
	return &f
}

// WithBusy returns the feedback with another list of busy ports.
func (f Feedback) WithBusy(busy []haproxy.BusyPort) *Feedback {
	f.Busy = busy
	return &f
}

// Applied returns the feedback for when HAProxy runs the result. The labels that
// have served a task become the last good ones, the apps that serve a port or a route
// become its holders, and the refusals of definitions that are gone are dropped. If that changes nothing, it returns f itself.
func (r *Result) Applied(f *Feedback) *Feedback {
	next := &Feedback{Busy: f.Busy, Refused: map[Key]problem.Problem{}, Memory: f.Memory}
	next.Memory.Holders = r.Config.Holders(f.Memory.Holders, r.shouldHaveTasks)
	before := f.Memory.LastGood.all()
	good, changed := make(lastGoods, len(before)), false
	for _, app := range r.Apps {
		for _, v := range []*variant{app.own, app.fallback} {
			if v == nil {
				continue
			}
			for _, key := range []Key{v.key, v.key.whileEmpty()} {
				if refusal, ok := f.Refused[key]; ok {
					next.Refused[key] = refusal
				}
			}
		}
		last, known := before[app.name]
		switch failing := app.Excluded || app.LastGood; {
		case !failing && app.rendered != nil && app.rendered.Served() && !app.own.awaited() && last.key != app.own.key:
			good[app.name], changed = lastGood{app.Definition.Labels, app.own.ports(), app.own.portNames(), app.own.key}, true
		case known && (failing || app.rendered != nil):
			good[app.name] = last
		}
	}
	if changed || len(good) != len(before) {
		next.Memory.LastGood = &good
	}
	if next.Memory == f.Memory && len(next.Refused) == len(f.Refused) {
		return f
	}
	return next
}
