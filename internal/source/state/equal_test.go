package state

import (
	"reflect"
	"slices"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// inputs names the fields of a task that only go into others, which are compared.
func inputs(prefix string) (names []string) {
	for _, name := range []string{"IP", "Failing", "Ready", "Version", "Outdated.IP", "Outdated.HostPorts", "Outdated.Endpoints"} {
		names = append(names, prefix+name)
	}
	return names
}

func TestEveryFieldOfAnAppIsCompared(t *testing.T) {
	same := func(a, b marathon.App) bool {
		return sameDefinition(&a, &b) && slices.EqualFunc(a.Tasks, b.Tasks, func(x, y marathon.Task) bool {
			return sameTask(labels.Task{Task: x}, labels.Task{Task: y})
		})
	}
	testbed.WantEveryFieldCompared(t, same, inputs("Tasks.")...)
}

func TestEveryFieldThatWeAddToATaskIsCompared(t *testing.T) {
	same := func(a, b labels.Task) bool {
		if reflect.DeepEqual(a.Definition, b.Definition) { // a cluster keeps the pointer of such a definition
			b.Definition = a.Definition
		}
		return sameTask(a, b)
	}
	// Tasks are drained later, by deployment groups and by orders.
	testbed.WantEveryFieldCompared(t, same, append(inputs("Task."), "Draining", "DrainOrdered")...)
}
