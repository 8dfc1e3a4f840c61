package processor

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/marathonlb/marathon-lb/internal/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

// Survey fills a cluster from one look at Marathon, for the runs that do not follow it.
func Survey(ctx context.Context, m Marathon, cluster *state.Cluster, lookup Lookup, log logrus.FieldLogger) error {
	apps, err := m.Apps(ctx)
	if err != nil {
		return err
	}
	cluster.SetList(state.Apps, cluster.Stamp(), apps, time.Now())
	pods, err := m.Pods(ctx)
	if err != nil && !errors.Is(err, marathon.ErrNoPods) {
		log.Warnf("going on without pods: %v", err)
	}
	cluster.SetList(state.Pods, cluster.Stamp(), pods, time.Now())

	hosts, _ := cluster.Lookups(time.Now())
	answers := make([][]netip.Addr, len(hosts))
	var lookups errgroup.Group
	lookups.SetLimit(mostLookups)
	for i, host := range hosts {
		lookups.Go(func() (err error) {
			if answers[i], err = lookup.bounded(ctx, host); err != nil {
				log.Warn(lookupFailure(host, err))
			}
			return ctx.Err()
		})
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	for i, host := range hosts {
		cluster.Resolved(host, answers[i], time.Now())
	}
	return nil
}
