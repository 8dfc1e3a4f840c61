package process

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestWorkerThatSleepsWithoutAnsweringIsEnded(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.HungAfter = time.Second
	put(t, r.configPath, strings.Replace(site(r.dir, r.port, "a"), "nbthread 2", "nbthread 1", 1))
	must(t, r.Reload(t.Context()))
	pids := r.pids()
	conn, err := net.Dial("unix", filepath.Join(r.dir, "admin"))
	must(t, err)
	defer conn.Close()
	fmt.Fprintln(conn, "expert-mode on; debug dev delay 600000")
	testbed.Eventually(t, func() error { return gone(pids) })
	wantError(t, <-r.Exited(), "the master ended")
	must(t, r.load("b", ""))
	wantBody(t, r.port, "b")
}

func TestHungOldWorkerIsEndedAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.HungAfter = time.Second
	r.slowRequest()
	old := r.pids()[1]
	must(t, r.load("b", ""))
	must(t, syscall.Kill(old, syscall.SIGSTOP))
	testbed.Eventually(t, func() error { return gone([]int{old}) })
	wantBody(t, r.port, "b")
	if !r.Running() || len(r.Exited()) > 0 {
		t.Error("the end of an old worker counts as a death")
	}
}

// It keeps its listeners through the reload, so it would get half of all connections.
func TestWorkerThatFrozeBeforeAReloadIsEnded(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.HungAfter = 5 * time.Second
	must(t, r.load("a", ""))
	hung := r.pids()[1]
	must(t, syscall.Kill(hung, syscall.SIGSTOP))
	err := r.load("b", "")
	testbed.Eventually(t, func() error { return gone([]int{hung}) })
	if err != nil { // on a very busy machine the worker is ended first, and the master goes with it
		wantError(t, <-r.Exited(), "the master ended")
		must(t, r.load("b", ""))
	}
	wantBody(t, r.port, "b")
}

func TestLargeConfigIsNoHang(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.HungAfter = time.Second
	var slow strings.Builder // HAProxy compares each name with all the earlier ones
	for i := range 20000 {
		fmt.Fprintf(&slow, "  acl a_rather_long_name_%d path /%d\n", i, i)
	}
	must(t, r.load("a", ""))
	must(t, r.load("b", slow.String()))
	wantBody(t, r.port, "b")
	if r.count(logrus.ErrorLevel, "hung") > 0 {
		t.Error("a process was taken for hung")
	}
}

func TestFailedReloadAndAnOperatorsReloadAreNoDeath(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.slowRequest()
	w := r.newWatchdog(r.child.Load()) // a second one, so that the test decides when it looks
	wantAlive := func() {
		t.Helper()
		w.look(t.Context(), 0)
		w.look(t.Context(), 0)
		if !r.Running() || len(r.Exited()) > 0 {
			t.Fatal("HAProxy counts as dead")
		}
	}
	wantError(t, r.load("b", "  bogus\n"), "bogus")
	wantAlive()
	put(t, r.configPath, site(r.dir, r.port, "c"))
	must(t, syscall.Kill(r.pids()[0], syscall.SIGUSR2))
	testbed.Eventually(t, func() error {
		wantAlive()
		if body, err := get(r.port, "/"); body != "c" {
			return fmt.Errorf("got %q: %w", body, err)
		}
		return nil
	})
	wantAlive()
}
