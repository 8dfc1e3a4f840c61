package kubee2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
)

type rolloutFixture struct {
	*fixture
	markers int
}

func newRolloutFixture(t *testing.T) *rolloutFixture {
	t.Helper()
	b := &rolloutFixture{fixture: newFixture(t, "rollout")}
	b.env = []string{"CONFIGMASTER_NAMESPACE=" + b.Name, "CONFIGMASTER_DELAY=0"}
	return b
}

func (b *rolloutFixture) set(kind kubetest.Kind, name, value string) {
	b.t.Helper()
	field := map[kubetest.Kind]string{configMap: "data", secret: "stringData"}[kind]
	b.Apply(fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s}, %s: {k: %q}}", strings.TrimPrefix(string(kind), "v1 "), name, field, value))
}

func (b *rolloutFixture) deploy(name, container, spec string) {
	b.t.Helper()
	b.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: i, %s}], %s}}}}`, name, container, spec))
}

const usesBoth = "envFrom: [{configMapRef: {name: c}}, {secretRef: {name: s}}]"

func (b *rolloutFixture) awaitRecorded(name string) {
	b.t.Helper()
	await(b.t, name+" is recorded", "true", func() string {
		return fmt.Sprint(b.Get(deployment, name).GetAnnotations()["configmaster/sources"] != "")
	})
	b.awaitRestarts(name, 0) // or the first ReplicaSet might never be made
}

// restarts counts what the real Deployment controller made of our patches.
func (b *rolloutFixture) restarts(name string) string {
	d := b.Get(deployment, name)
	if kubetest.Text(d, "status", "observedGeneration") != fmt.Sprint(d.GetGeneration()) {
		return "not known yet"
	}
	sets, err := b.Client(replicaSet).List(b.t.Context(), metav1.ListOptions{LabelSelector: "app=" + name})
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(len(sets.Items) - 1)
}

func (b *rolloutFixture) awaitRestarts(name string, want int) {
	b.t.Helper()
	await(b.t, "restarts of "+name, fmt.Sprint(want), func() string { return b.restarts(name) })
}

// awaitCaughtUp returns once the controller has dealt with all changes so far: events of
// each kind come in order, and another Deployment has been restarted for later ones.
func (b *rolloutFixture) awaitCaughtUp() {
	b.t.Helper()
	b.markers++
	name := fmt.Sprint("marker-", b.markers)
	b.deploy(name, fmt.Sprintf("envFrom: [{configMapRef: {name: %[1]s, optional: true}}, {secretRef: {name: %[1]s, optional: true}}]", name), "")
	b.awaitRecorded(name)
	for i, kind := range []kubetest.Kind{configMap, secret} {
		b.set(kind, name, "x")
		b.awaitRestarts(name, i+1)
	}
}

func TestRolloutRestartsItsExample(t *testing.T) {
	b := newRolloutFixture(t)
	b.example("example.yaml")
	c := b.start()
	b.awaitRecorded("web")
	b.Patch(configMap, "settings", "data: {GREETING: hi}")
	b.awaitRestarts("web", 1)
	d := b.Get(deployment, "web")
	stamp := kubetest.Text(d, "spec", "template", "metadata", "annotations", "configmaster/last.update")
	if stamp == "" || d.GetAnnotations()["configmaster/last.update"] != stamp {
		t.Errorf("want the same stamp on the Deployment and its pods, got %v and %q", d.GetAnnotations(), stamp)
	}
	c.awaitMetric(t, `kube_sync_changes_total{action="restart"}`, "1")

	t.Log("changes in quick succession each get a stamp of their own")
	for i := 2; i <= 4; i++ {
		b.Patch(configMap, "settings", fmt.Sprintf("data: {GREETING: '%d'}", i))
		b.awaitRestarts("web", i)
	}
}

func TestRolloutFindsEveryKindOfUse(t *testing.T) {
	b := newRolloutFixture(t)
	b.set(configMap, "x", "1")
	b.set(secret, "x", "hunter2")
	type use struct{ container, spec string }
	uses := map[string]use{
		"c-env":       {container: "env: [{name: A, value: a}, {name: B, valueFrom: {configMapKeyRef: {name: x, key: k}}}]"},
		"c-from":      {container: "envFrom: [{configMapRef: {name: x}}]"},
		"c-volume":    {spec: "volumes: [{name: v, configMap: {name: x}}]"},
		"c-projected": {spec: "volumes: [{name: v, projected: {sources: [{configMap: {name: x}}]}}]"},
		"c-init":      {spec: "initContainers: [{name: i, image: i, envFrom: [{configMapRef: {name: x}}]}]"},
		"s-env":       {container: "env: [{name: B, valueFrom: {secretKeyRef: {name: x, key: k}}}]"},
		"s-from":      {container: "envFrom: [{secretRef: {name: x}}]"},
		"s-volume":    {spec: "volumes: [{name: v, secret: {secretName: x}}]"},
		"s-projected": {spec: "volumes: [{name: v, projected: {sources: [{secret: {name: x}}]}}]"},
		"s-init":      {spec: "initContainers: [{name: i, image: i, envFrom: [{secretRef: {name: x}}]}]"},
		"none":        {},
	}
	c := b.start()
	for name, u := range uses {
		b.deploy(name, u.container, u.spec)
	}
	expect := func(restarts map[byte]int) {
		t.Helper()
		b.awaitCaughtUp()
		for name := range uses {
			b.awaitRestarts(name, restarts[name[0]])
		}
	}
	expect(nil)
	b.Patch(configMap, "x", "binaryData: {b: AAE=}")
	expect(map[byte]int{'c': 1})
	b.set(secret, "x", "hunter3")
	expect(map[byte]int{'c': 1, 's': 1})
	lacks(t, c.Stderr.String(), "hunter")
}

func TestRolloutRestartsForDataAlone(t *testing.T) {
	b := newRolloutFixture(t)
	b.set(configMap, "c", "1")
	b.set(secret, "s", "1")
	b.deploy("web", usesBoth, "")
	c := b.start()
	b.awaitRecorded("web")
	c.stop(t)
	b.start()
	b.Patch(configMap, "c", "metadata: {labels: {a: b}}")
	b.Patch(secret, "s", "metadata: {annotations: {a: b}}")
	b.Patch(deployment, "web", "spec: {replicas: 3}")
	b.Delete(configMap, "c")
	b.awaitCaughtUp()
	b.set(configMap, "c", "1")
	b.awaitCaughtUp()
	b.awaitRestarts("web", 0)

	t.Log("an object that is made anew with other data is a change")
	b.Delete(secret, "s")
	b.set(secret, "s", "2")
	b.awaitRestarts("web", 1)
}

func TestRolloutCatchesUpOnceAfterDowntime(t *testing.T) {
	b := newRolloutFixture(t)
	b.set(configMap, "c", "1")
	b.set(secret, "s", "1")
	b.deploy("web", usesBoth, "")
	c := b.start()
	b.awaitRecorded("web")
	c.Kill()
	b.set(configMap, "c", "2")
	b.set(secret, "s", "2")
	contains(t, b.dry(0), "restart deployment "+b.Name+"/web for [configmap/c secret/s]")
	b.awaitRestarts("web", 0)

	t.Log("the Deployment changes while its restart waits")
	c = b.start("--delay", "1")
	b.Patch(deployment, "web", "spec: {replicas: 2}")
	b.awaitRestarts("web", 1)
	c.Kill()
	b.start()
	b.awaitCaughtUp()
	b.awaitRestarts("web", 1)
}

func TestRolloutSurvivesFailedListsWatchesAndPatches(t *testing.T) {
	b := newRolloutFixture(t)
	b.set(configMap, "c", "1")
	b.deploy("web", usesBoth, "")
	b.Delete(binding, "kube-sync-rollout")
	b.logIn()
	b.dry(1)
	c := b.launch()
	c.AwaitLog(t, "forbidden", "cannot list")
	b.example("rbac.yaml")
	b.awaitRecorded("web")

	b.link.Cut()
	b.set(configMap, "c", "2")
	c.AwaitLog(t, "cannot reach the API server")
	b.link.Restore()
	b.awaitRestarts("web", 1)

	b.example("rbac.yaml", "watch, patch", "watch")
	b.logIn()
	b.set(configMap, "c", "3")
	c.AwaitLog(t, "patch deployment "+b.Name+"/web", "will retry")
	b.example("rbac.yaml")
	b.awaitRestarts("web", 2)
}

func TestRolloutReachesTheClusterThroughConfigmasterHost(t *testing.T) {
	b := newRolloutFixture(t)
	b.example("example.yaml")
	kubeSync(t, "", append(b.env, "CONFIGMASTER_HOST="+b.proxy(nil)), "rollout")
	b.awaitRecorded("web")
}

func TestRolloutLeavesAloneWhatOptsOut(t *testing.T) {
	b := newRolloutFixture(t)
	const optOut = "metadata: {annotations: {configmaster/ignore: 'true'}}"
	b.set(configMap, "c", "1")
	b.set(secret, "s", "1")
	b.start()
	b.awaitCaughtUp()
	for _, name := range []string{"web", "ignored"} {
		b.deploy(name, usesBoth, "")
		b.awaitRecorded(name)
	}
	b.Patch(deployment, "ignored", optOut)
	b.Patch(secret, "s", optOut)
	b.set(secret, "s", "2")
	b.awaitCaughtUp()
	b.awaitRestarts("web", 0)
	b.set(configMap, "c", "2")
	b.awaitCaughtUp()
	b.awaitRestarts("web", 1)
	b.awaitRestarts("ignored", 0)

	t.Log("one that opts in again catches up")
	b.Patch(deployment, "ignored", "metadata: {annotations: {configmaster/ignore: 'false'}}")
	b.awaitRestarts("ignored", 1)
}
