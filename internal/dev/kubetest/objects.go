package kubetest

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// An Object is any Kubernetes object.
type Object = unstructured.Unstructured

// A Kind is an API version and a kind, as in "apps/v1 Deployment".
type Kind string

// A Namespace is one test's part of a cluster.
type Namespace struct {
	Name    string
	t       testing.TB
	cluster *Cluster
}

// Namespace makes a new namespace.
func (c *Cluster) Namespace(t testing.TB) Namespace {
	t.Helper()
	name := fmt.Sprintf("test-%03d", c.namespaces.Add(1))
	c.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}")
	return Namespace{name, t, c}
}

// Apply applies manifests that name their own namespaces, if they have any.
func (c *Cluster) Apply(t testing.TB, manifests string) []*Object {
	t.Helper()
	return Namespace{"", t, c}.Apply(manifests)
}

// AwaitEstablished waits until the kind of a CustomResourceDefinition is served.
func (c *Cluster) AwaitEstablished(t testing.TB, name string) {
	t.Helper()
	definition := Namespace{"", t, c}.Await("apiextensions.k8s.io/v1 CustomResourceDefinition", name)
	versions, _, _ := unstructured.NestedSlice(definition.Object, "spec", "versions")
	first, _ := versions[0].(map[string]any)
	kind := schema.GroupVersionKind{Group: Text(definition, "spec", "group"), Version: fmt.Sprint(first["name"]), Kind: Text(definition, "spec", "names", "kind")}
	testbed.Eventually(t, func() error {
		_, err := c.Admin.Discover(t.Context(), kind)
		return err
	})
}

// Client returns the client for a kind, in this namespace if the kind has one.
func (n Namespace) Client(kind Kind) dynamic.ResourceInterface {
	n.t.Helper()
	version, name, _ := strings.Cut(string(kind), " ")
	resource, err := n.cluster.Admin.Discover(n.t.Context(), schema.FromAPIVersionAndKind(version, name))
	n.must(err)
	if !resource.Namespaced {
		n.Name = ""
	}
	return n.cluster.Admin.Dynamic.Resource(resource.GroupVersionResource).Namespace(n.Name)
}

func (n Namespace) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// Apply applies manifests server-side, here unless they name a namespace.
func (n Namespace) Apply(manifests string) (applied []*Object) {
	n.t.Helper()
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		o := &Object{}
		err := documents.Decode(o)
		if errors.Is(err, io.EOF) {
			return applied
		}
		n.must(err)
		place := n
		if o.GetNamespace() != "" {
			place.Name = o.GetNamespace()
		}
		o, err = place.Client(Kind(o.GetAPIVersion()+" "+o.GetKind())).
			Apply(n.t.Context(), o.GetName(), o, metav1.ApplyOptions{FieldManager: "test", Force: true})
		n.must(err)
		applied = append(applied, o)
	}
}

// Patch merges YAML into an object.
func (n Namespace) Patch(kind Kind, name, patch string, subresource ...string) {
	n.t.Helper()
	data, err := yaml.ToJSON([]byte("---\n" + patch))
	n.must(err)
	_, err = n.Client(kind).Patch(n.t.Context(), name, types.MergePatchType, data, metav1.PatchOptions{}, subresource...)
	n.must(err)
}

// Delete deletes an object.
func (n Namespace) Delete(kind Kind, name string) {
	n.t.Helper()
	n.must(n.Client(kind).Delete(n.t.Context(), name, metav1.DeleteOptions{}))
}

// Get returns an object, or nil if there is none.
func (n Namespace) Get(kind Kind, name string) *Object {
	n.t.Helper()
	o, err := n.Client(kind).Get(n.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	n.must(err)
	return o
}

// Await waits for an object to exist.
func (n Namespace) Await(kind Kind, name string) *Object {
	n.t.Helper()
	return n.AwaitText(kind, name, name, "metadata", "name")
}

// AwaitText waits for an object's field to print as the given text.
func (n Namespace) AwaitText(kind Kind, name, want string, field ...string) (o *Object) {
	n.t.Helper()
	testbed.Eventually(n.t, func() error {
		if o = n.Get(kind, name); o == nil {
			return fmt.Errorf("there is no %s %s", kind, name)
		} else if got := Text(o, field...); got != want {
			return fmt.Errorf("%s %s has %q in %v, want %q", kind, name, got, field, want)
		}
		return nil
	})
	return o
}

// AwaitGone waits for an object not to exist.
func (n Namespace) AwaitGone(kind Kind, name string) {
	n.t.Helper()
	testbed.Eventually(n.t, func() error {
		if n.Get(kind, name) != nil {
			return fmt.Errorf("%s %s is still there", kind, name)
		}
		return nil
	})
}

// Text prints a field of an object, or nothing if it has none.
func Text(o *Object, field ...string) string {
	value, found, _ := unstructured.NestedFieldNoCopy(o.Object, field...)
	if !found {
		return ""
	}
	return fmt.Sprint(value)
}

// Kubeconfig returns a file that acts as a service account of this namespace, at
// the address of the API server or of a link to it. Its context "stranger" has a
// wrong token.
func (n Namespace) Kubeconfig(account, address string) string {
	n.t.Helper()
	n.awaitRoles()
	request := &Object{Object: map[string]any{
		"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "metadata": map[string]any{"name": account},
	}}
	answer, err := n.Client("v1 ServiceAccount").Create(n.t.Context(), request, metav1.CreateOptions{}, "token")
	n.must(err)
	return Write(n.t, n.t.TempDir(), "kubeconfig", n.cluster.kubeconfig(address, Text(answer, "status", "token"), n.Name))
}

// awaitRoles waits until the roles and bindings made so far are in force. The API
// server learns of each kind in order, so it is enough to wait for a new one of each.
func (n Namespace) awaitRoles() {
	n.t.Helper()
	user := fmt.Sprint("canary-", n.cluster.namespaces.Add(1))
	for _, kind := range []string{"Role", "ClusterRole"} {
		n.Apply(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]s, metadata: {name: %[2]s}, rules: [{apiGroups: [""], resources: [%[1]s], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]sBinding, metadata: {name: %[2]s},
 roleRef: {kind: %[1]s, name: %[2]s}, subjects: [{kind: User, name: %[2]s}]}`, kind, user))
		review := &Object{Object: map[string]any{
			"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
			"spec": map[string]any{"user": user, "resourceAttributes": map[string]any{"namespace": n.Name, "verb": "get", "resource": kind}},
		}}
		testbed.Eventually(n.t, func() error {
			answer, err := n.Client("authorization.k8s.io/v1 SubjectAccessReview").Create(n.t.Context(), review, metav1.CreateOptions{})
			if err == nil && Text(answer, "status", "allowed") != "true" {
				return errors.New("the roles are not in force")
			}
			return err
		})
	}
}
