package kubee2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
)

func newOperatorFixture(t *testing.T) *fixture {
	t.Helper()
	b := newFixture(t, "operator")
	b.dir = filepath.Join(examples, "operator")
	b.flags = []string{"--api-version", "example.com/v1", "--kind", "Site", "--namespace", b.Name}
	return b
}

func (b *fixture) site(name, spec string) {
	b.t.Helper()
	b.Apply(fmt.Sprintf("{apiVersion: example.com/v1, kind: Site, metadata: {name: %s}, spec: {%s}}", name, spec))
}

// templates replaces the example's.
func (b *fixture) templates(text string) {
	dir := b.t.TempDir()
	kubetest.Write(b.t, dir, "all.yaml", text)
	b.flags = append(b.flags, "--templates", dir)
}

// grant lets the controller manage more resources, everywhere.
func (b *fixture) grant(group string, resources ...string) {
	b.t.Helper()
	b.Apply(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s-%[4]s},
 rules: [{apiGroups: [%[2]q], resources: [%[3]s], verbs: [get, list, watch, create, patch, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s-%[4]s},
 roleRef: {kind: ClusterRole, name: %[1]s-%[4]s}, subjects: [{kind: ServiceAccount, name: kube-sync-%[5]s, namespace: %[1]s}]}`,
		b.Name, group, strings.Join(resources, ", "), resources[0], b.controller))
	b.logIn()
}

func (b *fixture) awaitPage(name, want string) *kubetest.Object {
	b.t.Helper()
	return b.AwaitText(configMap, name, want, "data", "index.html")
}

func TestOperatorFollowsItsExampleThroughEditsAndDowntime(t *testing.T) {
	b := newOperatorFixture(t)
	b.example("example.yaml")
	contains(t, b.dry(0), "# apply Deployment.apps "+b.Name+"/blog", "replicas: 2")
	if b.Get(configMap, "blog") != nil || len(b.Get(site, "blog").GetAnnotations()) > 0 {
		t.Fatal("a dry run wrote to the cluster")
	}

	c := b.start()
	kinds := []kubetest.Kind{configMap, deployment, service, ingress}
	for _, kind := range kinds {
		o := b.Await(kind, "blog")
		if owner := metav1.GetControllerOf(o); owner == nil || owner.UID != b.Get(site, "blog").GetUID() {
			t.Errorf("%s has the owners %v", kind, o.GetOwnerReferences())
		}
		if first := o.GetManagedFields()[0]; first.Manager != "kube-sync" || first.Operation != metav1.ManagedFieldsOperationApply {
			t.Errorf("%s was not applied server-side: %v", kind, first)
		}
	}
	b.Patch(site, "blog", "spec: {replicas: 5}")
	b.AwaitText(deployment, "blog", "5", "spec", "replicas")

	t.Log("what someone else edits or deletes comes back")
	b.Patch(configMap, "blog", "data: {index.html: defaced}")
	b.awaitPage("blog", "<h1>Hello</h1>")
	b.Delete(service, "blog")
	version := b.Await(service, "blog").GetResourceVersion()

	t.Log("edits during downtime are applied and pruned")
	c.Kill()
	b.Patch(site, "blog", "spec: {page: new, host: null}")
	contains(t, b.dry(0), "# delete Ingress.networking.k8s.io "+b.Name+"/blog")
	c = b.start()
	b.awaitPage("blog", "new")
	b.AwaitGone(ingress, "blog")
	b.AwaitText(service, "blog", version, "metadata", "resourceVersion")

	t.Log("a deletion during downtime leaves no orphan")
	c.stop(t)
	b.Delete(site, "blog")
	for _, kind := range kinds {
		b.AwaitGone(kind, "blog")
	}
}

func TestOperatorRestoresTheMetadataOfItsObjects(t *testing.T) {
	b := newOperatorFixture(t)
	b.templates(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i, labels: {a: ours}, annotations: {b: ours}},
  spec: {ingressClassName: none, rules: [{host: a.test}]}}`)
	b.site("blog", "")
	b.start()
	b.Await(ingress, "i")
	for range 3 { // the first may be restored by a pass that was due anyway
		b.Patch(ingress, "i", "metadata: {labels: {a: theirs}}")
		b.AwaitText(ingress, "i", "ours", "metadata", "labels", "a")
	}
	b.Patch(ingress, "i", "metadata: {annotations: null}")
	b.AwaitText(ingress, "i", "ours", "metadata", "annotations", "b")
}

