package operator

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

// kinds remembers where the objects of each kind live. It never remembers a
// failure: the kind may be installed at any time.
type kinds struct {
	api   *cluster.Client
	known syncMap[schema.GroupVersionKind, cluster.Resource]
}

func (k *kinds) find(ctx context.Context, kind schema.GroupVersionKind) (cluster.Resource, error) {
	if resource, ok := k.known.get(kind); ok {
		return resource, nil
	}
	resource, err := k.api.Discover(ctx, kind)
	if err == nil {
		k.known.set(kind, resource)
	}
	return resource, err
}

func (k *kinds) forget(kind schema.GroupVersionKind) { k.known.delete(kind) }
