package operator

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

// settle merges the events of one pass, and slows a tug of war with another writer.
const settle = 200 * time.Millisecond

// A watcher notices when someone else edits or deletes a rendered object. Which
// kinds there are to watch only shows as templates are rendered.
type watcher struct {
	ctx     context.Context // of the controller: watches outlast the pass that starts them
	c       *controller
	started sync.Map // of cluster.Resource
}

// child is what is kept of a rendered object.
type child struct {
	owner      string
	generation int64
}

func (w *watcher) watch(resource cluster.Resource, ownerKind schema.GroupKind) {
	if _, started := w.started.LoadOrStore(resource, true); started || w.c.env.Dry {
		return
	}
	query := cluster.Query{Labels: kindLabel + "=" + ownerKind.Kind}
	if resource.Namespaced {
		query.Namespace = w.c.namespace
	}
	children := cluster.NewCache(w.c.env.Cluster.Untyped(resource.GroupVersionResource, query),
		func(o *object) child { return child{ownerKey(o, ownerKind), o.GetGeneration()} },
		func(_ string, before, after child) {
			// Where a kind counts generations, a change of status is none.
			if before.owner != "" && (before != after || before.generation == 0) {
				w.c.queue.AddAfter(before.owner, settle)
			}
		})
	go children.Run(w.ctx)
	go func() {
		if w.c.env.WaitForSync(w.ctx, children) == nil {
			w.c.wakeAll() // for what changed before the watch began
		}
	}()
}
