package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestSIGHUPSyncsAndSIGUSR1ReloadsTheFileOnDisk(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.New(t, sim)
	b.Env = []string{"POLL_INTERVAL=3600"} // so that nothing but a signal syncs
	b.Start("poll").AwaitReady()
	load := viaHost(b, "/shop").Load(4)

	// The files follow a sync a moment later, so an edit is repeated until it has stood.
	edit := func(old, with string, loaded func() error) {
		original := b.Config()
		testbed.Eventually(t, func() error {
			err := loaded()
			if edited := strings.ReplaceAll(original, old, with); err != nil && b.Config() != edited {
				rig.Must(t, os.WriteFile(b.ConfigPath(), []byte(edited), 0o644))
				b.Signal(syscall.SIGUSR1)
			}
			return err
		})
	}
	edited, fetches := b.Stats("/edited"), sim.Requests(marathonsim.ListApps)
	edit("monitor-uri /_haproxy_health_check", "monitor-uri /edited", func() error { return edited.HasStatus(200) })
	b.AwaitMetric(`marathon_lb_updates_total{kind="reload"}`, func(n float64) bool { return n >= 2 })

	worker := b.Worker()
	rig.Must(t, os.WriteFile(b.ConfigPath(), []byte(b.Config()+"  frobnicate on\n"), 0o644))
	b.Signal(syscall.SIGUSR1)
	wantLogLines(t, b, 1, "the config on disk is not reloaded", "frobnicate")
	rig.Must(t, edited.HasStatus(200))
	if b.Worker() != worker || sim.Requests(marathonsim.ListApps) != fetches {
		t.Error("SIGUSR1 must neither load an invalid file nor ask Marathon")
	}

	b.Signal(syscall.SIGHUP) // with no change in Marathon, too, a sync brings our own config back
	b.Stats("/_haproxy_health_check").AwaitStatus(200)
	rig.Must(t, sim.Scale("/shop", 3))
	b.Signal(syscall.SIGHUP)
	viaHost(b, "/shop").AwaitTasks(sim.Tasks("/shop")...)
	load.Stop()
}

func TestStopSignalsLetRequestsFinishAndLeaveNoProcess(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t, hostedApp("/shop", 1))
			b := rig.Serve(t, sim)
			pids, finish := proxyPIDs(t, b), requestInFlight(t, sim, viaHost(b, "/shop"))
			b.Signal(signal)
			awaitTrue(t, "HAProxy stops listening", func() bool { return b.Stats("/_haproxy_health_check").HasStatus(200) != nil })
			rig.Must(t, finish())
			wantExitStatus(t, b, 0)
			for _, pid := range pids {
				if !processIsGone(pid) {
					t.Errorf("process %d is left", pid)
				}
			}
		})
	}
}

func TestStopSignalEndsAWaitForMarathon(t *testing.T) {
	t.Parallel()
	for mode, status := range map[string]int{"sse": 0, "--skip-validation": 1} { // an unfinished single sync is no success
		sim := rig.Marathon(t)
		gate := sim.HoldAnswers(marathonsim.ListApps)
		b := rig.New(t, sim).Start(mode, "--command", "true")
		rig.Must(t, gate.Wait(t.Context(), 1))
		b.Signal(syscall.SIGTERM)
		wantExitStatus(t, b, status)
		wantLogLines(t, b, status, "stopped by a signal")
		gate.Release()
	}
}

// fakeSystemd makes a balancer notify the test, and returns a function that waits for the next state.
func fakeSystemd(t *testing.T, b *rig.Balancer) (want func(state string)) {
	path := filepath.Join(testbed.Dir(t), "notify")
	conn, err := net.ListenPacket("unixgram", path)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	b.Env = append(b.Env, "NOTIFY_SOCKET="+path)
	return func(state string) {
		t.Helper()
		rig.Must(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
		text := make([]byte, 256)
		n, _, err := conn.ReadFrom(text)
		if string(text[:n]) != state {
			t.Fatalf("systemd heard %q (%v), want %q", text[:n], err, state)
		}
	}
}

func TestSystemdHearsReadyOnceTrafficFlows(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.New(t, sim)
	wantState := fakeSystemd(t, b)
	b.Start("sse")
	wantState("READY=1")
	rig.Must(t, viaHost(b, "/shop").Reaches("/shop"))
	addHostedApp(t, sim, b, "/blog")
	b.Signal(syscall.SIGTERM)
	wantState("STOPPING=1")
}
