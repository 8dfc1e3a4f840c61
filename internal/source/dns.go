package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"time"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/source/state"
)

const lookupTimeout = 5 * time.Second

// A Lookup resolves an agent's name.
type Lookup func(ctx context.Context, host string) ([]netip.Addr, error)

func (o Options) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	if o.Lookup == nil {
		return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}
	return o.Lookup(ctx, host)
}

// A resolver paces the lookups of the agents' names.
type resolver struct {
	queue []string
	// pending counts the names that are queued or being resolved.
	pending int
	// failedAt holds when each failing name last failed.
	failedAt map[string]time.Time
}

func (r *resolver) inFlight() int { return r.pending - len(r.queue) }

// startLookups resolves the agents' names that are due, and returns when to call again.
func (f *follower) startLookups(ctx context.Context, now time.Time) time.Time {
	r := &f.resolver
	hosts, next := f.cluster.Lookups(now)
	r.queue = append(r.queue, hosts...)
	r.pending += len(hosts)
	for len(r.queue) > 0 && r.inFlight() < state.MaxLookups {
		host := r.queue[0]
		r.queue = r.queue[1:]
		f.workers.Go(func() {
			addrs, err := f.lookUp(ctx, host)
			f.post(ctx, func(now time.Time) { f.resolved(host, addrs, err, now) })
		})
	}
	// A failing name that is in use is tried again within seconds. So an older failure
	// belongs to an agent that no task uses any more.
	maps.DeleteFunc(r.failedAt, func(_ string, at time.Time) bool { return now.Sub(at) > 3*lookupTimeout })
	if len(r.failedAt) == 0 {
		f.Monitor.ClearError(TopicDNS, "all agents' names resolve again")
	}
	return next
}

func (f *follower) resolved(host string, addrs []netip.Addr, err error, now time.Time) {
	r := &f.resolver
	r.pending--
	if f.cluster.Resolved(host, addrs, now) {
		f.changed(time.Time{})
	}
	if err == nil {
		delete(r.failedAt, host)
		return
	}
	if _, failing := r.failedAt[host]; !failing { // the metric counts names that start to fail, not each retry
		f.Monitor.SetError(TopicDNS, lookupFailure(host, err))
	}
	r.failedAt[host] = now
}

func lookupFailure(host string, err error) string {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New(dnsErr.Err)
	}
	return fmt.Sprintf("the agent %s does not resolve; its tasks keep their last address, and are not served if they have none: %v", problem.Quote(host), err)
}