func TestOperatorKeepsValuesAsText(t *testing.T) {
	b := newOperatorFixture(t)
	page := "x\"'\n  evil: yes\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: evil}\n# {{ 7 * 7 }} !!python/object ☃"
	b.site("blog", fmt.Sprintf("page: %q", page))
	b.start()
	if data := kubetest.Text(b.awaitPage("blog", page), "data"); data != "map[index.html:"+page+"]" {
		t.Errorf("got the data %q", data)
	}
	b.Await(service, "blog")
	if b.Get(configMap, "evil") != nil {
		t.Error("a value made an object")
	}
}

func TestOperatorPrunesObjectsOfTemplatesThatAreGone(t *testing.T) {
	b := newOperatorFixture(t)
	b.site("blog", "host: blog.test")
	c := b.start()
	b.Await(ingress, "blog")

	t.Log("`kubectl replace` drops the annotation that lists the objects")
	b.Patch(site, "blog", "{metadata: {annotations: null}, spec: {host: null}}")
	b.AwaitGone(ingress, "blog")

	c.stop(t)
	b.Delete(deployment, "blog")
	b.templates("apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ metadata.name }}-new'}}]")
	b.start()
	b.Await(configMap, "blog-new")
	b.AwaitGone(configMap, "blog")
	b.AwaitGone(service, "blog")
}

func TestOperatorLetsOneBadResourceCostOnlyItself(t *testing.T) {
	b := newOperatorFixture(t)
	b.templates(`
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ metadata.name }}
data:
  index.html: "{{ 12 % spec.replicas }}"
{% if spec.host %}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ spec.host }}}}
{% endif %}`)
	b.site("unrendered", "replicas: 5, host: kept")
	b.site("good", "replicas: 5")
	b.site("refused", "replicas: 5, host: also-kept")
	c := b.start()
	b.Await(configMap, "kept")
	b.Await(configMap, "also-kept")

	b.site("unrendered", "replicas: 0")
	b.site("refused", "replicas: 5, host: NOT_A_NAME")
	c.AwaitLog(t, "Site "+b.Name+"/unrendered", "template all.yaml", "divide by zero")
	c.AwaitLog(t, "Site "+b.Name+"/refused", "NOT_A_NAME")
	b.site("good", "replicas: 7")
	b.awaitPage("good", "5")
	if b.Get(configMap, "kept") == nil || b.Get(configMap, "also-kept") == nil {
		t.Error("a pass that failed pruned an object")
	}
	c.awaitMetric(t, "kube_sync_problems", "2")
	b.site("unrendered", "replicas: 8")
	b.AwaitGone(configMap, "kept")
	c.awaitMetric(t, "kube_sync_problems", "1")
}

func TestOperatorTouchesNoObjectOfSomeoneElse(t *testing.T) {
	b := newOperatorFixture(t)
	b.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}, data: {index.html: theirs}}")
	b.site("taken", "page: ours")
	b.site("blog", "host: blog.test")
	c := b.start()
	c.AwaitLog(t, "Site "+b.Name+"/taken", "it exists already")
	b.Await(ingress, "blog")

	b.Patch(site, "blog", fmt.Sprintf(`{spec: {host: null}, metadata: {annotations: {kube-sync/objects:
  '[{"apiVersion": "v1", "kind": "ConfigMap", "namespace": %q, "name": "taken"}]'}}}`, b.Name))
	b.AwaitGone(ingress, "blog") // which is pruned after any ConfigMap
	b.awaitPage("taken", "theirs")

	t.Log("the labels of opy.py hand it over")
	b.Patch(configMap, "taken", "metadata: {labels: {app: taken, thirdparty: Site}}")
	b.awaitPage("taken", "ours")
}

