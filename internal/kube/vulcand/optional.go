package vulcand

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

// An optional cache is one that the roles of the first release do not allow. It
// counts as empty while it is forbidden.
type optional[T any] struct {
	*cluster.Cache[T]
	resource string
}

// Synced implements cluster.Informer.
func (o optional[T]) Synced() error {
	if err := o.Cache.Synced(); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

func (o optional[T]) list(namespace string) ([]T, error) {
	if o.Cache.Synced() != nil {
		return nil, fmt.Errorf("allow kube-sync to list and watch %s", o.resource)
	}
	return o.List(namespace), nil
}
