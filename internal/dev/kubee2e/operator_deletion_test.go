package kubee2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
)

const (
	namespace  = "v1 Namespace"
	claim      = "v1 PersistentVolumeClaim"
	volume     = "v1 PersistentVolume"
	definition = "apiextensions.k8s.io/v1 CustomResourceDefinition"

	claimSpec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
)

// deleted reports whether an object is gone, or only waits for its finalizers.
func (b *fixture) deleted(kind kubetest.Kind, name string) bool {
	o := b.Get(kind, name)
	return o == nil || o.GetDeletionTimestamp() != nil
}

// recordAsTheFirstRelease lists one object on a Site.
func (b *fixture) recordAsTheFirstRelease(owner, kind, namespace, name string) {
	b.Patch(site, owner, fmt.Sprintf(`metadata: {finalizers: [kube-sync/objects], annotations: {kube-sync/objects:
  '[{"apiVersion":"v1","kind":%q,"namespace":%q,"name":%q}]'}}`, kind, namespace, name))
}

func (b *fixture) marksOf(owner string) string {
	return fmt.Sprintf("labels: {kube-sync/kind: Site}, annotations: {kube-sync/owner: Site.example.com %s/%s}", b.Name, owner)
}

func TestOperatorTakesTheOwnersNamespaceAsGiven(t *testing.T) {
	b := newOperatorFixture(t)
	b.templates(`
{apiVersion: v1, kind: Namespace, metadata: {name: {{ metadata.namespace }}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ spec.host }}}}`)
	b.site("blog", "host: first")
	b.dry(0)
	b.start()
	b.Await(configMap, "first")
	b.site("blog", "host: second")
	b.AwaitGone(configMap, "first")
}

func TestOperatorNeverDeletesTheOwnersNamespace(t *testing.T) {
	for _, event := range []string{"deleted", "no longer rendered"} {
		t.Run(event, func(t *testing.T) {
			b := newOperatorFixture(t)
			b.grant("", "namespaces")
			b.site("blog", "")
			b.recordAsTheFirstRelease("blog", "Namespace", "", b.Name)
			b.Patch(namespace, b.Name, "metadata: {"+b.marksOf("blog")+"}")
			b.Patch(namespace, b.Name, "metadata: {annotations: {kube-sync/delete: 'true'}}")
			if event == "deleted" {
				b.Delete(site, "blog")
			}
			b.start()
			await(t, "finalizers", "[]", func() string {
				if o := b.Get(site, "blog"); o != nil {
					return fmt.Sprint(o.GetFinalizers())
				}
				return "[]"
			})
			if b.deleted(namespace, b.Name) {
				t.Fatal("the namespace was deleted")
			}
			lacks(t, kubetest.Text(b.Get(namespace, b.Name), "metadata"), "kube-sync/owner", "kube-sync/kind")
		})
	}
}

// renderData has the templates render two objects of each kind that holds data, while
// spec.host is set. It returns the formats of their names, for "kept" and "asked".
func (b *fixture) renderData() map[kubetest.Kind]string {
	b.t.Helper()
	b.grant("", "namespaces", "persistentvolumeclaims", "persistentvolumes")
	b.grant("apiextensions.k8s.io", "customresourcedefinitions")
	b.templates(`{% set here = "` + b.Name + `" %}{% if spec.host %}
{% for name, annotations in [("kept", {}), ("asked", {"kube-sync/delete": "true"})] %}
{% set group = name ~ "." ~ here ~ ".test" %}
---
{apiVersion: v1, kind: Namespace, metadata: {name: {{ here ~ name }}, annotations: {{ annotations }}}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: {{ "parts." ~ group }}, annotations: {{ annotations }}},
 spec: {group: {{ group }}, scope: Cluster, names: {kind: Part, plural: parts},
  versions: [{name: v1, served: false, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: {{ here ~ name }}, annotations: {{ annotations }}},
 spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: a.test, volumeHandle: v}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, ` + claimSpec + `,
 metadata: {name: {{ name }}, namespace: {{ here }}, annotations: {{ annotations or {"kube-sync/delete": "false"} }}}}
{% endfor %}{% endif %}`)
	return map[kubetest.Kind]string{namespace: b.Name + "%s", definition: "parts.%s." + b.Name + ".test", volume: b.Name + "%s", claim: "%s"}
}

