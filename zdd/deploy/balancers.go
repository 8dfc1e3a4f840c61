package deploy

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
)

const (
	balancerTimeout = 30 * time.Second
	maxStatsBytes   = 256 << 20
)

// A report holds what was read from one balancer's stats port.
type report struct {
	balancer string
	// servers holds the rows of the group's backends, by server name.
	servers map[string][]stats.Server
	// oldWorkers counts the processes that still finish requests from before a reload.
	// The statistics do not show those requests.
	oldWorkers int
	// noPIDs is set if the balancer does not list its processes.
	noPIDs bool
	// status is nil if the balancer shows none.
	status *status
}

// balancers reads the balancers' stats ports.
type balancers struct {
	fleet *remote.Fleet
	group string
}

func newBalancers(o Options, group string) (*balancers, error) {
	fleet, err := remote.NewFleet(o.Balancers, o.LookupHost)
	return &balancers{fleet, appid.In(appid.Named(o.ClusterName), group)}, err
}

// read asks every balancer.
func (b *balancers) read(ctx context.Context) ([]report, error) {
	ctx, cancel := context.WithTimeout(ctx, balancerTimeout)
	defer cancel()
	all, err := b.fleet.Find(ctx)
	if err != nil {
		return nil, failf(statusBalancer, "%w", err)
	}
	reports := make([]report, len(all))
	reads, ctx := errgroup.WithContext(ctx)
	for i, one := range all {
		reads.Go(func() (err error) {
			if reports[i], err = (balancer{one}).read(ctx, b.group); err != nil {
				return failf(statusBalancer, "read the balancer at %s: %w", one, err)
			}
			return nil
		})
	}
	return reports, reads.Wait()
}

// A balancer reads one stats port.
type balancer struct{ remote.Balancer }

// read asks for the processes last, so that a reload between the requests is seen.
func (b balancer) read(ctx context.Context, group string) (report, error) {
	r := report{balancer: b.String(), servers: map[string][]stats.Server{}}
	servers, err := b.Servers(ctx)
	if err != nil {
		return r, err
	}
	for _, server := range servers {
		if isBackendOf(group, server.Backend) {
			r.servers[server.Name] = append(r.servers[server.Name], server)
		}
	}
	if r.status, err = b.status(ctx, group); err != nil {
		return r, err
	}
	workers, known, err := b.OldWorkers(ctx)
	r.noPIDs, r.oldWorkers = !known, workers
	return r, err
}

// isBackendOf reports whether a backend belongs to the group, on any service
// port. Ports that Marathon or a balancer picks differ between colours and
// between balancers.
func isBackendOf(group, backend string) bool {
	return appid.OfBackend(backend) == appid.Unflat(appid.Flat(group))
}
