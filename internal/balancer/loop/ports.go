package loop

import (
	"net/netip"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

const (
	inUse = "is in use by another program"
	// portsInterval is how often we look whether such a port has come free.
	portsInterval = time.Second
)

// leaveOutPorts builds again without the frontends that HAProxy cannot bind.
func (o *loopState) leaveOutPorts(ports []process.BusyPort) {
	busy := slices.Clone(o.feedback.Busy)
	for _, port := range ports {
		found := haproxy.BusyPort{Addr: port.Addr, Why: inUse}
		if port.Cause != "" {
			found.Why = "cannot be bound (" + port.Cause + "; SIGHUP tries again)"
		}
		if !slices.Contains(busy, found) {
			busy = append(busy, found)
		}
	}
	o.feedback, o.portsAt = o.feedback.WithBusy(busy), time.Now().Add(portsInterval)
	o.build(apply.Trigger{Retry: true})
}

// releasePorts gives services back the ports that have come free. It does not ask who
// holds the others: if it took one for HAProxy's by mistake, a reload would fail each second.
func (o *loopState) releasePorts() {
	o.portsAt = time.Time{}
	isFree := func(p haproxy.BusyPort) bool {
		return p.Why == inUse && len(process.Busy([]netip.AddrPort{p.Addr}, nil)) == 0
	}
	if o.dropPorts(isFree) {
		o.build(apply.Trigger{})
	}
	if slices.ContainsFunc(o.feedback.Busy, func(p haproxy.BusyPort) bool { return p.Why == inUse }) {
		o.portsAt = time.Now().Add(portsInterval)
	}
}

// forgetUnbindable happens only on SIGHUP. It takes a reload to learn whether such a
// port can be bound now, and a bind that fails again pauses every port.
func (o *loopState) forgetUnbindable() {
	o.dropPorts(func(p haproxy.BusyPort) bool { return p.Why != inUse })
}

func (o *loopState) dropPorts(drop func(haproxy.BusyPort) bool) (changed bool) {
	busy := slices.DeleteFunc(slices.Clone(o.feedback.Busy), drop)
	if changed = len(busy) < len(o.feedback.Busy); changed {
		o.feedback = o.feedback.WithBusy(busy)
	}
	return changed
}
