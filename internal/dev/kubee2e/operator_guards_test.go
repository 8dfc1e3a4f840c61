package kubee2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
)

// ownKind makes a kind for this test alone, and has the controller work on it.
func (b *fixture) ownKind(scope string) (kind kubetest.Kind, definitionName string) {
	b.t.Helper()
	group := b.Name + ".test"
	b.Apply(parentDefinition(group, scope, ""))
	shared.AwaitEstablished(b.t, "parents."+group)
	b.grant(group, "parents")
	b.flags = []string{"--api-version", group + "/v1", "--kind", "Parent"}
	return kubetest.Kind(group + "/v1 Parent"), "parents." + group
}

func parentDefinition(group, scope, metadata string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: parents.%[1]s, %[3]s},
  spec: {group: %[1]s, scope: %[2]s, names: {kind: Parent, plural: parents}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, scope, metadata)
}

func TestOperatorNeverDeletesTheOwnersDefinition(t *testing.T) {
	for _, scope := range []string{"Namespaced", "Cluster"} {
		t.Run(scope, func(t *testing.T) {
			b := newOperatorFixture(t)
			parent, name := b.ownKind(scope)
			b.grant("apiextensions.k8s.io", "customresourcedefinitions")
			b.Patch(definition, name, "metadata: {labels: {app: p, thirdparty: Parent}}")
			b.templates("{% if wanted %}" + parentDefinition(b.Name+".test", scope, `annotations: {kube-sync/delete: "true"}`) + "{% endif %}")
			b.Apply(fmt.Sprintf("{apiVersion: %s.test/v1, kind: Parent, metadata: {name: p}, wanted: true}", b.Name))
			b.start()
			if owners := b.AwaitText(definition, name, "true", "metadata", "annotations", "kube-sync/delete").GetOwnerReferences(); len(owners) > 0 {
				t.Errorf("the garbage collector would delete it with %v", owners)
			}
			b.Patch(parent, "p", "wanted: false")
			await(t, "the pass has ended", "true", func() string {
				return fmt.Sprint(b.deleted(definition, name) || b.Get(parent, "p").GetAnnotations()["kube-sync/objects"] == "")
			})
			if b.deleted(definition, name) {
				t.Error("the definition was deleted")
			}
		})
	}
}

// An owner without a namespace can be referenced by any object, so here it is the
// garbage collector that would delete the data.
func TestOperatorKeepsTheDataOfAnOwnerWithoutANamespace(t *testing.T) {
	b := newOperatorFixture(t)
	parent, _ := b.ownKind("Cluster")
	kinds := b.renderData()
	b.Apply(fmt.Sprintf("{apiVersion: %s.test/v1, kind: Parent, metadata: {name: p}, spec: {host: a}}", b.Name))
	b.start()
	for kind, name := range kinds {
		for name, want := range map[string]int{fmt.Sprintf(name, "kept"): 0, fmt.Sprintf(name, "asked"): 1} {
			if owners := b.Await(kind, name).GetOwnerReferences(); len(owners) != want {
				t.Errorf("%s %s has the owners %v, want %d", kind, name, owners, want)
			}
		}
	}
	b.Patch(parent, "p", "spec: {host: null}")
	b.AwaitText(parent, "p", "", "metadata", "annotations", "kube-sync/objects")
	b.awaitOnlyAskedDeleted(kinds)
}

// A heldBody delivers nothing that arrives while held is set.
type heldBody struct {
	io.ReadCloser
	ctx  context.Context
	held *atomic.Bool
}

func (h heldBody) Read(p []byte) (int, error) {
	n, err := h.ReadCloser.Read(p)
	if h.held.Load() {
		<-h.ctx.Done()
		return 0, h.ctx.Err()
	}
	return n, err
}

func TestOperatorGivesAnOrphanNoOwnerWhileItsCacheLags(t *testing.T) {
	b := newOperatorFixture(t)
	var held atomic.Bool
	server := b.proxy(func(r *http.Response) error {
		if strings.HasSuffix(r.Request.URL.Path, "/sites") && r.Request.URL.Query().Has("watch") {
			r.Body = heldBody{r.Body, r.Request.Context(), &held}
		}
		return nil
	})
	b.kubeconfig = kubetest.Write(t, t.TempDir(), "kubeconfig", fmt.Sprintf(
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server))
	b.templates("{apiVersion: v1, kind: ConfigMap, metadata: {name: blog}, data: {index.html: {{ spec.page }}}}")
	b.site("blog", "page: first")
	c := b.start()
	b.awaitPage("blog", "first")
	b.site("blog", "page: second") // after this, the cache has the owner's list of objects
	uid := b.awaitPage("blog", "second").GetUID()

	held.Store(true)
	if err := b.Client(site).Delete(t.Context(), "blog", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}); err != nil {
		t.Fatal(err)
	}
	b.AwaitGone(site, "blog")
	const passes = "kube_sync_reconcile_duration_seconds_count"
	for i := range 2 { // the first pass to end may have begun before the deletion
		before := c.metric(passes)
		b.Patch(configMap, "blog", fmt.Sprintf("metadata: {labels: {edit: '%d'}}", i))
		await(t, "another pass has ended", "true", func() string { return fmt.Sprint(c.metric(passes) != before) })
	}
	if o := b.Get(configMap, "blog"); o == nil || o.GetUID() != uid || len(o.GetOwnerReferences()) > 0 {
		t.Errorf("the orphan has been deleted, or will be: %v", o)
	}
}
