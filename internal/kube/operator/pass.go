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

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

const fieldManager = "kube-sync"

// A pass reconciles the objects of one owner.
type pass struct {
	*controller
	key   string
	owner *object
}

// run keeps each object in the inventory from before it is created until after
// it is deleted, so that a crash at any point leaves no orphan.
func (p *pass) run(ctx context.Context) error {
	before, _ := p.remembered.get(p.key)
	before = before.with(inventoryOf(p.owner))
	if p.owner.GetDeletionTimestamp() != nil {
		return p.finalize(ctx, before)
	}

	objects, err := p.templates.render(p.owner)
	if err != nil {
		return permanentError{err}
	}
	targets, wanted, unplaced := p.placeAll(ctx, objects)
	if errors.As(unplaced, &permanentError{}) {
		return unplaced
	}
	if err := p.record(ctx, wanted.with(before)); err != nil {
		return err
	}
	errs := []error{unplaced}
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

// finalize deletes the objects that Kubernetes will not, and then removes the
// finalizer.
func (p *pass) finalize(ctx context.Context, all inventory) error {
	if !slices.Contains(p.owner.GetFinalizers(), finalizer) {
		return nil
	}
	if err := p.prune(ctx, slices.DeleteFunc(all, func(r ref) bool { return r.collectedWith(p.owner) })); err != nil {
		return err
	}
	return p.record(ctx, nil)
}

func failed(action string, r ref, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, r, err)
}

func (p *pass) prune(ctx context.Context, unwanted inventory) error {
	var errs []error
	for _, r := range unwanted {
		errs = append(errs, failed("delete", r, p.delete(ctx, r)))
	}
	return errors.Join(errs...)
}

func (p *pass) delete(ctx context.Context, r ref) error {
	client, existing, err := p.fetch(ctx, r)
	if errors.Is(err, cluster.ErrUnknownKind) {
		return nil // it was deleted along with its kind
	}
	if err != nil || existing == nil || !owns(p.owner, existing) {
		return err
	}
	if p.env.Dry {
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

// record stores the inventory on the owner.
func (p *pass) record(ctx context.Context, all inventory) error {
	wanted := all.writeTo(p.owner)
	listed, finalizers := wanted.GetAnnotations()[inventoryAnnotation], wanted.GetFinalizers()
	if !p.env.Dry && (listed != p.owner.GetAnnotations()[inventoryAnnotation] || !slices.Equal(finalizers, p.owner.GetFinalizers())) {
		if err := p.patchOwner(ctx, listed, finalizers); err != nil {
			return err
		}
	}
	p.remembered.set(p.key, all)
	return nil
}

// An ownerPatch is the metadata of a merge patch, in which null deletes.
type ownerPatch struct {
	ResourceVersion string             `json:"resourceVersion"`
	Annotations     map[string]*string `json:"annotations"`
	Finalizers      []string           `json:"finalizers"`
}

func (p *pass) patchOwner(ctx context.Context, listed string, finalizers []string) error {
	change := ownerPatch{p.owner.GetResourceVersion(), map[string]*string{inventoryAnnotation: nil}, finalizers}
	if listed != "" {
		change.Annotations[inventoryAnnotation] = &listed
	}
	patch, err := json.Marshal(map[string]ownerPatch{"metadata": change})
	if err != nil {
		return err
	}
	patched, err := p.env.Cluster.Dynamic.Resource(p.resource.GroupVersionResource).Namespace(p.owner.GetNamespace()).
		Patch(ctx, p.owner.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errStale
	} else if err != nil {
		return fmt.Errorf("record its objects: %w", err)
	}
	p.owner = patched
	return nil
}
