package orders

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/appid"
)

// A freeze is of all clusters or of one. Each has its own end, and a cluster is frozen while either stands.

// A FrozenCluster is the freeze of one cluster as the status shows it.
type FrozenCluster struct {
	Name  string     `json:"name"`
	Until *time.Time `json:"until"`
}

// Freezes reports whether a freeze stands for the cluster of that name, which is empty for the main one.
func (o *Orders) Freezes(cluster string) bool {
	return o.Frozen() || o != nil && o.ClusterFreezes[appid.Spoken(cluster)] != nil
}

// WithClusterFreeze is like WithFreeze, for those of the apps that belong to one cluster.
func (o *Orders) WithClusterFreeze(cluster string, apps []FrozenApp, until time.Time) *Orders {
	if o.Freezes(cluster) {
		apps = o.frozenApps()
	}
	apps = slices.DeleteFunc(slices.Clone(apps), func(app FrozenApp) bool {
		return app.Definition == nil || appid.Cluster(app.Definition.ID) != cluster
	})
	return o.edited(func(next *Orders) { next.ClusterFreezes[appid.Spoken(cluster)] = &Freeze{until, apps} })
}

// WithoutClusterFreeze returns the orders after the thaw of one cluster.
func (o *Orders) WithoutClusterFreeze(cluster string) *Orders {
	return o.edited(func(next *Orders) { delete(next.ClusterFreezes, appid.Spoken(cluster)) })
}

// frozenApps returns those of all clusters that are frozen.
func (o *Orders) frozenApps() (apps []FrozenApp) {
	if o.Frozen() {
		return o.Freeze.Apps
	}
	for _, freeze := range o.clusterFreezes() {
		apps = append(apps, freeze.Apps...)
	}
	return apps
}

// clusterFreezes yields them by name.
func (o *Orders) clusterFreezes() iter.Seq2[string, *Freeze] {
	return func(yield func(string, *Freeze) bool) {
		for _, name := range slices.Sorted(maps.Keys(o.ClusterFreezes)) {
			if freeze := o.ClusterFreezes[name]; freeze != nil && !yield(name, freeze) { // nil if the stored file was edited
				return
			}
		}
	}
}

// end returns nil if there is no freeze, or only a thaw ends it.
func (f *Freeze) end() *time.Time {
	if f == nil || f.Until.IsZero() {
		return nil
	}
	return new(f.Until.UTC())
}

func (f *Freeze) isOver(now time.Time) bool { return f.end() != nil && !now.Before(f.Until) }

// Freezes counts those that stand.
func (s Summary) Freezes() int {
	if s.Frozen {
		return 1 + len(s.FrozenClusters)
	}
	return len(s.FrozenClusters)
}
