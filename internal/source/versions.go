package source

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	// maxVersionsInFlight is low, because each such fetch blocks one of Marathon's threads.
	maxVersionsInFlight = 4
	// versionWait is how long a task waits for its definition before it is served by a guess.
	versionWait = 3 * time.Second
	// onceVersionWait replaces it in a single fetch, where no later answer corrects the guess.
	onceVersionWait = 10 * time.Second
)

// fetchVersion fetches an earlier definition, and logs the first failure to do so.
func (o Options) fetchVersion(ctx context.Context, request state.VersionRequest) (marathon.App, error) {
	fetchCtx, cancel := withTimeout(ctx, optionalTimeout)
	defer cancel()
	def, err := o.Marathon.Version(fetchCtx, request.App, request.Version)
	if err != nil && !request.Retry && !isCancelled(ctx) {
		o.Log.Warnf("the old tasks of %s are dialled and checked by the nearest known definition: %v", request.App.ID, err)
	}
	return def, err
}

// A versionFetcher paces the fetches of earlier definitions.
type versionFetcher struct {
	inFlight int
	// waitEnds is when the next task stops waiting for its definition, or zero if none waits.
	waitEnds time.Time
}

// startVersionFetches starts the fetches that are due, and returns when to call again.
func (f *follower) startVersionFetches(ctx context.Context, now time.Time) time.Time {
	v := &f.versions
	var changed bool
	if changed, v.waitEnds = f.cluster.EndVersionWaits(now); changed {
		f.changed(time.Time{})
	}
	requests, next := f.cluster.VersionRequests(maxVersionsInFlight-v.inFlight, now)
	v.inFlight += len(requests)
	for _, request := range requests {
		f.workers.Go(func() {
			def, err := f.fetchVersion(ctx, request)
			f.post(ctx, func(now time.Time) {
				v.inFlight--
				if f.cluster.SetVersion(request, def, err, now) {
					f.changed(time.Time{})
				}
				for _, l := range f.lists { // the definition may have checks whose results are missing
					f.poll(l, now)
				}
			})
		})
	}
	return schedule.Earliest(next, v.waitEnds)
}

// fetchAllVersions gives a cluster that nobody follows the definitions that it lacks.
func (o Options) fetchAllVersions(ctx context.Context, cluster *state.Cluster) {
	ctx, cancel := withTimeout(ctx, onceVersionWait)
	defer cancel()
	for {
		requests, _ := cluster.VersionRequests(math.MaxInt, time.Now())
		if len(requests) == 0 {
			return
		}
		defs, errs := make([]marathon.App, len(requests)), make([]error, len(requests))
		var fetches errgroup.Group
		fetches.SetLimit(maxVersionsInFlight)
		for i, request := range requests {
			fetches.Go(func() error {
				defs[i], errs[i] = o.fetchVersion(ctx, request)
				return nil
			})
		}
		_ = fetches.Wait() // none fails
		for i, request := range requests {
			cluster.SetVersion(request, defs[i], errs[i], time.Now())
		}
	}
}
