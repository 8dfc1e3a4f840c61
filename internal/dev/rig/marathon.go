package rig

import (
	"fmt"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// killGrace is how long a killed task still accepts requests. It is short, so that
// a balancer which is late to remove the task sends requests to a closed port.
const killGrace = time.Second

// UntilEndGrace is a KillGrace for a test that decides itself when each killed task dies.
const UntilEndGrace = time.Hour

// Marathon starts a simulator with the given apps. Its service ports are free
// ones, and a killed task dies soon after the kill.
func Marathon(t testing.TB, apps ...marathonsim.Definition) *marathonsim.Sim {
	t.Helper()
	return MarathonWith(t, marathonsim.Options{}, apps...)
}

// MarathonWith is like Marathon, with options.
func MarathonWith(t testing.TB, options marathonsim.Options, apps ...marathonsim.Definition) *marathonsim.Sim {
	t.Helper()
	if options.ServicePort == nil {
		options.ServicePort = func() int { return testbed.Port(t) }
	}
	if options.KillGrace == 0 {
		options.KillGrace = killGrace
	}
	sim, err := marathonsim.Start(options)
	Must(t, err)
	t.Cleanup(sim.Close)
	Must(t, sim.Load(apps...))
	return sim
}

// ServicePort returns the service port of one of an app's ports.
func ServicePort(t testing.TB, sim *marathonsim.Sim, id string, index int) int {
	t.Helper()
	info, ok := sim.Info(id)
	if !ok {
		t.Fatalf("no app %s", id)
	}
	return info.ServicePorts[index]
}

// AwaitRequests waits until Marathon has had that many more requests of some kinds.
func AwaitRequests(t testing.TB, sim *marathonsim.Sim, kinds marathonsim.Kind, more int) {
	t.Helper()
	goal := sim.Requests(kinds) + more
	testbed.Eventually(t, func() error {
		if n := sim.Requests(kinds); n < goal {
			return fmt.Errorf("so far %d requests, want %d", n, goal)
		}
		return nil
	})
}

// MarathonReusingPorts is like Marathon, but the port of a task that has ended goes to
// the next task of another app. The test decides when a killed task dies.
func MarathonReusingPorts(t testing.TB, apps ...marathonsim.Definition) *marathonsim.Sim {
	t.Helper()
	return MarathonWith(t, marathonsim.Options{HostPort: func() int { return testbed.Port(t) }, KillGrace: UntilEndGrace}, apps...)
}
