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
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

const fieldManager = "kube-sync"

// A pass brings one owner's objects in line with it.
type pass struct {
	*controller
	key   string
	owner *object
}

// run lists an object in the inventory before it is made, and until it is gone, so
// that a crash at any point leaves no orphan.
func (p *pass) run(ctx context.Context) error {
	remembered, _ := p.remembered.Load(p.key)
	before, _ := remembered.(inventory)
	before = before.with(inventoryOf(p.owner))
	if p.owner.GetDeletionTimestamp() != nil {
		return p.finalize(ctx, before)
	}

	objects, err := p.templates.render(p.owner)
	if err != nil {
		return mistake{err}
	}
	targets, wanted, unplaced := p.placeAll(ctx, objects)
	if errors.As(unplaced, &mistake{}) {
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

// finalize deletes what Kubernetes will not, and then lets the owner go.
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

// A target is a rendered object that we may write.
type target struct {
	*object
	client   dynamic.ResourceInterface
	existing *object // nil if there is none
}

// placeAll returns the objects that we may write. One that we may not read is
// never listed, as it could never be pruned. Nor does it hold up the others, which
// may hold the definition of its kind.
func (p *pass) placeAll(ctx context.Context, objects []*object) (targets []target, listed inventory, err error) {
	var errs []error
	for _, o := range objects {
		if t, err := p.target(ctx, o); err != nil {
			errs = append(errs, failed("apply", refOf(o), err))
		} else if listed.has(refOf(o)) {
			errs = append(errs, mistake{fmt.Errorf("%s is rendered twice", refOf(o))})
		} else {
			targets, listed = append(targets, t), append(listed, refOf(o))
		}
	}
	return targets, listed.with(nil), errors.Join(errs...)
}

func (p *pass) target(ctx context.Context, o *object) (target, error) {
	if err := p.place(ctx, o); err != nil {
		return target{}, err
	}
	client, existing, err := p.fetch(ctx, refOf(o))
	if err == nil && existing != nil {
		err = mayTake(p.owner, existing)
	}
	return target{o, client, existing}, err
}

// place settles an object's namespace and marks it as its owner's.
func (p *pass) place(ctx context.Context, o *object) error {
	resource, err := p.kinds.find(ctx, o.GroupVersionKind())
	switch {
	case err != nil:
		return err
	case !resource.Namespaced:
		o.SetNamespace("")
	case o.GetNamespace() != "":
	case p.owner.GetNamespace() == "":
		return mistake{errors.New("it needs a metadata.namespace, as its owner has none")}
	default:
		o.SetNamespace(p.owner.GetNamespace())
	}
	mark(o, p.owner)
	p.watcher.watch(resource, p.kind.GroupKind())
	return nil
}

// fetch returns the client for an object, and the object if it exists.
func (p *pass) fetch(ctx context.Context, r ref) (dynamic.ResourceInterface, *object, error) {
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

func (p *pass) apply(ctx context.Context, t target) error {
	if p.env.Dry {
		return p.print(t.object)
	}
	applied, err := t.client.Apply(ctx, t.GetName(), t.object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	switch {
	case apierrors.IsNotFound(err):
		p.kinds.forget(t.GroupVersionKind()) // its definition may have been replaced
	case err != nil && isSecret(t.object):
		return withoutValues(err)
	case err == nil && (t.existing == nil || t.existing.GetResourceVersion() != applied.GetResourceVersion()):
		p.env.Changed("apply", refOf(t.object).String())
	}
	return err
}

func (p *pass) print(o *object) error {
	if isSecret(o) {
		hideValues(o)
	}
	text, err := yaml.Marshal(o.Object)
	if err == nil {
		_, err = fmt.Fprintf(p.env.Out, "---\n# apply %s\n%s", refOf(o), text)
	}
	return err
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
		return nil // it went with its kind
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
	p.remembered.Store(p.key, all)
	return nil
}

func (p *pass) patchOwner(ctx context.Context, listed string, finalizers []string) error {
	annotations := map[string]*string{inventoryAnnotation: nil}
	if listed != "" {
		annotations[inventoryAnnotation] = &listed
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": p.owner.GetResourceVersion(), "annotations": annotations, "finalizers": finalizers,
	}})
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
