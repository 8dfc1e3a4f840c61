package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

type resourceClient = dynamic.ResourceInterface

// A target is a rendered object that we may write.
type target struct {
	*object
	resource  cluster.Resource
	client    resourceClient
	existing  *object // nil if there is none
	deletable bool
}

func inventoryFrom(targets []target) (listed inventory) {
	for _, t := range targets {
		listed = append(listed, refOf(t.object))
	}
	return listed.with(nil)
}

// placeAll returns the objects that we may write. An object that we may not
// read is left out of the inventory, since it could never be pruned. It does
// not block the others, since one of them may define its kind.
func (p *pass) placeAll(ctx context.Context, objects []*object) (targets []target, err error) {
	var listed inventory
	var errs []error
	// The owner's namespace exists, and holds much that is not the owner's.
	for _, o := range slices.DeleteFunc(objects, func(o *object) bool { return refOf(o).isNamespaceOf(p.owner) }) {
		if t, err := p.target(ctx, o); err != nil {
			errs = append(errs, failed("apply", refOf(o), err))
		} else if listed.has(refOf(o)) {
			errs = append(errs, permanentError{fmt.Errorf("%s is rendered twice", refOf(o))})
		} else {
			targets, listed = append(targets, t), append(listed, refOf(o))
			p.watcher.watch(t.resource)
		}
	}
	return targets, errors.Join(errs...)
}

// target finds where an object goes, and marks it with its owner.
func (p *pass) target(ctx context.Context, o *object) (t target, err error) {
	t.object = o
	if t.resource, err = p.place(ctx, o); err != nil {
		return t, err
	}
	if t.client, t.existing, err = p.fetch(ctx, refOf(o)); err != nil {
		return t, err
	}
	_, templateDecides := o.GetAnnotations()[deleteAnnotation]
	t.deletable = p.mayDelete(o) || !templateDecides && t.existing != nil && p.mayDelete(t.existing)
	mark(o, p.owner, t.deletable)
	return t, mayAdopt(p.owner, t.existing)
}

// place sets an object's namespace.
func (p *pass) place(ctx context.Context, o *object) (cluster.Resource, error) {
	resource, err := p.kinds.find(ctx, o.GroupVersionKind())
	switch {
	case err != nil:
	case !resource.Namespaced:
		o.SetNamespace("")
	case o.GetNamespace() != "":
	case p.owner.GetNamespace() == "":
		err = permanentError{errors.New("it needs a metadata.namespace, as its owner has none")}
	default:
		o.SetNamespace(p.owner.GetNamespace())
	}
	return resource, err
}

// fetch returns the client for an object, and the object if it exists.
func (p *pass) fetch(ctx context.Context, r ref) (resourceClient, *object, error) {
	resource, err := p.kinds.find(ctx, r.groupVersionKind())
	if err != nil {
		return nil, nil, err
	}
	client := p.env.Cluster.Dynamic.Resource(resource.GroupVersionResource).Namespace(r.Namespace)
	existing, err := client.Get(ctx, r.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return client, nil, nil
	}
	return client, existing, err
}
