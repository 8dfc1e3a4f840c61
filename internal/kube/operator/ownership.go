package operator

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

const (
	// On an owner. The annotation lists the objects that may exist for it. The
	// finalizer delays its deletion until we have deleted those objects that
	// cannot have an owner reference.
	inventoryAnnotation = "kube-sync/objects"
	finalizer           = "kube-sync/objects"

	// On an object. The label holds its owner's kind, and the annotation its
	// owner's group, kind and key. Unlike a UID, a name survives a restore from
	// backup.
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

func (r ref) groupKind() string { return r.groupVersionKind().GroupKind().String() }

// String leaves out the version, which is not part of an object's identity.
func (r ref) String() string {
	return fmt.Sprint(r.groupKind(), " ", cache.NewObjectName(r.Namespace, r.Name))
}

// collectedWith reports whether Kubernetes can delete the object along with its
// owner. Its garbage collector treats an owner in another namespace as deleted.
func (r ref) collectedWith(owner *object) bool {
	return owner.GetNamespace() == "" || owner.GetNamespace() == r.Namespace
}

// An inventory lists objects, sorted and each once.
type inventory []ref

// inventoryOf reads an owner's inventory. Anyone who can edit the owner can
// change it, so an object is never deleted just because it is listed.
func inventoryOf(owner *object) inventory {
	var listed inventory
	_ = json.Unmarshal([]byte(owner.GetAnnotations()[inventoryAnnotation]), &listed) // a damaged list is rewritten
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

// mark adds the label and annotation that tie an object to its owner, and the
// reference if the object may be deleted with it.
func mark(o, owner *object, deletable bool) {
	o.SetLabels(put(o.GetLabels(), kindLabel, owner.GetKind()))
	o.SetAnnotations(put(o.GetAnnotations(), ownerAnnotation, refOf(owner).String()))
	references := otherOwners(owner, o)
	if deletable && refOf(o).collectedWith(owner) {
		references = append(references, metav1.OwnerReference{
			APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true),
		})
	}
	o.SetOwnerReferences(references)
}

func otherOwners(owner, o *object) []metav1.OwnerReference {
	return slices.DeleteFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == owner.GetUID() })
}

func refersTo(owner, o *object) bool { return len(otherOwners(owner, o)) < len(o.GetOwnerReferences()) }

func owns(owner, o *object) bool { return o.GetAnnotations()[ownerAnnotation] == refOf(owner).String() }

// ownerKey returns the key of an object's owner, if that is of the given kind.
func ownerKey(o *object, kind schema.GroupKind) string {
	if key, ok := strings.CutPrefix(o.GetAnnotations()[ownerAnnotation], kind.String()+" "); ok {
		return key
	}
	return ""
}

// mayAdopt returns an error if an existing object is not the owner's. Otherwise
// a user could take over someone else's object by choosing a resource's name.
// The two labels are how opy.py recognised its objects.
func mayAdopt(owner, existing *object) error {
	if existing == nil {
		return nil
	}
	labels := existing.GetLabels()
	switch other := existing.GetAnnotations()[ownerAnnotation]; {
	case owns(owner, existing), other == "" && metav1.IsControlledBy(existing, owner):
		return nil
	case other != "":
		return blockedError{fmt.Errorf("it belongs to %s", other)}
	case labels["app"] == owner.GetName() && strings.EqualFold(labels["thirdparty"], owner.GetKind()):
		return nil
	}
	handOver := fmt.Sprintf("hand it over with the labels app=%s and thirdparty=%s", owner.GetName(), owner.GetKind())
	if refOf(existing).holdsData() {
		return blockedError{errors.New("it exists already: remove it from the templates, or " + handOver)}
	}
	return blockedError{errors.New("it exists already: delete it, or " + handOver)}
}
