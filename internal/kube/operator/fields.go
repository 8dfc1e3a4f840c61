package operator

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// takeOver makes us the only manager of the fields that an object's earlier writers
// set. Server-side apply removes a field that leaves the template only if nobody
// else manages it. With fromAll, every writer counts as an earlier one.
//
// client-go's csaupgrade does the same, but for whole managers, and only for those
// that never used server-side apply.
func (t *target) takeOver(ctx context.Context, fromAll bool) error {
	if refOf(t.object).holdsData() {
		return nil // what binds a claim to its volume must stay
	}
	if len(t.existing.GetManagedFields()) == 0 {
		// The first apply makes the API server list the fields that are there.
		empty := &object{}
		empty.SetGroupVersionKind(t.GroupVersionKind())
		empty.SetName(t.GetName())
		empty.SetLabels(map[string]string{kindLabel: t.GetLabels()[kindLabel]})
		if err := t.send(ctx, empty); err != nil {
			return err
		}
	}
	m, err := managersOf(t.existing)
	if err != nil {
		return err
	}
	before := m.ours.fields
	if isSecret(t.object) {
		m.claimSecretKeys(t.existing, fromAll)
	}
	if taken := m.take(fromAll); !taken && m.ours.fields.Equals(before) {
		return nil
	}
	entries, err := m.entries()
	if err != nil {
		return err
	}
	patched, err := patchMetadata(ctx, t.client, t.existing, metadataPatch{ManagedFields: entries})
	if err == nil {
		t.existing = patched
	}
	return err
}

// A manager is an entry of metadata.managedFields.
type manager struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

type managers struct {
	ours   manager
	others []manager
}

func managersOf(o *object) (m managers, err error) {
	m.ours = manager{metav1.ManagedFieldsEntry{
		Manager: fieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: o.GetAPIVersion(), FieldsType: "FieldsV1",
	}, fieldpath.NewSet()}
	for _, entry := range o.GetManagedFields() {
		one := manager{entry, fieldpath.NewSet()}
		if entry.FieldsV1 != nil {
			if err := one.fields.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
				return m, fmt.Errorf("read the fields that %s manages: %w", entry.Manager, err)
			}
		}
		if entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply {
			m.ours = one
		} else {
			m.others = append(m.others, one)
		}
	}
	return m, nil
}

// take moves fields to us, and reports whether there were any.
//
// An update comes to manage only the fields that it changes. So a manager that
// updates, and shares a field with us, set it before we did.
func (m *managers) take(fromAll bool) (taken bool) {
	ours := m.ours.fields
	for i, other := range m.others {
		isKubernetes := other.Subresource != "" || other.Manager == "kube-controller-manager" || other.Manager == "kube-scheduler"
		if isKubernetes || !fromAll && other.Operation != metav1.ManagedFieldsOperationUpdate {
			continue
		}
		moved := other.fields.Intersection(ours)
		if fromAll || !content(moved).Empty() {
			moved = moved.Union(content(other.fields))
		}
		m.others[i].fields, m.ours.fields = other.fields.Difference(moved), m.ours.fields.Union(moved)
		taken = taken || !moved.Empty()
	}
	return taken
}

// content leaves out the status, and metadata at any depth: many tools add labels,
// annotations and finalizers to objects that are not theirs.
func content(fields *fieldpath.Set) *fieldpath.Set {
	kept := fieldpath.NewSet()
	fields.Iterate(func(path fieldpath.Path) {
		if !isField(path[0], "status") && !slices.ContainsFunc(path, func(e fieldpath.PathElement) bool { return isField(e, "metadata") }) {
			kept.Insert(path.Copy())
		}
	})
	return kept
}

func isField(e fieldpath.PathElement, name string) bool {
	return e.FieldName != nil && *e.FieldName == name
}

func (m *managers) entries() (entries []metav1.ManagedFieldsEntry, err error) {
	for _, one := range append([]manager{m.ours}, m.others...) {
		text, err := one.fields.ToJSON()
		if err != nil {
			return nil, err
		}
		one.FieldsV1 = metav1.NewFieldsV1(string(text))
		if !one.fields.Empty() {
			entries = append(entries, one.ManagedFieldsEntry)
		}
	}
	return entries, nil
}
