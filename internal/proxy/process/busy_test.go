package process

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// takenPort returns an address that the test holds.
func takenPort(t *testing.T) netip.AddrPort {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return netip.MustParseAddrPort(listener.Addr().String())
}

func freePort(t *testing.T) netip.AddrPort {
	return netip.MustParseAddrPort(fmt.Sprint("127.0.0.1:", testbed.Port(t)))
}

func TestPortOfAnHAProxyInAnotherContainerIsNotBusy(t *testing.T) {
	t.Parallel()
	its, theirs, dir := freePort(t), takenPort(t), testbed.Dir(t)
	config, admin := filepath.Join(dir, "haproxy.cfg"), filepath.Join(dir, "admin")
	put(t, config, fmt.Sprintf("global\n  maxconn 50\n  stats socket %s\nfrontend shop_%d\n  bind %s\n", admin, its.Port(), its))
	log, _ := test.NewNullLogger()
	supervisor := NewSupervisor(haproxy(t), config, filepath.Join(dir, "master"), nil, log)
	must(t, supervisor.Reload(t.Context()))
	defer func() { must(t, supervisor.Stop(t.Context())) }()

	foreignPIDs := []int{os.Getpid()} // an id from another PID namespace names some other process here
	got := NewExternal(nil, admin, 0, log).notHeldBy(t.Context(), foreignPIDs, []netip.AddrPort{its, theirs})
	if !slices.Equal(got, []netip.AddrPort{theirs}) {
		t.Errorf("got %v, want only %v", got, theirs)
	}
}

func TestBindFailuresLeaveOutAPortThatHasComeFree(t *testing.T) {
	held, freed, forbidden := takenPort(t), freePort(t), freePort(t)
	alert := "Starting frontend f: cannot bind socket (%s) for [%s]; "
	got := BindFailures(fmt.Errorf(alert+alert+alert, "Address already in use", held, "Address already in use", freed, "Permission denied", forbidden))
	if want := []BusyPort{{Addr: held}, {forbidden, "permission denied"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
