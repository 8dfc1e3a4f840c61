package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"time"

	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

const (
	lookupTimeout = 5 * time.Second
	// Enough that a few slow names hold up no other.
	mostLookups = 128
)

// SystemLookup resolves names as the machine does.
func SystemLookup(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func (l Lookup) bounded(ctx context.Context, host string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return l(ctx, host)
}

type dns struct {
	queue []string
	// pending counts the names that are queued or being resolved.
	pending int
	// failing holds when each name last failed.
	failing map[string]time.Time
}

func (d *dns) inFlight() int { return d.pending - len(d.queue) }

// startLookups resolves the agents' names that are due, and returns when to call again.
func (p *Processor) startLookups(ctx context.Context, now time.Time) time.Time {
	d := &p.dns
	hosts, next := p.Cluster.Lookups(now)
	d.queue = append(d.queue, hosts...)
	d.pending += len(hosts)
	for len(d.queue) > 0 && d.inFlight() < mostLookups {
		host := d.queue[0]
		d.queue = d.queue[1:]
		p.workers.Go(func() {
			addrs, err := p.Lookup.bounded(ctx, host)
			p.post(ctx, func(now time.Time) { p.resolved(host, addrs, err, now) })
		})
	}
	// A name that has stopped failing without working is no longer in use.
	maps.DeleteFunc(d.failing, func(_ string, at time.Time) bool { return now.Sub(at) > 3*lookupTimeout })
	if len(d.failing) == 0 {
		p.Board.Recovered(status.DNS, "all agents' names resolve again")
	}
	return next
}

func (p *Processor) resolved(host string, addrs []netip.Addr, err error, now time.Time) {
	d := &p.dns
	d.pending--
	if p.Cluster.Resolved(host, addrs, now) {
		p.changed(time.Time{})
	}
	if err == nil {
		delete(d.failing, host)
		return
	}
	if _, known := d.failing[host]; !known {
		p.Board.Trouble(status.DNS, lookupFailure(host, err))
	}
	d.failing[host] = now
}

func lookupFailure(host string, err error) string {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New(dnsErr.Err)
	}
	return fmt.Sprintf("the agent %s does not resolve, so its last address stands, or its tasks wait for a first: %v", problem.Quote(host), err)
}
