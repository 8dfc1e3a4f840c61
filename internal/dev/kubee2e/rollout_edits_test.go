package kubee2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const replicaSet = "apps/v1 ReplicaSet"

func (b *rolloutFixture) record(name string) string {
	return b.Get(deployment, name).GetAnnotations()["configmaster/sources"]
}

// startWithWeb returns a controller that has recorded the Deployment "web".
func (b *rolloutFixture) startWithWeb(flags ...string) controller {
	b.t.Helper()
	b.set(configMap, "c", "1")
	b.set(secret, "s", "1")
	b.deploy("web", usesBoth, "")
	c := b.start(flags...)
	b.awaitRecorded("web")
	return c
}

// useRolesOfTheFirstRelease takes away the right to list ReplicaSets.
func (b *rolloutFixture) useRolesOfTheFirstRelease() {
	b.t.Helper()
	b.example("rbac.yaml", "[replicasets]", "[nothing]")
	b.logIn()
}

// replaceWeb does what `kubectl replace` does with the Deployment's first manifest.
func (b *rolloutFixture) replaceWeb() {
	b.t.Helper()
	d := b.Get(deployment, "web")
	d.SetAnnotations(nil)
	d.SetResourceVersion("")
	unstructured.RemoveNestedField(d.Object, "spec", "template", "metadata", "annotations")
	if _, err := b.Client(deployment).Update(b.t.Context(), d, metav1.UpdateOptions{}); err != nil {
		b.t.Fatal(err)
	}
}

func TestRolloutRestartsAfterAReplaceWithOtherData(t *testing.T) {
	b := newRolloutFixture(t)
	b.useRolesOfTheFirstRelease()
	b.startWithWeb("--delay", "1")
	b.replaceWeb()
	b.awaitRecorded("web")
	b.set(configMap, "c", "2")
	b.replaceWeb()
	b.awaitRestarts("web", 1)
}

func TestRolloutAddsNoRestartToARolloutThatHasTheNewData(t *testing.T) {
	b := newRolloutFixture(t)
	c := b.startWithWeb("--delay", "1h") // so that nothing depends on how fast this test is
	before := b.record("web")
	b.set(configMap, "c", "2")
	b.set(secret, "s", "2")
	b.deploy("web", usesBoth+", args: [new]", "")
	await(t, "the new data is recorded", "true", func() string { return fmt.Sprint(b.record("web") != before) })
	c.stop(t)
	b.start()
	b.awaitCaughtUp()
	b.awaitRestarts("web", 1)

	t.Log("data that changes after the pod template may have come too late")
	b.deploy("web", usesBoth+", args: [newer]", "")
	b.awaitRestarts("web", 2)
	b.set(secret, "s", "3")
	b.awaitRestarts("web", 3)
}

func TestRolloutTellsWhatHappenedWhileItWasDown(t *testing.T) {
	data := func(b *rolloutFixture) { b.set(configMap, "c", "2") }
	template := func(b *rolloutFixture) { b.deploy("web", usesBoth+", args: [new]", "") }
	replace := (*rolloutFixture).replaceWeb
	// This write leaves no time in the object's managedFields.
	removeKey := func(b *rolloutFixture) { b.Patch(secret, "s", "data: {k: null}") }
	type steps = []func(*rolloutFixture)
	for name, c := range map[string]struct {
		steps    steps
		oldRoles bool
		rollouts int
	}{
		"data, template":              {steps{data, template}, true, 1},
		"template, data":              {steps{template, data}, true, 2},
		"data, template, key removed": {steps{data, template, removeKey}, true, 2},
		"replace":                     {steps{replace}, false, 0},
		"data, replace":               {steps{data, replace}, false, 1},
		"replace, data":               {steps{replace, data}, false, 1},
		"replace, data, template":     {steps{replace, data, template}, false, 1},
		"replace, template, data":     {steps{replace, template, data}, false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			b := newRolloutFixture(t)
			if c.oldRoles {
				b.useRolesOfTheFirstRelease()
			}
			b.startWithWeb().Kill()
			for _, step := range c.steps {
				step(b)
				await(t, "the Deployment controller is done", "true", func() string { return fmt.Sprint(b.restarts("web") != "not known yet") })
			}
			b.start()
			b.awaitCaughtUp()
			b.awaitRestarts("web", c.rollouts)
		})
	}
}

