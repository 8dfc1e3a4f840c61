package inspect

import (
	"cmp"
	"slices"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
)

// Running is what a balancer knows of itself.
type Running struct {
	// Document is the config that HAProxy runs, or nil.
	Document *conf.Document
	// Build has that config's apps. It is nil for the last good config of an earlier run.
	Build *pipeline.Result
	// Wanted is the latest build, or nil. Waiting says why HAProxy does not run it yet.
	Wanted  *pipeline.Result
	Waiting string
	// Tasks are those of the services in the config, by backend. They can be newer than Build's.
	Tasks map[string][]Task
	// Servers has HAProxy's verdicts by backend, or is nil if it does not tell.
	Servers  map[string][]stats.Server
	Certs    []certs.Cert
	Problems []problem.Problem
	// Redact hides secrets in a text.
	Redact func(string) string
}

// Explain says where the balancer sends a target now.
func (r *Running) Explain(target Target) *Explanation {
	e := &Explanation{outcome: r.outcome(), running: r}
	switch {
	case r.Document == nil:
		e.sentence = "HAProxy runs no config yet"
	case r.isAdding(target.id) && e.appOf(target.id) == nil:
		e.sentence = target.id + " is not served yet: " + r.Waiting
		e.facts.Problems(r.problemsOf(target.id))
	case r.Build == nil && target.url == nil && target.port == 0:
		e.backendsNamedFor(target.id)
	default:
		e.target(target)
	}
	e.facts.Problems(r.problemsOf(""))
	if r.Waiting != "" {
		e.facts.Row("note", "this is what HAProxy runs now, which may be out of date: "+r.Waiting)
	}
	if r.Servers == nil && r.Document != nil {
		e.facts.Row("note", "HAProxy has not told the state of its servers, so a task that is in may still fail its check")
	}
	e.sentence = r.Redact(e.sentence)
	e.facts.hide(r.Redact)
	return e
}

func (r *Running) outcome() *outcome {
	o := &outcome{Result: &pipeline.Result{Config: &haproxy.Config{}}}
	if r.Build != nil {
		o = newOutcome(r.Build)
	} else if r.Wanted != nil { // the first config may run before its outcome is known
		o.options = r.Wanted.Options()
	}
	o.doc = r.Document
	return o
}

// isAdding reports whether a build that waits has an app, or a colour, of this id.
func (r *Running) isAdding(id string) bool {
	return r.Build != nil && r.Wanted != nil && r.Wanted != r.Build && (&outcome{Result: r.Wanted}).appOf(id) != nil
}

func (r *Running) problemsOf(id string) []problem.Problem {
	return slices.DeleteFunc(slices.Clone(r.Problems), func(p problem.Problem) bool { return p.App != id })
}

// backendsNamedFor explains an app by the names in a config, which is all that the last good one has.
func (e *Explanation) backendsNamedFor(id string) {
	backends, servers := 0, 0
	for _, section := range e.doc.Sections {
		if appNamedBy(section) == id {
			e.facts.Row("backend", section.Name)
			backends, servers = backends+1, servers+e.servers(section, nil, "")
		}
	}
	switch {
	case backends == 0:
		e.sentence = id + " has no backend in the last good config"
	case servers == 0:
		e.sentence = id + " is " + noneInService
	default:
		e.sentence = id + " is " + string(Served)
	}
	e.facts.Problems(e.running.problemsOf(id))
}

// down is the state of a task that is in the config, but gets no request from HAProxy.
const down TaskState = "down"

// withVerdict returns the task as HAProxy has its server.
func (r *Running) withVerdict(task Task, backend, server string) Task {
	if r == nil {
		return task
	}
	i := slices.IndexFunc(r.Servers[backend], func(s stats.Server) bool { return s.Name == server })
	if i < 0 || task.State != In {
		return task
	}
	verdict := r.Servers[backend][i]
	states := map[stats.State]TaskState{stats.Down: down, stats.Maint: Out, stats.Sticky: Draining}
	task.State, task.Reason = cmp.Or(states[verdict.State], In), colonJoin("HAProxy says "+verdict.Status, verdict.Check)
	return task
}
