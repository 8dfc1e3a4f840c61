package apply

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// contained is an HAProxy as it looks from outside its PID namespace.
type contained struct{ HAProxy }

func (contained) PIDs(context.Context) ([]int, error) { return []int{os.Getpid()}, nil }

func TestPortOfAnHAProxyInAnotherContainerIsNotBusy(t *testing.T) {
	binary, err := process.Find(t.Context(), testbed.HAProxy(t))
	must(t, err)
	other, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer other.Close()
	its, theirs := netip.MustParseAddrPort(fmt.Sprint("127.0.0.1:", testbed.Port(t))), netip.MustParseAddrPort(other.Addr().String())

	dir := testbed.Dir(t)
	config, admin := filepath.Join(dir, "haproxy.cfg"), filepath.Join(dir, "admin")
	text := fmt.Sprintf("global\n  maxconn 50\n  stats socket %s\nfrontend shop_%d\n  bind %s\n", admin, its.Port(), its)
	must(t, os.WriteFile(config, []byte(text), 0o600))
	log, _ := test.NewNullLogger()
	supervisor := process.NewSupervisor(binary, config, filepath.Join(dir, "master"), nil, log)
	must(t, supervisor.Reload(t.Context()))
	defer func() { must(t, supervisor.Stop(t.Context())) }()

	a := &Applier{Options: Options{HAProxy: contained{supervisor}, AdminSocket: admin}}
	if got := a.busy(t.Context(), []netip.AddrPort{its, theirs}); !slices.Equal(got, []netip.AddrPort{theirs}) {
		t.Errorf("got %v, want only %v", got, theirs)
	}
}

// lookalike is an HAProxy of ours whose sockets /proc cannot tell from the test's.
type lookalike struct{ *recorder }

func (lookalike) PIDs(context.Context) ([]int, error) { return []int{os.Getpid()}, nil }

func TestPortThatAReloadFailedOnStaysOutUntilItIsFree(t *testing.T) {
	other, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", testbed.Port(t)))
	must(t, err)
	defer other.Close()
	dir := testbed.Dir(t)
	store, err := files.OpenStore(filepath.Join(dir, "haproxy.cfg"), dir, 0)
	must(t, err)
	defer store.Close()
	a, _ := New(Options{HAProxy: lookalike{&recorder{}}, Store: store})
	a.addBusy([]haproxy.BusyPort{{Addr: netip.MustParseAddrPort(other.Addr().String()), Why: inUse}})

	a.releasePorts()
	if len(a.Findings().Busy) == 0 {
		t.Fatal("the port is tried again although it is still taken")
	}
	must(t, other.Close())
	testbed.Eventually(t, func() error {
		a.releasePorts()
		if busy := a.Findings().Busy; len(busy) > 0 {
			return fmt.Errorf("still left out: %v", busy)
		}
		return nil
	})
}
