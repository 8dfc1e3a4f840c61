package source

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

// Survey fills a cluster from one look at Marathon, for the runs that do not follow it.
// Of the options it uses Marathon, Lookup, Cluster, Serving and Log.
func Survey(ctx context.Context, o Options) error {
	apps, err := o.Marathon.Apps(ctx)
	if err != nil {
		return err
	}
	o.Cluster.SetList(state.Apps, o.Cluster.Stamp(), apps, time.Now())

	pods, err := o.Marathon.Pods(ctx)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil, errors.Is(err, marathon.ErrNoPods):
	case o.Serving:
		return fmt.Errorf("nothing was changed, since the config in place may serve pods: %w", err)
	default:
		o.Log.Warnf("going on without pods: %v", err)
	}
	o.Cluster.SetList(state.Pods, o.Cluster.Stamp(), pods, time.Now())
	return resolveAll(ctx, o)
}

func resolveAll(ctx context.Context, o Options) error {
	hosts, _ := o.Cluster.Lookups(time.Now())
	answers := make([][]netip.Addr, len(hosts))
	var lookups errgroup.Group
	lookups.SetLimit(mostLookups)
	for i, host := range hosts {
		lookups.Go(func() (err error) {
			if answers[i], err = o.Lookup.bounded(ctx, host); err != nil {
				o.Log.Warn(lookupFailure(host, err))
			}
			return ctx.Err()
		})
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	for i, host := range hosts {
		o.Cluster.Resolved(host, answers[i], time.Now())
	}
	return nil
}
