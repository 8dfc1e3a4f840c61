package state

import (
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// These comparisons decide whether an app has changed, and so whether it is built
// again. A test fails for any field that they miss.

func sameDefinition(a, b *marathon.App) bool {
	return a.ID == b.ID && a.Pod == b.Pod && a.Instances == b.Instances &&
		a.AwaitsReadiness == b.AwaitsReadiness && a.Malformed == b.Malformed &&
		a.ScaledAt.Equal(b.ScaledAt) && a.ConfiguredAt.Equal(b.ConfiguredAt) &&
		maps.Equal(a.Labels, b.Labels) && labels.SameRouting(a, b)
}

func sameTask(a, b labels.Task) bool {
	return a.ID == b.ID && a.State == b.State && a.Host == b.Host && a.Addr == b.Addr && a.Out == b.Out &&
		a.Definition == b.Definition && a.Healthy == b.Healthy && a.StartedAt.Equal(b.StartedAt) && slices.Equal(a.Ports, b.Ports)
}
