package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrUnknownKind means that the API server does not serve a kind, or not yet.
var ErrUnknownKind = errors.New("the cluster has no such kind")

// A Resource is where the objects of a kind live.
type Resource struct {
	schema.GroupVersionResource
	Namespaced bool
}

// Discover asks the API server for the resource of a kind.
func (c *Client) Discover(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	version := kind.GroupVersion()
	var list metav1.APIResourceList
	err := c.Core.Get().AbsPath(apiRoot(version), kind.Group, kind.Version).Do(ctx).Into(&list)
	for _, r := range list.APIResources {
		if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") { // deployments/status is a Deployment too
			return Resource{version.WithResource(r.Name), r.Namespaced}, nil
		}
	}
	if err == nil || apierrors.IsNotFound(err) {
		err = ErrUnknownKind
	}
	return Resource{}, fmt.Errorf("look up %s in %s: %w", kind.Kind, version, err)
}
