package status

import (
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
)

const keptChanges = 100

// A Kind is the way in which a change reached HAProxy.
type Kind string

// The kinds of change.
const (
	Runtime Kind = "runtime"
	Reload  Kind = "reload"
)

// A Change is one update that HAProxy has confirmed.
type Change struct {
	At   time.Time
	Kind Kind
	// Reason says why a reload was needed, or which servers, maps or certificates changed.
	Reason string
	// Delay is the time since we heard of the change, or 0 if no event led to it.
	Delay time.Duration
}

// Reloading logs why a reload is needed, and the first lines that it changes.
func (t *Tracker) Reloading(reason string, running, next *conf.Document) {
	const maxLines, maxLength = 20, 300
	t.log.Info("reloading: " + reason)
	if running != nil {
		for _, line := range plan.Changes(running, next, maxLines) {
			t.log.Info("  " + strings.ToValidUTF8(line[:min(len(line), maxLength)], ""))
		}
	}
}

// Changed notes a change that HAProxy has confirmed.
func (t *Tracker) Changed(c apply.Change) {
	switch c.Kind {
	case apply.ServersChanged:
		t.changedAtRuntime(plan.Describe(c.Ops), c.Delay)
	case apply.CertsChanged:
		t.changedAtRuntime(plan.Describe(c.CertOps), c.Delay)
	case apply.MapsChanged:
		t.changedAtRuntime(c.Reason, c.Delay)
	case apply.Reloaded:
		t.record(Change{time.Now(), Reload, c.Reason, c.Delay})
	case apply.Started:
		t.log.Info("HAProxy has started from the last good config")
	case apply.Reconciled: // logged for each backend already
	}
}

func (t *Tracker) changedAtRuntime(summary string, delay time.Duration) {
	t.log.Infof("changed without a reload: %s", summary)
	t.record(Change{time.Now(), Runtime, summary, delay})
}

func (t *Tracker) record(change Change) {
	t.metrics.applied(change)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changes = append(slices.Clone(t.changes[max(0, len(t.changes)-keptChanges+1):]), change)
}
