package state

import (
	"slices"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

func TestEveryFieldOfAnAppIsCompared(t *testing.T) {
	same := func(a, b marathon.App) bool {
		return sameDefinition(&a, &b) && slices.EqualFunc(a.Tasks, b.Tasks, func(x, y marathon.Task) bool {
			return sameTask(labels.Task{Task: x}, labels.Task{Task: y})
		})
	}
	// These only go into Addr and Out, which are compared.
	testbed.WantEveryFieldCompared(t, same, "Tasks.IP", "Tasks.Ready", "Tasks.StartedAt", "Tasks.Version")
}

func TestEveryFieldThatWeAddToATaskIsCompared(t *testing.T) {
	// Draining is set later, by the pipeline.
	testbed.WantEveryFieldCompared(t, sameTask, "Draining", "Task.IP", "Task.Ready", "Task.StartedAt", "Task.Version")
}
