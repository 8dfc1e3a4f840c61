package operator

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

// A target is a rendered object that we may write.
type target struct {
	*object
	client   dynamic.ResourceInterface
	existing *object // nil if there is none
}

// placeAll returns the objects that we may write. An object that we may not
// read is left out of the inventory, since it could never be pruned. It does
// not block the others, since one of them may define its kind.
func (p *pass) placeAll(ctx context.Context, objects []*object) (targets []target, listed inventory, err error) {
	var errs []error
	for _, o := range objects {
		if t, err := p.target(ctx, o); err != nil {
			errs = append(errs, failed("apply", refOf(o), err))
		} else if listed.has(refOf(o)) {
			errs = append(errs, permanentError{fmt.Errorf("%s is rendered twice", refOf(o))})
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
		err = mayAdopt(p.owner, existing)
	}
	return target{o, client, existing}, err
}

// place sets an object's namespace and marks it with its owner.
func (p *pass) place(ctx context.Context, o *object) error {
	resource, err := p.kinds.find(ctx, o.GroupVersionKind())
	switch {
	case err != nil:
		return err
	case !resource.Namespaced:
		o.SetNamespace("")
	case o.GetNamespace() != "":
	case p.owner.GetNamespace() == "":
		return permanentError{errors.New("it needs a metadata.namespace, as its owner has none")}
	default:
		o.SetNamespace(p.owner.GetNamespace())
	}
	mark(o, p.owner)
	p.watcher.watch(resource)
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
