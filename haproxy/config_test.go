package haproxy

import (
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestEveryFieldOfTheMachineIsCompared(t *testing.T) {
	testbed.WantEveryFieldCompared(t, sameMachine)
}
