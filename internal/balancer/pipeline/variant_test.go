package pipeline

import (
	"reflect"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

func TestEveryFieldOfADefinitionCountsForItsConfig(t *testing.T) {
	variantOf := func(def marathon.App) *variant {
		return &variant{key: keyOf(&def, nil), app: labels.App{Definition: &def}}
	}
	ignored := []string{
		"Instances", "ScaledAt", "AwaitsReadiness", // these only decide which tasks are in or drain
		"Malformed", // such an app has no services to render
	}
	for field := range reflect.TypeFor[marathon.Task]().Fields() { // a definition has no tasks
		if field.Name != "Outdated" {
			ignored = append(ignored, "Tasks."+field.Name)
		}
	}
	for field := range reflect.TypeFor[marathon.Allocation]().Fields() {
		ignored = append(ignored, "Tasks.Outdated."+field.Name)
	}
	testbed.WantEveryFieldCompared(t, func(a, b marathon.App) bool { return variantOf(a).rendersAs(variantOf(b)) }, ignored...)
}
