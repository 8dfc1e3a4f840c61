package operator

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

const (
	// On an owner: the objects that may exist for it, and what keeps it until
	// those that no owner reference can cover are gone.
	inventoryAnnotation = "kube-sync/objects"
	finalizer           = "kube-sync/objects"

	// On an object: its owner's kind, and its owner's group, kind and key. A name
	// outlasts a restore from backup, which a UID does not.
	kindLabel       = "kube-sync/kind"
	ownerAnnotation = "kube-sync/owner"
)

// A ref names an object.
type ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func refOf(o *object) ref { return ref{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()} }

func (r ref) groupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// String leaves out the version, which is no part of an object's identity.
func (r ref) String() string {
	return fmt.Sprint(r.groupVersionKind().GroupKind(), " ", cache.NewObjectName(r.Namespace, r.Name))
}

// collectedWith reports whether Kubernetes can delete the object with its owner.
// It takes an owner in another namespace for one that is gone.
func (r ref) collectedWith(owner *object) bool {
	return owner.GetNamespace() == "" || owner.GetNamespace() == r.Namespace
}

// An inventory lists objects, sorted and each once.
type inventory []ref

// inventoryOf reads what anyone who can edit the owner may have written. So being
// listed is never enough for an object to be deleted.
func inventoryOf(owner *object) inventory {
	var listed inventory
	_ = json.Unmarshal([]byte(owner.GetAnnotations()[inventoryAnnotation]), &listed) // what is damaged is written anew
	return slices.DeleteFunc(listed, func(r ref) bool {
		_, err := parseAPIVersion(r.APIVersion)
		return err != nil || r.Name == ""
	})
}

// with returns the union. Of two versions of one object, it keeps the receiver's.
func (i inventory) with(more inventory) inventory {
	all := slices.Concat(i, more)
	slices.SortStableFunc(all, func(a, b ref) int { return cmp.Compare(a.String(), b.String()) })
	return slices.CompactFunc(all, func(a, b ref) bool { return a.String() == b.String() })
}

func (i inventory) has(r ref) bool {
	return slices.ContainsFunc(i, func(listed ref) bool { return listed.String() == r.String() })
}

// writeTo returns a copy of the owner that holds this inventory.
func (i inventory) writeTo(owner *object) *object {
	owner = owner.DeepCopy()
	if len(i) == 0 {
		unstructured.RemoveNestedField(owner.Object, "metadata", "annotations", inventoryAnnotation)
	} else {
		text, _ := json.Marshal(i) // plain structs always encode
		owner.SetAnnotations(put(owner.GetAnnotations(), inventoryAnnotation, string(text)))
	}
	finalizers := owner.GetFinalizers()
	if !slices.ContainsFunc(i, func(r ref) bool { return !r.collectedWith(owner) }) {
		finalizers = slices.DeleteFunc(finalizers, func(f string) bool { return f == finalizer })
	} else if !slices.Contains(finalizers, finalizer) {
		finalizers = append(finalizers, finalizer)
	}
	owner.SetFinalizers(finalizers)
	return owner
}

func put(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// mark makes a rendered object its owner's.
func mark(o, owner *object) {
	o.SetLabels(put(o.GetLabels(), kindLabel, owner.GetKind()))
	o.SetAnnotations(put(o.GetAnnotations(), ownerAnnotation, refOf(owner).String()))
	if refOf(o).collectedWith(owner) {
		others := slices.DeleteFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == owner.GetUID() })
		o.SetOwnerReferences(append(others, metav1.OwnerReference{
			APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true),
		}))
	}
}

func owns(owner, o *object) bool { return o.GetAnnotations()[ownerAnnotation] == refOf(owner).String() }

// ownerKey returns the key of an object's owner, if that is of the given kind.
func ownerKey(o *object, kind schema.GroupKind) string {
	if key, ok := strings.CutPrefix(o.GetAnnotations()[ownerAnnotation], kind.String()+" "); ok {
		return key
	}
	return ""
}

// mayTake keeps the choice of a resource's name from handing it someone else's
// object. The two labels are those by which opy.py knew its objects.
func mayTake(owner, existing *object) error {
	labels := existing.GetLabels()
	switch other := existing.GetAnnotations()[ownerAnnotation]; {
	case owns(owner, existing), other == "" && metav1.IsControlledBy(existing, owner):
		return nil
	case other != "":
		return fmt.Errorf("it belongs to %s", other)
	case labels["app"] == owner.GetName() && labels["thirdparty"] == owner.GetKind():
		return nil
	}
	return fmt.Errorf("it exists already: delete it, or hand it over with the labels app=%s and thirdparty=%s", owner.GetName(), owner.GetKind())
}
