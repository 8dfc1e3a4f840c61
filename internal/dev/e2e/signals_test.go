package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestSIGHUPSyncsAndSIGUSR1ReloadsTheFileOnDisk(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.New(t, sim)
	b.Env = []string{"POLL_INTERVAL=3600"} // so that nothing but a signal syncs
	b.Start("poll").AwaitReady()
	load := b.App("/shop").HTTP("/").Load(4)

	// The files follow a sync a moment later, so an edit is repeated until HAProxy has loaded it.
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
	b.AwaitMetric(rig.Reloads, rig.AtLeast(2))

	worker := b.Worker()
	rig.Must(t, os.WriteFile(b.ConfigPath(), []byte(b.Config()+"  frobnicate on\n"), 0o644))
	b.Signal(syscall.SIGUSR1)
	b.AwaitLogLines(1, "frobnicate")
	edited.WantStatus(200)
	if b.Worker() != worker || sim.Requests(marathonsim.ListApps) != fetches {
		t.Error("SIGUSR1 must neither load an invalid file nor ask Marathon")
	}

	b.Signal(syscall.SIGHUP) // with no change in Marathon, too, a sync brings our own config back
	b.Stats("/_haproxy_health_check").AwaitStatus(200)
	rig.Must(t, sim.Scale("/shop", 3))
	b.Signal(syscall.SIGHUP)
	b.App("/shop").AwaitServed()
	load.Stop()
}

func TestStopSignalsLetRequestsFinishAndLeaveNoProcess(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			sim := rig.Marathon(t, rig.WebApp("/shop", 1))
			b := rig.Serve(t, sim)
			pids, finish := b.HAProxyPIDs(), b.App("/shop").HTTP("/").Hold()
			b.Signal(signal)
			rig.Await(t, "HAProxy stops listening", func() bool { return b.Stats("/_haproxy_health_check").HasStatus(200) != nil })
			rig.Must(t, finish())
			b.AwaitExit(0)
			for _, pid := range pids {
				if !rig.ProcessIsGone(pid) {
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
		b.AwaitExit(status)
		b.AwaitLogLines(status, "by a signal") // only a failure is explained
		gate.Release()
	}
}
