package kubee2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var watchSeries = regexp.MustCompile(`(?m)^kube_sync_watch_up\{.*\} (\d)$`)

// awaitWatches waits until every watch has this value, and returns how many there are.
func (c controller) awaitWatches(t *testing.T, want string) (count int) {
	t.Helper()
	await(t, "the values of kube_sync_watch_up", want, func() string {
		var values []string
		for _, match := range watchSeries.FindAllStringSubmatch(get(c.url+"/metrics", ""), -1) {
			values = append(values, match[1])
		}
		count = len(values)
		return strings.Join(slices.Compact(values), " ")
	})
	return count
}

func TestWatchThatFailsAfterTheFirstSyncIsAProblem(t *testing.T) {
	for name, setUp := range map[string]func(*testing.T) *fixture{
		"haproxy":  func(t *testing.T) *fixture { return newHAProxyFixture(t).fixture },
		"rollout":  func(t *testing.T) *fixture { return newRolloutFixture(t).fixture },
		"operator": newOperatorFixture,
		"vulcand":  func(t *testing.T) *fixture { return newVulcandFixture(t).fixture },
	} {
		t.Run(name, func(t *testing.T) {
			b := setUp(t)
			c := b.start()
			c.awaitWatches(t, "1")
			b.link.Cut()
			c.awaitMetric(t, "kube_sync_problems", fmt.Sprint(c.awaitWatches(t, "0")))
			c.AwaitLog(t, "cannot watch", "cannot reach the API server")
			b.link.Restore()
			c.awaitWatches(t, "1")
			c.awaitMetric(t, "kube_sync_problems", "0")
		})
	}
}

func TestWatchThatLosesItsRightsIsAProblemUntilItIsNotNeeded(t *testing.T) {
	b := newHAProxyFixture(t)
	c := b.start()
	pods := fmt.Sprintf(`kube_sync_watch_up{namespace=%q,resource="pods",selector=""}`, b.Name)
	c.awaitMetric(t, pods, "1")
	b.Delete(binding, "kube-sync-haproxy-pods")
	b.logIn()
	b.link.Cut() // rights are checked when a watch opens
	b.link.Restore()
	c.AwaitLog(t, "cannot watch pods in "+b.Name, "forbidden")
	c.awaitMetric(t, pods, "0")
	c.awaitMetric(t, "kube_sync_problems", "1")

	b.Patch(configMap, "services", "data: {web: null}")
	c.awaitMetric(t, pods, "")
	c.awaitMetric(t, "kube_sync_problems", "0")
}

// The first release wrote no leaseTransitions, and released a Lease by removing its holder.
func TestLeaseOfTheFirstReleaseIsHonoured(t *testing.T) {
	const lease = "coordination.k8s.io/v1 Lease"
	b := newRolloutFixture(t)
	b.Apply(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: kube-sync-rollout}, spec: {holderIdentity: old_ABCDEFGH,
  leaseDurationSeconds: 3600, acquireTime: "2020-01-01T00:00:00.000000Z", renewTime: "2020-01-01T00:00:00.000000Z"}}`)
	c := b.start("--leader-elect")
	c.AwaitLog(t, "another replica holds it: old_ABCDEFGH")
	b.Patch(lease, "kube-sync-rollout", "spec: {holderIdentity: null}")
	c.awaitMetric(t, "kube_sync_leader", "1")

	t.Log("a holder with a short Lease is replaced when that ends")
	b.Patch(lease, "kube-sync-rollout", "spec: {holderIdentity: brief, leaseDurationSeconds: 1}")
	c.AwaitLog(t, "lost Lease")
	await(t, "terms", "2", func() string { return fmt.Sprint(c.CountLog("leading: took Lease")) })
	c.stop(t)
	b.AwaitText(lease, "kube-sync-rollout", "", "spec", "holderIdentity")
}
