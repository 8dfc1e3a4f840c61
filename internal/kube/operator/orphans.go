package operator

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// orphaning reports whether the owner was deleted with --cascade=orphan. Its
// finalizer "orphan" says so only for a moment: the garbage collector removes the
// owner references and then that finalizer, without waiting for us. After that,
// the missing references are the only trace.
func (p *pass) orphaning(ctx context.Context, all inventory) (bool, error) {
	if p.memory.orphaned || slices.Contains(p.owner.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		return true, nil
	}
	for _, r := range all {
		if !r.showsOrphaning(p.owner) {
			continue
		}
		_, existing, err := p.fetchOwned(ctx, r)
		if err != nil || existing != nil && !refersTo(p.owner, existing) {
			return err == nil, failed("read", r, err)
		}
	}
	return false, nil
}

// showsOrphaning reports whether the object always has an owner reference.
func (r ref) showsOrphaning(owner *object) bool { return r.collectedWith(owner) && !r.holdsData() }

// canaryOf returns an empty ConfigMap, whose only job is to have an owner reference.
func canaryOf(owner *object) *object {
	canary := &object{}
	canary.SetAPIVersion("v1")
	canary.SetKind("ConfigMap")
	canary.SetNamespace(owner.GetNamespace())
	canary.SetName("kube-sync-" + string(owner.GetUID()))
	return canary
}

// withCanary puts a canary first if we would delete a target ourselves, and no
// other target would show that it is to be orphaned. If we may not make one, the
// pass goes on without.
func (p *pass) withCanary(ctx context.Context, targets []target) []target {
	if slices.ContainsFunc(targets, func(t target) bool { return refOf(t.object).showsOrphaning(p.owner) }) ||
		!slices.ContainsFunc(targets, func(t target) bool { return t.deletable && !refOf(t.object).collectedWith(p.owner) }) {
		return targets
	}
	canary, err := p.target(ctx, canaryOf(p.owner))
	if err == nil && canary.existing == nil {
		_, err = canary.client.Apply(ctx, canary.GetName(), canary.object, metav1.ApplyOptions{FieldManager: fieldManager, DryRun: []string{metav1.DryRunAll}})
	}
	if err != nil {
		p.warnings = append(p.warnings, fmt.Errorf("--cascade=orphan needs a ConfigMap next to the resource: %w", err))
		return targets
	}
	p.watcher.watch(canary.resource)
	return slices.Insert(targets, 0, canary)
}

// confirmOwner asks the API server, not the cache, whether the owner is still in
// use. A reference that we put back on an orphan would get it deleted.
func (p *pass) confirmOwner(ctx context.Context) error {
	byName := fields.OneTermEqualSelector("metadata.name", p.owner.GetName()).String()
	list, err := p.ownerClient().List(ctx, metav1.ListOptions{FieldSelector: byName}) // our role need not allow "get"
	if err == nil && (len(list.Items) == 0 || list.Items[0].GetUID() != p.owner.GetUID() || list.Items[0].GetDeletionTimestamp() != nil) {
		return errStale
	}
	return err
}
