package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

// deleteAnnotation, set to "true" on an object that holds data, lets us delete it.
const deleteAnnotation = "kube-sync/delete"

const (
	namespaceKind  = "Namespace"
	definitionKind = "CustomResourceDefinition.apiextensions.k8s.io"
)

// holdsData reports whether deleting the object loses what no template can restore.
func (r ref) holdsData() bool {
	return slices.Contains([]string{namespaceKind, definitionKind, "PersistentVolumeClaim", "PersistentVolume"}, r.groupKind())
}

func (r ref) isNamespaceOf(owner *object) bool {
	return r.groupKind() == namespaceKind && r.Name == owner.GetNamespace()
}

// mayDelete reports whether we, or the garbage collector, may delete one of the
// owner's objects.
func (p *pass) mayDelete(o *object) bool {
	r := refOf(o)
	if r.isNamespaceOf(p.owner) || r.groupKind() == definitionKind && r.Name == p.resource.GroupResource().String() {
		return false // the owner and all its neighbours would go too
	}
	return !r.holdsData() || o.GetAnnotations()[deleteAnnotation] == "true"
}

// protect removes the owner references that would let the garbage collector delete
// data. It needs no templates, so it works while they fail.
func (p *pass) protect(ctx context.Context, all inventory) error {
	var errs []error
	for _, r := range all {
		if p.env.Dry || !r.holdsData() || !r.collectedWith(p.owner) {
			continue
		}
		client, existing, err := p.fetchOwned(ctx, r)
		if existing != nil && !p.mayDelete(existing) && refersTo(p.owner, existing) {
			_, err = patchMetadata(ctx, client, existing, metadataPatch{OwnerReferences: new(otherOwners(p.owner, existing))})
		}
		errs = append(errs, failed("remove the owner reference of", r, err))
	}
	return errors.Join(errs...)
}

// finalize deletes the objects that Kubernetes will not, and then removes the
// finalizer.
func (p *pass) finalize(ctx context.Context, all inventory) error {
	if !slices.Contains(p.owner.GetFinalizers(), finalizer) {
		return nil
	}
	orphan, err := p.orphaning(ctx, all)
	if err != nil {
		return err
	}
	if p.memory.orphaned = orphan; !orphan {
		if err := p.prune(ctx, slices.DeleteFunc(all, func(r ref) bool { return r.collectedWith(p.owner) })); err != nil {
			return err
		}
		return p.record(ctx, nil)
	}
	// The canary goes last: until the finalizer is gone, another pass may need it.
	if err := p.record(ctx, nil); err != nil {
		return err
	}
	return p.prune(ctx, slices.DeleteFunc(all, func(r ref) bool { return r != refOf(canaryOf(p.owner)) }))
}

func (p *pass) prune(ctx context.Context, unwanted inventory) error {
	var errs []error
	for _, r := range unwanted {
		if r.isNamespaceOf(p.owner) {
			errs = append(errs, failed("release", r, p.release(ctx, r)))
		} else {
			errs = append(errs, failed("delete", r, p.delete(ctx, r)))
		}
	}
	return errors.Join(errs...)
}

// release removes the marks that the first release put on the owner's namespace.
// They do no harm, so it is no fault if we may not.
func (p *pass) release(ctx context.Context, r ref) error {
	client, existing, err := p.fetchOwned(ctx, r)
	if existing != nil && !p.env.Dry {
		_, err = patchMetadata(ctx, client, existing, metadataPatch{
			Labels: map[string]*string{kindLabel: nil}, Annotations: map[string]*string{ownerAnnotation: nil},
		})
	}
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func (p *pass) delete(ctx context.Context, r ref) error {
	client, existing, err := p.fetchOwned(ctx, r)
	switch {
	case existing == nil:
		return err
	case !p.mayDelete(existing):
		// It keeps its marks, so an owner of the same name gets it back.
		p.env.Log.Infof("keep %s, which holds data: delete it yourself if it is no longer needed", r)
		return nil
	case p.env.Dry:
		_, err := fmt.Fprintf(p.env.Out, "# delete %s\n", r)
		return err
	}
	err = client.Delete(ctx, r.Name, metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(existing.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground), // a Job's default leaves its pods
	})
	if err == nil {
		p.env.Changed("delete", r.String())
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// fetchOwned returns an object only if it exists and is the owner's.
func (p *pass) fetchOwned(ctx context.Context, r ref) (resourceClient, *object, error) {
	client, existing, err := p.fetch(ctx, r)
	if errors.Is(err, cluster.ErrUnknownKind) {
		return nil, nil, nil // it was deleted along with its kind
	}
	if err != nil || existing == nil || !owns(p.owner, existing) {
		return nil, nil, err
	}
	return client, existing, nil
}
