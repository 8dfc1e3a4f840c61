package rollout

import (
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// deployment is what is kept of a Deployment.
type deployment struct {
	name, version string
	uid           types.UID
	selector      string
	template      digest
	uses          uses
	stored        record // in its annotation
	record        record // the same, or the last one seen if the annotation is gone
	ignored       bool   // it opts out, or is being deleted
	rolledOut     bool   // no pod is from an older template
}

func deploymentOf(d *appsv1.Deployment) deployment {
	template, _ := d.Spec.Template.Marshal() // it was decoded a moment ago
	stored := parseRecord(d.Annotations[recordAnnotation])
	return deployment{
		name: d.Name, version: d.ResourceVersion, uid: d.UID, selector: metav1.FormatLabelSelector(d.Spec.Selector),
		template: digestOf(d.Namespace, "", map[string][]byte{"": template}),
		uses:     usesOf(&d.Spec.Template.Spec), stored: stored, record: stored,
		ignored:   d.DeletionTimestamp != nil || optsOut(d.Annotations),
		rolledOut: d.Status.ObservedGeneration >= d.Generation && d.Status.UpdatedReplicas == d.Status.Replicas,
	}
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
		return
	}
	if before := h.latest[key]; d.stored == nil && d.uid == before.uid { // `kubectl replace` drops the annotation
		d.record = before.record
	}
	h.latest[key] = d
}

func (h *history) get(key string) (deployment, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	d, ok := h.latest[key]
	return d, ok
}
