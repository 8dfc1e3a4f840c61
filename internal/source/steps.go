package source

import (
	"context"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/source/state"
)

// stepGap is the least time between two fetches of the deployments.
const stepGap = 100 * time.Millisecond

const stepFailure = "tasks wait for a readiness result until their whole deployment ends: %v"

// A stepFetcher paces the fetches of the deployments' current steps. The last readiness
// pass ends a step, which drops the results, so we seldom see it. That the app has left
// the current step is the only lasting sign.
type stepFetcher struct {
	// due is set by each answer that leaves a task waiting for a result.
	due       bool
	inFlight  bool
	notBefore time.Time
	failure   logging.Once[bool]
}

// startStepFetch starts a fetch if one is due, and returns when to call again.
func (f *follower) startStepFetch(ctx context.Context, now time.Time) time.Time {
	s := &f.steps
	if !s.due || s.inFlight {
		return time.Time{}
	}
	if now.Before(s.notBefore) {
		return s.notBefore
	}
	// The answer says nothing of a task that we learn of later, whose step may be a later one.
	unready := f.cluster.Unready()
	if s.due = false; len(unready) == 0 {
		return time.Time{}
	}
	s.inFlight = true
	f.workers.Go(func() {
		inStep, err := f.fetchStep(ctx)
		f.post(ctx, func(now time.Time) {
			s.inFlight, s.notBefore = false, now.Add(stepGap)
			if err != nil {
				if !isCancelled(ctx) && s.failure.IsNew(true) {
					f.Log.Warnf(stepFailure, err)
				}
				return
			}
			s.failure.Clear()
			if admitOutsideStep(f.cluster, unready, inStep) {
				f.changed(time.Time{})
			}
		})
	})
	return time.Time{}
}

func (o Options) fetchStep(ctx context.Context) ([]string, error) {
	ctx, cancel := withTimeout(ctx, optionalTimeout)
	defer cancel()
	return o.Marathon.AppsInCurrentStep(ctx)
}

// admitOutsideStep lets in the waiting tasks of the apps that are not in a current step,
// and reports whether that changed anything.
func admitOutsideStep(cluster *state.Cluster, unready map[string][]string, inStep []string) (changed bool) {
	for app, tasks := range unready {
		if !slices.Contains(inStep, app) && cluster.SetReady(app, tasks) {
			changed = true
		}
	}
	return changed
}

// admitOnce does the same for a cluster that nobody follows.
func (o Options) admitOnce(ctx context.Context, cluster *state.Cluster) {
	unready := cluster.Unready()
	if len(unready) == 0 {
		return
	}
	if inStep, err := o.fetchStep(ctx); err == nil {
		admitOutsideStep(cluster, unready, inStep)
	} else if !isCancelled(ctx) {
		o.Log.Warnf(stepFailure, err)
	}
}
