package operator

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

// debounce merges the events that one pass causes, and slows down a fight with
// another writer.
const debounce = 200 * time.Millisecond

// A watcher notices when someone else edits or deletes a rendered object. Which
// kinds there are to watch only shows as templates are rendered.
type watcher struct {
	*controller
	ctx     context.Context // of the controller: watches outlast the pass that starts them
	started syncMap[cluster.Resource, bool]
}

// child is what the cache keeps of a rendered object. It changes with every
// field that a template can set. For kinds that have a generation, it does not
// change with the status.
type child struct {
	owner      string
	generation int64
	metadata   [sha256.Size]byte // generations do not count these edits
}

func (w *watcher) childOf(o *object) child {
	metadata := fmt.Appendf(nil, "%q %q", o.GetLabels(), o.GetAnnotations())
	return child{ownerKey(o, w.kind.GroupKind()), o.GetGeneration(), sha256.Sum256(metadata)}
}

func (w *watcher) watch(resource cluster.Resource) {
	if w.env.Dry || !w.started.set(resource, true) {
		return
	}
	query := cluster.Query{Labels: kindLabel + "=" + w.kind.Kind}
	if resource.Namespaced {
		query.Namespace = w.namespace
	}
	children := cluster.NewCache(w.env.Cluster.Untyped(resource.GroupVersionResource, query), w.childOf,
		func(_ string, before, after child) {
			if before.owner != "" && (before != after || before.generation == 0) {
				w.queue.AddAfter(before.owner, debounce)
			}
		})
	w.env.Start(w.ctx, children)
	go func() {
		if w.env.WaitForSync(w.ctx, children) == nil {
			w.wakeAll() // for what changed before the watch began
		}
	}()
}
