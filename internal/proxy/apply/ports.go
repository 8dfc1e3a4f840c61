package apply

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

const inUse = "is in use by another program"

// probePorts reports whether it found a new service port that another program
// holds. A reload would pause every port for two seconds, and then fail.
func (a *Applier) probePorts(ctx context.Context, result *pipeline.Result) bool {
	held := map[uint16][]netip.AddrPort{}
	// An unconfirmed config may have failed on one of its own ports.
	if running := a.servers.Running(); running != nil && !a.unconfirmed {
		for _, addr := range running.Binds() {
			held[addr.Port()] = append(held[addr.Port()], addr)
		}
	}
	fresh := slices.DeleteFunc(serviceBinds(result), func(addr netip.AddrPort) bool { return slices.Contains(held[addr.Port()], addr) })
	var found []haproxy.BusyPort
	for _, addr := range a.busy(ctx, fresh) {
		found = append(found, haproxy.BusyPort{Addr: addr, Why: inUse})
	}
	a.addBusy(found)
	return len(found) > 0
}

func serviceBinds(result *pipeline.Result) (binds []netip.AddrPort) {
	for _, route := range result.Config.Routes {
		binds = append(binds, route.Binds...)
	}
	return binds
}

// busy looks for HAProxy's processes only once a port turns out to be taken.
func (a *Applier) busy(ctx context.Context, addrs []netip.AddrPort) []netip.AddrPort {
	addrs = process.Busy(addrs, nil)
	if len(addrs) == 0 {
		return nil
	}
	pids, err := a.HAProxy.PIDs(ctx)
	switch {
	case a.child != nil:
	case err != nil:
		pids = process.AllPIDs()
	case !process.InSight(pids): // /proc cannot tell which sockets are HAProxy's, so ask it
		its := process.ServicePorts(ctx, a.AdminSocket)
		return slices.DeleteFunc(addrs, func(addr netip.AddrPort) bool { return its[addr.Port()] })
	}
	return process.Busy(addrs, pids)
}

func (a *Applier) addBusy(ports []haproxy.BusyPort) {
	if len(ports) > 0 {
		a.learn(func(f *pipeline.Findings) *pipeline.Findings { return f.WithBusy(slices.Concat(f.Busy, ports)) })
	}
}

func (a *Applier) dropBusy(free func(haproxy.BusyPort) bool) {
	a.learn(func(f *pipeline.Findings) *pipeline.Findings {
		if busy := slices.DeleteFunc(slices.Clone(f.Busy), free); len(busy) < len(f.Busy) {
			return f.WithBusy(busy)
		}
		return f
	})
}

// releasePorts gives services back the ports that have come free. It does not ask
// whose they are: a wrong guess would bring a failed reload each second.
func (a *Applier) releasePorts() {
	var addrs []netip.AddrPort
	for _, port := range a.Findings().Busy {
		if port.Why == inUse {
			addrs = append(addrs, port.Addr)
		}
	}
	if still := process.Busy(addrs, nil); len(still) < len(addrs) {
		a.dropBusy(func(p haproxy.BusyPort) bool {
			return slices.Contains(addrs, p.Addr) && !slices.Contains(still, p.Addr)
		})
	}
}

// forgetUnbindable is left to SIGHUP, since only another reload can tell, and a
// bind that fails again pauses every port.
func (a *Applier) forgetUnbindable() {
	a.dropBusy(func(p haproxy.BusyPort) bool { return p.Why != inUse })
}

var bindFailure = regexp.MustCompile(`cannot bind socket \(([^)]+)\)[^\[]*\[(\S+):(\d+)\]`)

// learnUnbindable reports whether a reload failed on a service's address. No
// probe foresees that where HAProxy has other rights than we do.
func (a *Applier) learnUnbindable(result *pipeline.Result, err error) bool {
	found := unbindable(err.Error(), serviceBinds(result))
	a.addBusy(found)
	return len(found) > 0
}

func unbindable(message string, services []netip.AddrPort) (found []haproxy.BusyPort) {
	for _, m := range bindFailure.FindAllStringSubmatch(message, -1) {
		for _, addr := range conf.ParseBind(m[2] + ":" + m[3]) {
			switch cause := m[1]; {
			case !slices.Contains(services, addr):
			case !strings.Contains(cause, "in use"):
				why := "cannot be bound (" + strings.ToLower(cause) + "; SIGHUP tries again)"
				found = append(found, haproxy.BusyPort{Addr: addr, Why: why})
			case len(process.Busy([]netip.AddrPort{addr}, nil)) > 0: // else it has come free already
				found = append(found, haproxy.BusyPort{Addr: addr, Why: inUse})
			}
		}
	}
	return found
}
