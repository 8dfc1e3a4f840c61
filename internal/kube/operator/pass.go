package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const fieldManager = "kube-sync"

// A pass reconciles the objects of one owner.
type pass struct {
	*controller
	owner    *object
	memory   *memory
	warnings []error // what went wrong without holding up the rest
}

func (p *pass) run(ctx context.Context) error {
	before := p.memory.inventory.with(inventoryOf(p.owner))
	unprotected := p.protect(ctx, before)
	if p.owner.GetDeletionTimestamp() == nil {
		return p.update(ctx, before, unprotected)
	}
	if unprotected != nil {
		return unprotected
	}
	return p.finalize(ctx, before)
}

// update keeps each object in the inventory from before it is created until after
// it is deleted, so that a crash at any point leaves no orphan. After an earlier
// failure it still applies, but does not prune.
func (p *pass) update(ctx context.Context, before inventory, earlier error) error {
	objects, err := p.templates.render(p.owner)
	if err != nil {
		return errors.Join(earlier, permanentError{err})
	}
	targets, unplaced := p.placeAll(ctx, objects)
	errs := []error{earlier, unplaced}
	if errors.As(unplaced, &permanentError{}) {
		return errors.Join(errs...)
	}
	targets = p.withCanary(ctx, targets)
	wanted := inventoryFrom(targets)
	if err := p.record(ctx, wanted.with(before)); err != nil {
		return err
	}
	for _, t := range targets {
		errs = append(errs, failed("apply", refOf(t.object), p.apply(ctx, t)))
	}
	if err := errors.Join(errs...); err != nil {
		return err // the old objects stay until all that replace them are there
	}
	if err := p.prune(ctx, slices.DeleteFunc(before, wanted.has)); err != nil {
		return err
	}
	return p.record(ctx, wanted)
}

func failed(action string, r ref, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, r, err)
}

// record stores the inventory on the owner.
func (p *pass) record(ctx context.Context, all inventory) error {
	wanted := all.writeTo(p.owner)
	listed, finalizers := wanted.GetAnnotations()[inventoryAnnotation], wanted.GetFinalizers()
	if !p.env.Dry && (listed != p.owner.GetAnnotations()[inventoryAnnotation] || !slices.Equal(finalizers, p.owner.GetFinalizers())) {
		if err := p.patchOwner(ctx, listed, finalizers); err != nil {
			return err
		}
	}
	p.memory.inventory = all
	return nil
}

func (p *pass) ownerClient() resourceClient {
	return p.env.Cluster.Dynamic.Resource(p.resource.GroupVersionResource).Namespace(p.owner.GetNamespace())
}

func (p *pass) patchOwner(ctx context.Context, listed string, finalizers []string) error {
	change := metadataPatch{Annotations: map[string]*string{inventoryAnnotation: nil}, Finalizers: &finalizers}
	if listed != "" {
		change.Annotations[inventoryAnnotation] = &listed
	}
	patched, err := patchMetadata(ctx, p.ownerClient(), p.owner, change)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errStale
	} else if err != nil {
		return fmt.Errorf("record its objects: %w", err)
	}
	p.owner = patched
	return nil
}

// A metadataPatch is the metadata of a merge patch, in which null deletes.
type metadataPatch struct {
	ResourceVersion string                      `json:"resourceVersion"`
	Labels          map[string]*string          `json:"labels,omitempty"`
	Annotations     map[string]*string          `json:"annotations,omitempty"`
	Finalizers      *[]string                   `json:"finalizers,omitempty"`
	OwnerReferences *[]metav1.OwnerReference    `json:"ownerReferences,omitempty"`
	ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
}

// patchMetadata fails with a conflict if the object has changed since it was read.
func patchMetadata(ctx context.Context, client resourceClient, o *object, change metadataPatch) (*object, error) {
	change.ResourceVersion = o.GetResourceVersion()
	patch, err := json.Marshal(map[string]metadataPatch{"metadata": change})
	if err != nil {
		return nil, err
	}
	return client.Patch(ctx, o.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
}
