package rollout

import (
	"crypto/sha256"
	"maps"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
)

// deployment is what is kept of a Deployment.
type deployment struct {
	name, version string
	uid           types.UID
	generation    int64
	template      [sha256.Size]byte
	uses          uses
	stored        record // in its annotation
	ignored       bool   // it opts out, or is being deleted
	justEdited    bool   // the Deployment controller has yet to see this generation
	rolledOut     bool   // no pod is from an older template

	// These two need its earlier versions.
	record record
	// rolledAt is the version whose new template replaces all pods, if that is known.
	rolledAt string
}

func deploymentOf(d *appsv1.Deployment) deployment {
	template, _ := d.Spec.Template.Marshal() // it was decoded a moment ago
	stored := parseRecord(d.Annotations[recordAnnotation])
	return deployment{
		name: d.Name, version: d.ResourceVersion, uid: d.UID, generation: d.Generation,
		template: sha256.Sum256(template), uses: usesOf(&d.Spec.Template.Spec), stored: stored, record: stored,
		ignored:    d.DeletionTimestamp != nil || optsOut(d.Annotations),
		justEdited: d.Status.ObservedGeneration < d.Generation,
		rolledOut:  d.Status.UpdatedReplicas == d.Status.Replicas,
	}
}

// following adds what the version before tells about a Deployment.
func (d deployment) following(before deployment) deployment {
	if d.uid != before.uid {
		return d
	}
	if d.stored == nil { // `kubectl replace` drops the annotation
		d.record = before.record
	}
	switch {
	case !maps.Equal(d.record, before.record) && d.template != before.template:
		// Our restart, or `kubectl rollout undo`: the record says what the pods have.
	case d.template == before.template:
		d.rolledAt = before.rolledAt
	case d.justEdited && d.generation == before.generation+1 && before.rolledOut:
		// Otherwise this version may be later than the edit, as after a gap in the
		// watch, or the edit may return to pods that are still running.
		d.rolledAt = d.version
	}
	return d
}

// A history holds the Deployments. The informer's cache will not do, since it runs
// ahead of the handler that sees each version.
type history struct {
	mu     sync.Mutex
	latest map[string]deployment
}

// add takes the next version of a Deployment, which is zero once it is gone.
func (h *history) add(key string, d deployment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if d.uid == "" {
		delete(h.latest, key)
	} else {
		h.latest[key] = d.following(h.latest[key])
	}
}

func (h *history) get(key string) (deployment, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	d, ok := h.latest[key]
	return d, ok
}