func TestRolloutFindsTheLatestRecordAfterAReplaceReturnsToAnOlderReplicaSet(t *testing.T) {
	b := newRolloutFixture(t)
	c := b.startWithWeb()
	b.set(configMap, "c", "2")
	b.awaitRestarts("web", 1)
	b.awaitRolloutRecorded("web")
	c.Kill()
	b.replaceWeb() // its pods start with "2", in a ReplicaSet whose record says "1"
	b.awaitRestarts("web", 1)
	lacks(t, b.dry(0), "restart")
	b.set(configMap, "c", "1")
	b.start()
	b.awaitRestarts("web", 2)
}

// awaitRolloutRecorded waits until the record tells of no pods that are still to be replaced.
func (b *rolloutFixture) awaitRolloutRecorded(name string) {
	b.t.Helper()
	await(b.t, "the rollout is recorded", "true", func() string {
		return fmt.Sprint(!strings.Contains(b.record(name), "outdated") && b.restarts(name) != "not known yet")
	})
}

// addOldPod has the only ReplicaSet report a pod. No controller makes pods here, so none replaces it.
func (b *rolloutFixture) addOldPod() {
	b.t.Helper()
	b.Patch(replicaSet, b.list(replicaSet)[0].GetName(), "status: {replicas: 1, readyReplicas: 1, availableReplicas: 1}", "status")
	b.AwaitText(deployment, "web", "1", "status", "updatedReplicas")
}

func TestRolloutRestartsPodsThatAnAbandonedRolloutLeavesRunning(t *testing.T) {
	for name, c := range map[string]struct{ begin, abandon func(*rolloutFixture) }{
		"a new image is taken back": {
			func(b *rolloutFixture) { b.deploy("web", usesBoth+", args: [broken]", "") },
			func(b *rolloutFixture) { b.deploy("web", usesBoth, "") },
		},
		"a replace takes back our restart": {func(*rolloutFixture) {}, (*rolloutFixture).replaceWeb},
	} {
		t.Run(name, func(t *testing.T) {
			b := newRolloutFixture(t)
			b.startWithWeb().Kill()
			b.addOldPod()
			before := b.record("web")
			b.set(configMap, "c", "2")
			c.begin(b)
			b.start()
			await(t, "the new data is recorded", "true", func() string { return fmt.Sprint(b.record("web") != before) })
			b.awaitRestarts("web", 1)
			c.abandon(b)
			b.awaitRestarts("web", 2)
		})
	}
}

func TestRolloutRestartsIfTheTemplateReturnsToPodsOfAnUnfinishedRollout(t *testing.T) {
	b := newRolloutFixture(t)
	b.startWithWeb().Kill()
	b.addOldPod()
	b.deploy("web", usesBoth+", args: [broken]", "")
	b.awaitRestarts("web", 1)
	b.set(configMap, "c", "2")
	b.deploy("web", usesBoth, "")
	b.start()
	b.awaitRestarts("web", 2)
}

func TestRolloutSaysOnceThatItMayNotListReplicaSets(t *testing.T) {
	b := newRolloutFixture(t)
	b.useRolesOfTheFirstRelease()
	c := b.startWithWeb()
	b.awaitCaughtUp()
	if n := c.CountLog("replicasets", "kubectl replace"); n != 1 {
		t.Errorf("got %d warnings", n)
	}
	c.awaitMetric(t, "kube_sync_problems", "0")
}
