package status

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// A Share is the part of a split route that one service gets while all its sides are up.
type Share struct {
	VHost   string  `json:"vhost"`
	Path    string  `json:"path"`
	Percent float64 `json:"percent"`
	Sticky  bool    `json:"sticky"`
}

// sharesIn returns them by backend. It reads the running document, since a share can change ahead of a reload.
func sharesIn(running *conf.Document) map[string][]Share {
	shares := map[string][]Share{}
	for _, s := range conf.SplitsOf(running) {
		for _, side := range s.Sides {
			shares[side.Backend] = append(shares[side.Backend], Share{s.VHost, s.Path, s.Percent(side.Backend), s.Sticky})
		}
	}
	return shares
}

var shareRatio = gauge("traffic_share_ratio", "The part of a split route that a backend gets while all its sides are up, from 0 to 1.", "proxy", "app", "route")

func collectShares(out chan<- prometheus.Metric, s Snapshot) {
	apps, seen := s.Running.AppsByBackend(), map[[2]string]bool{}
	for backend, shares := range sharesIn(s.Document) {
		for _, share := range shares {
			if series := [2]string{backend, asLabel(share.VHost + share.Path)}; !seen[series] {
				seen[series] = true
				out <- prometheus.MustNewConstMetric(shareRatio, prometheus.GaugeValue, share.Percent/100, backend, apps[backend], series[1])
			}
		}
	}
}

// AwaitShares returns once HAProxy gives the sides of some splits their shares, or has no such splits.
func (t *Tracker) AwaitShares(ctx context.Context, wanted []conf.SplitRoute) error {
	differs := func(running conf.SplitRoute) bool {
		return slices.ContainsFunc(wanted, func(s conf.SplitRoute) bool { return s.Key() == running.Key() && !slices.Equal(s.Sides, running.Sides) })
	}
	for len(wanted) > 0 && slices.ContainsFunc(conf.SplitsOf(t.Snapshot().Document), differs) {
		if err := schedule.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
