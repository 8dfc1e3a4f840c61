package process

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// BusyPorts returns those of the addresses that a program other than this HAProxy holds.
func (s *Supervisor) BusyPorts(ctx context.Context, addrs []netip.AddrPort) []netip.AddrPort {
	if addrs = Busy(addrs, nil); len(addrs) == 0 { // the usual case, which needs no list of processes
		return nil
	}
	pids, _ := s.PIDs(ctx) // none if it is not running
	return Busy(addrs, pids)
}

// BusyPorts returns those of the addresses that a program other than this HAProxy holds.
func (e *External) BusyPorts(ctx context.Context, addrs []netip.AddrPort) []netip.AddrPort {
	if addrs = Busy(addrs, nil); len(addrs) == 0 { // the usual case, which needs no list of processes
		return nil
	}
	pids, err := e.PIDs(ctx)
	if err != nil {
		return Busy(addrs, allPIDs())
	}
	return e.notHeldBy(ctx, pids, addrs)
}

func (e *External) notHeldBy(ctx context.Context, pids []int, addrs []netip.AddrPort) []netip.AddrPort {
	if canSeeAny(pids) {
		return Busy(addrs, pids)
	}
	// HAProxy is in another container. /proc cannot tell which sockets it holds, so ask it.
	its := servicePorts(ctx, e.adminSocket)
	return slices.DeleteFunc(addrs, func(addr netip.AddrPort) bool { return its[addr.Port()] })
}

// A BusyPort is an address that HAProxy cannot listen on.
type BusyPort struct {
	Addr netip.AddrPort
	// Cause is HAProxy's reason, such as "permission denied". It is empty if
	// another program holds the address.
	Cause string
}

var bindFailure = regexp.MustCompile(`cannot bind socket \(([^)]+)\)[^\[]*\[(\S+):(\d+)\]`)

// BindFailures returns the addresses that a reload failed on, apart from those
// that have come free since.
func BindFailures(reload error) (found []BusyPort) {
	for _, m := range bindFailure.FindAllStringSubmatch(reload.Error(), -1) {
		for _, addr := range conf.ParseBind(m[2] + ":" + m[3]) {
			if cause := m[1]; !strings.Contains(cause, "in use") {
				found = append(found, BusyPort{addr, strings.ToLower(cause)})
			} else if taken(addr) {
				found = append(found, BusyPort{Addr: addr})
			}
		}
	}
	return found
}
