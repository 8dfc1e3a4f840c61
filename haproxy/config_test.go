package haproxy

import (
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestEveryFieldOfTheMachineIsCompared(t *testing.T) {
	// The holders are compared by pointer, and only where they matter.
	testbed.WantEveryFieldCompared(t, sameMachine, "Holders.Ports", "Holders.Routes", "Holders.PassesTLS")
}
