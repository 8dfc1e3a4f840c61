package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/labels"
)

// Once applies one state of a cluster, and builds again as long as there is more to
// learn. It returns once HAProxy runs the config, or at the first failure other
// than a reload that will be retried. The applier must be running.
func (l *Loop) Once(ctx context.Context, apps []*labels.App) error {
	return l.once(ctx, apps).err
}

func (l *Loop) once(ctx context.Context, apps []*labels.App) finalResult {
	ctx, cancel := context.WithCancel(ctx)
	defer l.searches.Wait()
	defer cancel()
	l.apps = apps
	l.build(apply.Trigger{})
	for ctx.Err() == nil {
		l.step(ctx)
		if end := l.takeEnd(); end != nil && ctx.Err() == nil {
			return *end
		}
	}
	return finalResult{err: ctx.Err(), cause: ctx.Err()}
}

// Check returns the build that a balancer would end up with, and changes nothing.
// If a global template keeps HAProxy from accepting any, it returns that fault too.
// Without a check, every app counts as accepted.
func Check(ctx context.Context, options pipeline.Options, memory pipeline.Memory, apps []*labels.App, cert string, check apply.Check) (*pipeline.Result, *haproxy.TemplateError, error) {
	applier := &checkOnly{ctx: ctx, check: check}
	l := New(Options{
		Pipeline: options, Memory: memory, Applier: applier, Check: check, Monitor: noMonitor{},
		Certs: certs.Unwatched([]string{cert}),
	})
	end := l.once(ctx, apps)
	if fault, global := errors.AsType[*haproxy.TemplateError](end.cause); global {
		return l.latest, fault, nil
	}
	if err := cmp.Or(end.cause, applier.failure()); err != nil {
		return nil, nil, fmt.Errorf("check the config: %w", err)
	}
	return l.latest, nil, nil
}

// checkOnly is an applier without an HAProxy. A config counts as applied once it passes the check.
type checkOnly struct {
	ctx     context.Context
	check   apply.Check
	running errgroup.Group
}

func (c *checkOnly) Set(desired apply.Desired, _ apply.Trigger) {
	c.running.Go(func() (err error) {
		outcome := apply.Outcome{Result: apply.Applied}
		if c.check != nil && !desired.Incomplete {
			outcome.Alerts, err = c.check(c.ctx, desired.Document)
		}
		if err != nil {
			outcome.Result = apply.CheckFailed
		} else if len(outcome.Alerts) > 0 {
			outcome.Result = apply.Refused
		}
		desired.Report(c.ctx, outcome)
		return err
	})
}

func (*checkOnly) UpdateCerts() {}

// failure waits for the checks, and returns the error of one that could not run.
func (c *checkOnly) failure() error { return c.running.Wait() }

type noMonitor struct{}

func (noMonitor) SetBuild(*pipeline.Result)                 {}
func (noMonitor) SetOrders(*orders.Orders)                  {}
func (noMonitor) SetCerts(certs.Set)                        {}
func (noMonitor) SetOutcome(*pipeline.Result, apply.Result) {}
func (noMonitor) SetError(problem.Topic, string)            {}
func (noMonitor) SetTemplateError(error)                    {}
