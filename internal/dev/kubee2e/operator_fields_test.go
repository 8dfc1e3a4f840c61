package kubee2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
)

func (b *fixture) parse(manifest string) *kubetest.Object {
	b.t.Helper()
	o := &kubetest.Object{}
	if err := yaml.Unmarshal([]byte(manifest), o); err != nil {
		b.t.Fatal(err)
	}
	return o
}

// applyAsTheFirstRelease sends a manifest as it is, under kube-sync's name.
func (b *fixture) applyAsTheFirstRelease(kind kubetest.Kind, manifest string) {
	b.t.Helper()
	o := b.parse(manifest)
	if _, err := b.Client(kind).Apply(b.t.Context(), o.GetName(), o, metav1.ApplyOptions{FieldManager: "kube-sync", Force: true}); err != nil {
		b.t.Fatal(err)
	}
}

func TestOperatorRemovesAKeyThatLeavesStringData(t *testing.T) {
	b := newOperatorFixture(t)
	b.grant("", "secrets")
	b.templates("{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {d: {{ 'a'|b64encode }} }, stringData: { {{ spec.host }}: a}}")
	for _, keys := range []string{"revoked: a, old: a", "old: a"} {
		b.applyAsTheFirstRelease(secret, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: s, %s}, stringData: {%s}}", b.marksOf("blog"), keys))
	}
	b.Patch(secret, "s", "stringData: {theirs: a}")
	b.site("blog", "host: first")
	b.start()
	b.AwaitText(secret, "s", "map[d:YQ== first:YQ== theirs:YQ==]", "data")
	b.site("blog", "host: second")
	b.AwaitText(secret, "s", "map[d:YQ== second:YQ== theirs:YQ==]", "data")
}

func TestOperatorReplacesTheFieldsOfWhatItAdopts(t *testing.T) {
	b := newOperatorFixture(t)
	b.templates(`{apiVersion: v1, kind: Service, metadata: {name: {{ metadata.name }}}, spec: {ports: [{name: http, port: {{ spec.replicas }} }]}}`)
	names := []string{"created", "applied", "untracked", "adopted-earlier"}
	addresses := map[string]string{}
	for _, name := range names {
		manifest := fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %[1]s, labels: {app: %[1]s, thirdparty: site}, annotations: {theirs: kept}},
  spec: {externalIPs: [192.0.2.1], ports: [{name: http, port: 80}]}}`, name)
		if name == "applied" {
			b.Apply(manifest)
		} else if _, err := b.Client(service).Create(t.Context(), b.parse(manifest), metav1.CreateOptions{FieldManager: "opy"}); err != nil {
			t.Fatal(err)
		}
		addresses[name] = kubetest.Text(b.Get(service, name), "spec", "clusterIP")
		b.site(name, "replicas: 81")
	}
	b.Patch(service, "untracked", "metadata: {managedFields: [{}]}")
	b.applyAsTheFirstRelease(service, "{apiVersion: v1, kind: Service, metadata: {name: adopted-earlier, "+b.marksOf("adopted-earlier")+"}, spec: {ports: [{name: http, port: 80}]}}")
	b.start()
	const ports = "[map[name:http port:81 protocol:TCP targetPort:81]]"
	for _, name := range names {
		o := b.AwaitText(service, name, ports, "spec", "ports")
		if kubetest.Text(o, "spec", "externalIPs") != "" || kubetest.Text(o, "spec", "clusterIP") != addresses[name] || o.GetAnnotations()["theirs"] != "kept" {
			t.Errorf("got %v", o)
		}
	}

	t.Log("an edit that clashes with the template is undone")
	b.Patch(service, "created", "spec: {ports: [{name: http, port: 82}]}")
	b.AwaitText(service, "created", ports, "spec", "ports")
}

func TestOperatorReportsWhatNeedsAPersonOnceAndAsAnEvent(t *testing.T) {
	b := newOperatorFixture(t)
	b.templates(`{apiVersion: v1, kind: {{ spec.page or "ConfigMap" }}, metadata: {name: {{ spec.host or metadata.name }} },
  data: {k: {{ 7 % spec.replicas if spec.replicas is defined else "text" }} }}`)
	b.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}")
	cases := map[string]struct{ spec, cause string }{
		"taken":      {"", "it exists already"},
		"invalid":    {"host: NOT_A_NAME", "NOT_A_NAME"},
		"mistyped":   {"replicas: 4", "expected string"},
		"unrendered": {"replicas: 0", "by zero"},
		"forbidden":  {"page: Pod", "forbidden"},
		"unknown":    {"page: Nothing", "no such kind"},
	}
	for name, c := range cases {
		b.site(name, c.spec)
	}
	operator := b.start()
	operator.awaitMetric(t, "kube_sync_problems", fmt.Sprint(len(cases)))
	await(t, "events", fmt.Sprint(len(cases)), func() string { return fmt.Sprint(len(b.list("v1 Event"))) })
	for _, event := range b.list("v1 Event") {
		name := kubetest.Text(&event, "involvedObject", "name")
		contains(t, fmt.Sprint(event), "type:Warning", cases[name].cause, string(b.Get(site, name).GetUID()))
	}

	t.Log("a fix outside the resource is noticed")
	b.Delete(configMap, "taken")
	b.AwaitText(configMap, "taken", "text", "data", "k")
	operator.awaitMetric(t, "kube_sync_problems", fmt.Sprint(len(cases)-1))
	for name := range cases {
		if n := operator.CountLog("Site " + b.Name + "/" + name + ":"); n != 1 {
			t.Errorf("the problem of %s was logged %d times", name, n)
		}
	}
}

func TestOperatorWorksWithoutTheRightToCreateEvents(t *testing.T) {
	b := newOperatorFixture(t)
	b.example("rbac.yaml", "[events]", "[nothing]")
	b.logIn()
	b.site("bad", "host: NOT_A_HOST")
	b.site("good", "page: fine")
	c := b.start()
	c.AwaitLog(t, "Site "+b.Name+"/bad", "allow kube-sync to create events")
	b.awaitPage("good", "fine")
}
