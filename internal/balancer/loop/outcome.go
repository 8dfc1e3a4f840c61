package loop

import (
	"context"
	"errors"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
)

// A report is the applier's word on one build.
type report struct {
	build *pipeline.Result
	apply.Outcome
	handled chan struct{}
}

// deliver returns once the loop has handled the outcome, so that the applier does
// not go on with a build that the outcome has made out of date.
func deliver(ctx context.Context, to chan<- report, build *pipeline.Result, outcome apply.Outcome) {
	r := report{build, outcome, make(chan struct{})}
	select {
	case to <- r:
		<-r.handled
	case <-ctx.Done():
	}
}

// A finalResult is how the work on a build ended. The monitor has been told any details.
type finalResult struct {
	err error // nil if the build was applied
	// cause is the error behind err, if a search ran into one.
	cause       error
	gaveUpAfter int
}

var (
	errInvalid   = errors.New("the config is not valid, and nothing was changed")
	errUnchecked = errors.New("the config could not be checked, and nothing was changed")
	errUnwritten = errors.New("the config has not been written")
	errUnloaded  = errors.New("HAProxy has not loaded the config")
)

func (o *loopState) takeEnd() (end *finalResult) {
	end, o.end = o.end, nil
	return end
}

// handleOutcome turns what became of a build into feedback for the next.
func (o *loopState) handleOutcome(ctx context.Context, build *pipeline.Result, outcome apply.Outcome) {
	o.Monitor.SetOutcome(build, outcome.Result)
	switch outcome.Result {
	case apply.Applied:
		o.applied(build)
	case apply.Refused:
		o.refused(ctx, build, outcome)
	case apply.PortsBusy:
		o.leaveOutPorts(outcome.Ports)
	case apply.CheckFailed:
		o.end = &finalResult{err: errUnchecked}
	case apply.WriteFailed:
		o.end = &finalResult{err: errUnwritten}
	case apply.GaveUp:
		o.end = &finalResult{err: errUnloaded, gaveUpAfter: outcome.Attempts}
	case apply.ReloadFailed: // the applier retries
	}
}

func (o *loopState) applied(build *pipeline.Result) {
	o.blame.abandon()
	o.endShifts(o.running, build)
	o.running = build
	before := o.feedback
	o.feedback = build.Applied(before)
	if o.feedback.Memory != before.Memory && o.Remember != nil {
		o.Remember(o.feedback.Memory)
	}
	if build == o.latest {
		o.end = &finalResult{}
	} else if o.feedback != before { // the later build may need the last good labels of this one
		o.build(apply.Trigger{})
	}
}
