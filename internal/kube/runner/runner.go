// Package runner is what the controllers have in common: a work queue with
// retries, reports of bad objects, dry runs, leader election, health and metrics.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

const (
	syncPoll    = 10 * time.Millisecond
	syncTimeout = 30 * time.Second
)

// A Controller works until its context ends or, in a dry run, for one pass.
// It is called afresh for each term as leader.
type Controller func(ctx context.Context, env *Env) error

// Options say how to run a controller.
type Options struct {
	Cluster *cluster.Client
	Log     logrus.FieldLogger
	// Dry asks for one pass that prints to Out what it would change.
	Dry bool
	Out io.Writer
	// Listen is the address of the health and metrics endpoints; empty for none.
	Listen string
	// Lease is the name of the Lease to hold while working; empty for no election.
	Lease, LeaseNamespace string
}

// Env is what a controller works with.
type Env struct {
	Cluster *cluster.Client
	Log     logrus.FieldLogger
	Dry     bool
	Out     io.Writer

	metrics  *metrics
	problems problems
	watches  watches
	ready    atomic.Bool
}

// Run runs a controller until the context ends.
func Run(ctx context.Context, o Options, controller Controller) error {
	env := &Env{Cluster: o.Cluster, Log: o.Log, Dry: o.Dry, Out: o.Out}
	env.metrics = newMetrics(env)
	if o.Dry {
		return env.dryRun(ctx, controller)
	}
	if o.Listen != "" {
		stop, err := env.serve(o.Listen)
		if err != nil {
			return err
		}
		defer stop()
	}
	work := func(ctx context.Context) error {
		env.ready.Store(false)
		env.metrics.leader.Set(1)
		defer env.metrics.leader.Set(0)
		defer env.problems.clear()
		if err := controller(ctx, env); ctx.Err() == nil {
			return err
		}
		return nil
	}
	if o.Lease == "" {
		return work(ctx)
	}
	// A standby replica counts as ready, or a rolling update would never end.
	return newElector(o).run(ctx, func() { env.ready.Store(true) }, work)
}

func (e *Env) dryRun(ctx context.Context, controller Controller) error {
	if err := e.Cluster.Ping(ctx, syncTimeout); err != nil {
		return err
	}
	if err := controller(ctx, e); err != nil || e.problems.count() == 0 {
		return err
	}
	return errors.New("not everything could be used: see the warnings")
}

// WaitForSync waits until the informers have listed their objects. A controller
// that acted on a partial list would delete the rest. Only a dry run times out.
func (e *Env) WaitForSync(ctx context.Context, informers ...cluster.Informer) error {
	ticker := time.NewTicker(syncPoll)
	defer ticker.Stop()
	timeout := time.After(syncTimeout)
	for _, informer := range informers {
		for err := informer.Synced(); err != nil; err = informer.Synced() {
			if e.Dry && !errors.Is(err, cluster.ErrNoAnswer) {
				return err
			}
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return fmt.Errorf("%w (%w)", err, ctx.Err())
			case <-timeout:
				if e.Dry {
					return err
				}
				e.Log.Warnf("still waiting: %v", err)
				timeout = time.After(syncTimeout)
			}
		}
	}
	return nil
}

// Changed logs and counts a change that was made. In a dry run it prints the
// change instead.
func (e *Env) Changed(action, object string) {
	if e.Dry {
		fmt.Fprintln(e.Out, action, object)
		return
	}
	e.CountChange(action)
	e.Log.Infof("%s %s", action, object)
}

// CountChange counts a change that has been logged already.
func (e *Env) CountChange(action string) { e.metrics.changes.WithLabelValues(action).Inc() }

// Failed logs and counts a failure of work that will be retried.
func (e *Env) Failed(err error) {
	e.metrics.failures.Inc()
	e.Log.Errorf("%v; will retry", err)
}

// SetReady says whether the controller can do its job.
func (e *Env) SetReady(ready bool) { e.ready.Store(ready) }
