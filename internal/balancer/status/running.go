package status

import (
	"cmp"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
)

// SetOutcome notes what became of an attempt to apply a build.
func (t *Tracker) SetOutcome(build *pipeline.Result, outcome apply.Result) {
	t.mu.Lock()
	t.outcome = outcome
	if outcome == apply.Applied {
		t.applied = build
	}
	t.mu.Unlock()
	if outcome == apply.Applied {
		t.onServing()
	}
}

// waitingAfter says why a build does not run, by the outcome of the last attempt.
var waitingAfter = map[apply.Result]string{
	apply.Refused:      "the new config is not valid",
	apply.CheckFailed:  "the new config could not be checked",
	apply.WriteFailed:  "the new config could not be written",
	apply.ReloadFailed: "the reload has failed, and will be tried again",
	apply.GaveUp:       "the reload has failed too often; SIGHUP tries again",
}

// running returns the build whose routes HAProxy runs, and why that is not the
// latest one. The caller holds the lock.
func (t *Tracker) running(doc *conf.Document) (_ *pipeline.Result, waiting string) {
	switch {
	case t.build == nil && doc == nil:
		return nil, ""
	case t.build == nil:
		return nil, "Marathon has not answered yet, so HAProxy runs the last good config"
	case doc == nil:
		return nil, cmp.Or(waitingAfter[t.outcome], "HAProxy has yet to start")
	// The document is the quicker witness: an outcome also waits for the files to be written.
	case doc == t.build.Config.Document, t.applied == t.build:
		return t.build, ""
	}
	return t.applied, cmp.Or(waitingAfter[t.outcome], "a reload is pending")
}
