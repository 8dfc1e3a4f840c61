package operator

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

// kinds remembers where the objects of each kind live. It never remembers a
// failure: the kind may be installed at any time.
type kinds struct {
	api   *cluster.Client
	mu    sync.Mutex
	known map[schema.GroupVersionKind]cluster.Resource
}

func (k *kinds) find(ctx context.Context, kind schema.GroupVersionKind) (cluster.Resource, error) {
	k.mu.Lock()
	resource, ok := k.known[kind]
	k.mu.Unlock()
	if ok {
		return resource, nil
	}
	resource, err := k.api.Discover(ctx, kind)
	if err == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.known[kind] = resource
	}
	return resource, err
}

func (k *kinds) forget(kind schema.GroupVersionKind) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.known, kind)
}
