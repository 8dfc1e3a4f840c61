package loop

import (
	"context"
	"maps"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/source"
)

// A Source is one cluster, such as a *source.Source.
type Source interface {
	Name() string
	Run(ctx context.Context, publish func(source.Snapshot))
	Sync()
	Fetch()
	SetFrozen(bool)
}

func (l *Loop) post(from int, snapshot source.Snapshot) {
	l.inbox.Put(func(n *news) {
		if n.snapshots == nil {
			n.snapshots = map[int]source.Snapshot{}
		}
		n.snapshots[from] = snapshot
		n.trigger = n.trigger.Merge(apply.Trigger{ChangedAt: snapshot.ChangedAt, Resync: snapshot.Resynced})
	})
}

// takeSnapshots reports whether there is enough for a build.
func (o *loopState) takeSnapshots(latest map[int]source.Snapshot) bool {
	maps.Copy(o.snapshots, latest)
	all := make([]source.Snapshot, 0, len(o.snapshots))
	for _, from := range slices.Sorted(maps.Keys(o.snapshots)) {
		all = append(all, o.snapshots[from])
	}
	if len(latest) > 0 {
		o.apps = o.union.Apps(all)
	}
	o.partial = slices.ContainsFunc(all, func(s source.Snapshot) bool { return s.Awaited })
	return len(all) >= len(o.sources) && slices.ContainsFunc(all, func(s source.Snapshot) bool { return !s.Restored })
}

func (o *loopState) follows(cluster string) bool {
	return slices.ContainsFunc(o.sources, func(s Source) bool { return s.Name() == cluster })
}
