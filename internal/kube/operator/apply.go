package operator

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"
)

func (p *pass) apply(ctx context.Context, t target) error {
	if p.env.Dry {
		return p.print(t.object)
	}
	if isSecret(t.object) {
		encodeStringData(t.object)
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		err := p.write(ctx, &t)
		if !apierrors.IsConflict(err) {
			return err
		}
		conflict := err
		if _, t.existing, err = p.fetch(ctx, refOf(t.object)); err != nil {
			return err
		}
		if err := mayAdopt(p.owner, t.existing); err != nil {
			return err
		}
		return conflict
	})
	if apierrors.IsNotFound(err) {
		p.kinds.forget(t.GroupVersionKind()) // its definition may have been replaced
	} else if err != nil && isSecret(t.object) {
		return withoutValues(err)
	}
	return err
}

// write fails with a conflict if the object is no longer the one that t holds.
func (p *pass) write(ctx context.Context, t *target) error {
	if t.existing != nil {
		if refersTo(p.owner, t.object) && !refersTo(p.owner, t.existing) {
			if err := p.confirmOwner(ctx); err != nil {
				return err
			}
		}
		if err := t.takeOver(ctx, !owns(p.owner, t.existing)); err != nil {
			return err
		}
	}
	before := t.existing
	err := t.send(ctx, t.object)
	if t.clashes(ctx, err) {
		if err = t.takeOver(ctx, true); err == nil {
			err = t.send(ctx, t.object)
		}
	}
	if err == nil && (before == nil || before.GetResourceVersion() != t.existing.GetResourceVersion()) {
		p.env.Changed("apply", refOf(t.object).String())
	}
	return err
}

func (t *target) send(ctx context.Context, o *object) error {
	o = o.DeepCopy()
	if t.existing != nil {
		o.SetResourceVersion(t.existing.GetResourceVersion())
	}
	applied, err := t.client.Apply(ctx, o.GetName(), o, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	if err == nil {
		t.existing = applied
	}
	return err
}

// clashes reports whether a manifest was refused only because of what others have
// set, such as a second port of the same name. The API server validates a new
// object before it sees that the name is taken.
func (t *target) clashes(ctx context.Context, refusal error) bool {
	if t.existing == nil || !apierrors.IsInvalid(refusal) || strings.Contains(refusal.Error(), "immutable") {
		return false
	}
	_, err := t.client.Create(ctx, t.object, metav1.CreateOptions{FieldManager: fieldManager, DryRun: []string{metav1.DryRunAll}})
	return apierrors.IsAlreadyExists(err)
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
