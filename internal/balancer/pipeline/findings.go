package pipeline

import (
	"maps"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// Findings is what applying earlier builds has taught us. It is never changed once made.
type Findings struct {
	// Refused holds the definitions that HAProxy does not accept.
	Refused map[Key]problem.Problem
	Busy    []haproxy.BusyPort

	lastGood map[name]good
}

var noFindings = &Findings{}

// good is what an app was last served with.
type good struct {
	key    Key
	labels map[string]string
	ports  []int
}

// Refusing returns the findings with more refusals.
func (f Findings) Refusing(refusals map[Key]problem.Problem) *Findings {
	refused := make(map[Key]problem.Problem, len(refusals)+len(f.Refused))
	maps.Copy(refused, refusals)
	maps.Copy(refused, f.Refused)
	f.Refused = refused
	return &f
}

// Accepting returns the findings without the refusals of some definitions.
func (f Findings) Accepting(keys []Key) *Findings {
	f.Refused = maps.Clone(f.Refused)
	for _, key := range keys {
		delete(f.Refused, key)
	}
	return &f
}

// WithBusy returns the findings with another list of busy ports.
func (f Findings) WithBusy(busy []haproxy.BusyPort) *Findings {
	f.Busy = busy
	return &f
}

// Applied returns the findings once HAProxy runs the result: its labels are the
// last good ones, and refusals that no app needs are gone. If that changes
// nothing, it returns f itself.
func (r *Result) Applied(f *Findings) *Findings {
	next := &Findings{Busy: f.Busy, Refused: map[Key]problem.Problem{}, lastGood: make(map[name]good, len(f.lastGood))}
	changed := false
	for _, app := range r.Apps {
		for _, v := range []*variant{app.own, app.fallback} {
			if v == nil {
				continue
			}
			if refusal, ok := f.Refused[v.key]; ok {
				next.Refused[v.key] = refusal
			}
		}
		last, known := f.lastGood[app.name]
		switch failing := app.Excluded || app.LastGood; {
		case !failing && app.rendered != nil && app.rendered.Served() && last.key != app.own.key:
			next.lastGood[app.name], changed = good{app.own.key, app.Definition.Labels, app.own.ports()}, true
		case known && (failing || app.rendered != nil):
			next.lastGood[app.name] = last
		}
	}
	if !changed && len(next.lastGood) == len(f.lastGood) && len(next.Refused) == len(f.Refused) {
		return f
	}
	return next
}
