package source

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// FetchOnce returns a cluster's apps and pods, for the commands that do not follow it.
// It needs no Monitor.
func FetchOnce(ctx context.Context, o Options) ([]*labels.App, error) {
	o.State.VersionWait = onceVersionWait
	cluster := state.New(o.State)
	apps, err := o.Marathon.Apps(ctx)
	if err != nil {
		return nil, err
	}
	cluster.SetList(state.Apps, cluster.NewStamp(), apps, time.Now())

	pods, err := o.Marathon.Pods(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err == nil, errors.Is(err, marathon.ErrNoPods):
	case o.Serving:
		return nil, fmt.Errorf("nothing was changed, since the config on disk may serve pods: %w", err)
	default:
		o.Log.Warnf("going on without pods: %v", err)
	}
	cluster.SetList(state.Pods, cluster.NewStamp(), pods, time.Now())
	o.fetchAllVersions(ctx, cluster)
	o.admitOnce(ctx, cluster)
	cluster.ResolveAll(func(host string) []netip.Addr {
		addrs, err := o.lookUp(ctx, host)
		if err != nil && ctx.Err() == nil {
			o.Log.Warn(lookupFailure(host, err))
		}
		return addrs
	})
	return cluster.Apps(), ctx.Err()
}

// SyncOnce is FetchOnce for one of several clusters, in a single sync. It saves the apps, and if the
// cluster does not answer, returns those that were saved last in a Stale snapshot, beside the error.
func SyncOnce(ctx context.Context, o Options) (Snapshot, error) {
	apps, err := FetchOnce(ctx, o)
	if err == nil {
		s := Snapshot{Apps: apps}
		(&saver{Options: o}).save(&s)
		return s, nil
	}
	saved := o.load()
	if !o.covers(saved) {
		return Snapshot{}, fmt.Errorf("%w; nothing was changed, since %w", err, errNotSaved)
	}
	return Snapshot{Apps: saved.Apps, Stale: true, Restored: true}, fmt.Errorf("%w; its apps stay as they were", err)
}