func (b *fixture) awaitOnlyAskedDeleted(kinds map[kubetest.Kind]string) {
	b.t.Helper()
	for kind, name := range kinds {
		await(b.t, string(kind)+" is deleted", "true", func() string { return fmt.Sprint(b.deleted(kind, fmt.Sprintf(name, "asked"))) })
		if b.deleted(kind, fmt.Sprintf(name, "kept")) {
			b.t.Errorf("a %s was deleted", kind)
		}
	}
}

func TestOperatorDeletesWhatHoldsDataOnlyIfAsked(t *testing.T) {
	for _, event := range []string{"deleted", "no longer rendered"} {
		t.Run(event, func(t *testing.T) {
			b := newOperatorFixture(t)
			kinds := b.renderData()
			b.site("blog", "host: a")
			b.start()
			b.Await(claim, "asked")
			if owners := b.Get(claim, "kept").GetOwnerReferences(); len(owners) > 0 {
				t.Errorf("the garbage collector would delete the claim with %v", owners)
			}
			if event == "deleted" {
				b.Delete(site, "blog")
				b.AwaitGone(site, "blog")
			} else {
				b.site("blog", "page: none")
				b.AwaitText(site, "blog", "", "metadata", "annotations", "kube-sync/objects")
			}
			b.awaitOnlyAskedDeleted(kinds)
		})
	}
}

func TestOperatorSavesAClaimOfTheFirstReleaseFromTheGarbageCollector(t *testing.T) {
	b := newOperatorFixture(t)
	b.grant("", "persistentvolumeclaims")
	b.templates("{{ 1 % spec.replicas }}") // even while the templates fail
	b.site("blog", "replicas: 0")
	b.recordAsTheFirstRelease("blog", "PersistentVolumeClaim", b.Name, "data")
	b.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, %s,
  ownerReferences: [{apiVersion: example.com/v1, kind: Site, name: blog, uid: %s, controller: true}]}, %s}`, b.marksOf("blog"), b.Get(site, "blog").GetUID(), claimSpec))
	b.start()
	b.AwaitText(claim, "data", "", "metadata", "ownerReferences")
}

func TestOperatorOrphansEverythingWhenAsked(t *testing.T) {
	const far = "{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: {{ spec.host }}}}"
	for name, c := range map[string]struct {
		templates string
		down      bool
		left      int // in the owner's namespace
	}{
		"running":                      {far, false, 0},
		"down":                         {far + "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: near}}", true, 1},
		"down, with no object near it": {far, true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			b := newOperatorFixture(t)
			elsewhere := shared.Namespace(t)
			b.grant("", "configmaps")
			b.templates(c.templates)
			b.site("blog", "host: "+elsewhere.Name)
			operator := b.start()
			elsewhere.Await(configMap, "far")
			if c.left > 0 {
				b.Await(configMap, "near")
			}
			if c.down {
				operator.Kill()
			}
			if err := b.Client(site).Delete(t.Context(), "blog", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}); err != nil {
				t.Fatal(err)
			}
			if c.down {
				b.AwaitText(site, "blog", "[kube-sync/objects]", "metadata", "finalizers")
				b.start()
			}
			b.AwaitGone(site, "blog")
			await(t, "ConfigMaps next to it", fmt.Sprint(c.left), func() string { return fmt.Sprint(len(b.list(configMap))) })
			if elsewhere.Get(configMap, "far") == nil {
				t.Error("the object in another namespace was deleted")
			}
		})
	}
}

func (b *fixture) list(kind kubetest.Kind) []kubetest.Object {
	b.t.Helper()
	list, err := b.Client(kind).List(b.t.Context(), metav1.ListOptions{})
	if err != nil {
		b.t.Fatal(err)
	}
	return list.Items
}