func TestOperatorCleansUpOutsideTheOwnersNamespace(t *testing.T) {
	b := newOperatorFixture(t)
	elsewhere := shared.Namespace(t)
	b.grant("", "configmaps")
	b.grant("networking.k8s.io", "ingressclasses")
	b.templates(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: {{ spec.host }}}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: {{ metadata.namespace }}}, spec: {controller: a.test/b}}`)
	const class = "networking.k8s.io/v1 IngressClass"
	b.site("blog", "host: "+elsewhere.Name)
	c := b.start()
	for _, o := range []*kubetest.Object{elsewhere.Await(configMap, "far"), b.Await(class, b.Name)} {
		if owners := o.GetOwnerReferences(); len(owners) > 0 {
			t.Errorf("%s has owners that the garbage collector cannot find: %v", o.GetKind(), owners)
		}
	}
	c.Kill()
	b.Delete(site, "blog")
	b.start()
	b.AwaitGone(site, "blog")
	if elsewhere.Get(configMap, "far") != nil || b.Get(class, b.Name) != nil {
		t.Error("the owner went before its objects")
	}
}

func TestOperatorRecoversFromANamespaceThatItMayNotUse(t *testing.T) {
	b := newOperatorFixture(t)
	b.templates("{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: {{ spec.host }}}}")
	b.site("blog", "host: default")
	c := b.start()
	c.AwaitLog(t, "apply ConfigMap default/c", "forbidden")
	b.site("blog", "host: "+b.Name)
	b.Await(configMap, "c")
	b.Delete(site, "blog")
	b.AwaitGone(site, "blog")
	b.AwaitGone(configMap, "c")
}

func TestOperatorWaitsForKindsAndSurvivesOutages(t *testing.T) {
	b := newOperatorFixture(t)
	group := b.Name + ".test"
	define := func(kind, scope string) {
		plural := strings.ToLower(kind) + "s"
		b.Apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s},
  spec: {group: %[2]s, scope: %[4]s, names: {kind: %[3]s, plural: %[1]s}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, plural, group, kind, scope))
		shared.AwaitEstablished(t, plural+"."+group)
	}
	b.grant(group, "parents", "parts")
	b.flags = []string{"--api-version", group + "/v1", "--kind", "Parent"}
	b.templates(fmt.Sprintf("{apiVersion: %s/v1, kind: Part, metadata: {name: p, namespace: %s}, size: {{ size }}}", group, b.Name))
	b.dry(1)
	c := b.launch()
	c.AwaitLog(t, "waiting", "Parent", "no such kind")
	await(t, "readiness", "503", func() string { return get(c.url+"/readyz", "") })

	define("Parent", "Cluster")
	b.Apply(fmt.Sprintf("{apiVersion: %s/v1, kind: Parent, metadata: {name: p}, size: 1}", group))
	c.AwaitLog(t, "Parent p", "look up Part")
	define("Part", "Namespaced")
	part := kubetest.Kind(group + "/v1 Part")
	if metav1.GetControllerOf(b.AwaitText(part, "p", "1", "size")) == nil {
		t.Error("an owner without a namespace was not recorded")
	}

	b.link.Cut()
	b.Patch(kubetest.Kind(group+"/v1 Parent"), "p", "size: 2")
	c.AwaitLog(t, "cannot reach the API server")
	b.link.Restore()
	b.AwaitText(part, "p", "2", "size")
}

func TestOperatorNeverPrintsASecret(t *testing.T) {
	b := newOperatorFixture(t)
	b.grant("", "secrets")
	b.templates("{apiVersion: v1, kind: Secret, metadata: {name: {{ metadata.name }}}, stringData: {k: {{ spec.page or spec.replicas }}}}")
	b.site("good", "page: hunter2")
	b.site("bad", "replicas: 987654321") // the API server quotes a number where it wants text
	printed := b.dry(0)
	contains(t, printed, "k: '***'")
	c := b.start("--log-level", "DEBUG")
	b.AwaitText(secret, "good", "aHVudGVyMg==", "data", "k")
	c.AwaitLog(t, "apply Secret "+b.Name+"/bad", "stringData")
	c.stop(t)
	lacks(t, printed+c.Stderr.String()+c.Stdout.String(), "hunter2", "aHVudGVyMg", "987654321")
}
