package loop

import (
	"context"
	"errors"
	"time"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// blameRetry is the wait after a search in which a check could not run.
const blameRetry = 2 * time.Second

// blame is the search for the apps at fault in a config that HAProxy has refused.
type blame struct {
	cancel context.CancelFunc // nil while no search runs
	// newerRefused is set if a later config was refused during the search.
	newerRefused bool
	retryAt      time.Time
}

// abandon drops the search, because a later config has been applied.
func (b *blame) abandon() {
	if b.cancel != nil {
		b.cancel()
	}
	*b = blame{}
}

func (o *loopState) refused(ctx context.Context, build *pipeline.Result, outcome apply.Outcome) {
	switch {
	case build.Config.Fault != nil: // that is among the build's problems
		o.end = &finalResult{err: errInvalid}
	case o.RefuseWhole:
		o.keepRunningConfig("HAProxy refuses the config, and --skip-config-cleanup keeps us from excluding the app at fault: "+outcome.Alerts[0].Text, outcome, nil)
	case o.blame.cancel != nil:
		o.blame.newerRefused = true
	case build.Feedback() != o.feedback: // the next build may leave out the app at fault already
		o.build(apply.Trigger{Retry: true})
	default:
		o.startBlame(ctx, build, outcome)
	}
}

func (o *loopState) startBlame(ctx context.Context, build *pipeline.Result, outcome apply.Outcome) {
	ctx, cancel := context.WithCancel(ctx)
	o.blame = blame{cancel: cancel}
	validate := validator(o.Check)
	o.search(ctx, func() func(context.Context) {
		refusals, err := build.Isolate(ctx, validate, alertsOf(outcome.Alerts))
		return func(context.Context) {
			if ctx.Err() == nil {
				o.recordBlame(refusals, err, outcome)
			}
		}
	})
}

func (o *loopState) recordBlame(refusals map[pipeline.Key]problem.Problem, err error, outcome apply.Outcome) {
	newerRefused := o.blame.newerRefused
	o.blame.abandon()
	switch _, global := errors.AsType[*haproxy.TemplateError](err); {
	case err == nil:
		o.feedback = o.feedback.Refusing(refusals)
		o.build(apply.Trigger{Retry: true})
	case global:
		o.keepRunningConfig(err.Error(), outcome, err)
		if newerRefused {
			o.build(apply.Trigger{Retry: true})
		}
	default:
		o.Monitor.SetError(apply.TopicCheck, apply.CheckFailure(err))
		o.blame.retryAt, o.end = time.Now().Add(blameRetry), &finalResult{err: errUnchecked, cause: err}
	}
}

// keepRunningConfig reports a refusal that excluding apps cannot fix.
func (o *loopState) keepRunningConfig(why string, outcome apply.Outcome, cause error) {
	message := why + "; the running config stays"
	if outcome.KeptAt != "" {
		message += "; the refused config is in " + outcome.KeptAt
	}
	o.Monitor.SetError(apply.TopicCheck, message)
	o.end = &finalResult{err: errInvalid, cause: cause}
}

// search runs slow work beside the loop. The work must not touch the loop's fields;
// the function that it returns is called by the loop, and may.
func (o *loopState) search(ctx context.Context, work func() (record func(context.Context))) {
	o.searches.Go(func() {
		select {
		case o.done <- work():
		case <-ctx.Done():
		}
	})
}

func validator(check apply.Check) haproxy.Validator {
	return func(ctx context.Context, doc *conf.Document) ([]haproxy.Alert, error) {
		alerts, err := check(ctx, doc)
		return alertsOf(alerts), err
	}
}

func alertsOf(alerts []process.Alert) (converted []haproxy.Alert) {
	for _, alert := range alerts {
		converted = append(converted, haproxy.Alert(alert))
	}
	return converted
}
