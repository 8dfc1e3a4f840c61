package source

import (
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	// resyncDelay is how long the whole lists may wait after an event that a smaller fetch covers.
	resyncDelay = 30 * time.Second
	// confirmDelay is the time from an event to a last fetch of its app, in case Marathon's answers lag behind its events.
	confirmDelay = time.Second
	// headStart is how long a slow list waits after the event that asks for it. The same deployment also kills tasks and
	// changes single apps, and reading a large list would keep those changes from reaching HAProxy.
	headStart = 100 * time.Millisecond
)

func (f *follower) handle(e marathon.Event, now time.Time) {
	switch e.Kind {
	case marathon.Connected:
		f.streamDown, f.streamHost = false, e.Host
		f.cluster.MarkAllStale()
		f.Monitor.SetStreaming(true)
		f.Monitor.ClearError(TopicStream, "the event stream is open again")
		for _, l := range f.lists {
			l.fetchNow(now)
		}
	case marathon.Disconnected:
		f.streamDown, f.streamHost = true, ""
		f.resync(now.Add(streamDownInterval), time.Time{})
		f.Monitor.SetStreaming(false)
		f.Monitor.SetError(TopicStream, fmt.Sprintf("no event stream; reconnecting: %v", e.Err))
	case marathon.TaskDying:
		f.handleKill(e, now)
	case marathon.TaskChanged:
		f.handleTask(e.AppID, now)
	case marathon.AppChanged:
		f.refresh(e.AppID, now)
		f.confirmLater(e.AppID, now)
	case marathon.AppDeleted:
		f.confirmDeletion(e.AppID, now)
		f.expectDeletions()
		f.resyncBehindApps(now)
	case marathon.GroupChanged:
		f.expectDeletions()
		f.resyncBehindApps(now)
	default:
		f.resyncBehindApps(now)
	}
}

func (f *follower) resyncBehindApps(now time.Time) {
	f.resync(now.Add(min(f.lists[state.Apps].took, headStart)), now)
}

func (f *follower) handleTask(id string, now time.Time) {
	if f.skipsTasksOf(id) {
		f.cluster.Skip(id)
		return
	}
	f.cluster.MarkStale(id)
	f.refresh(id, now)
	f.confirmLater(id, now)
}

// skipsTasksOf is false for any app while the config is not built from the present labels: during
// a freeze, and while that of an earlier run stays.
func (f *follower) skipsTasksOf(id string) bool {
	return f.cluster.IsUnserved(id) && f.hasPublished && !f.frozen()
}

// fetchRivals fetches the unserved apps whose new tasks may have the address of one of ours.
func (f *follower) fetchRivals(now time.Time) {
	for _, id := range f.cluster.Rivals() {
		f.refresh(id, now)
	}
}

// refresh fetches an app now, alone if it can.
func (f *follower) refresh(id string, now time.Time) {
	switch {
	case f.cluster.KindOf(id) == state.Pods:
		f.lists[state.Pods].request(now, now)
	case !f.cluster.Listed(state.Apps) || !f.apps.request(id, now):
		f.resync(now, now)
	}
}

// confirmLater asks for the fetches that have the last word on an event: of its app soon, and then of the whole lists.
func (f *follower) confirmLater(id string, now time.Time) {
	f.fetchAfter(confirmDelay, id, now)
	f.resync(now.Add(resyncDelay), time.Time{})
}

// fetchAfter fetches an app later, alone if it can.
func (f *follower) fetchAfter(wait time.Duration, id string, now time.Time) {
	at := now.Add(wait)
	if kind := f.cluster.KindOf(id); kind == state.Pods || !f.cluster.Listed(state.Apps) || !f.apps.requestAt(id, at, now) {
		f.lists[kind].request(at, time.Time{})
	}
}

// confirmDeletion has an app fetched, and taken out if Marathon does not know it. The event
// alone is not enough, since it can come after the app has been created again.
func (f *follower) confirmDeletion(id string, now time.Time) {
	f.cluster.MarkTerminated(id)
	if f.cluster.KindOf(id) == state.Apps && f.cluster.Listed(state.Apps) && f.apps.request(id, now) {
		f.apps.byID[id].terminated = true
	}
}

// resync asks for both lists, at a time or as soon after it as the rate limit allows.
func (f *follower) resync(at, eventTime time.Time) {
	for _, l := range f.lists {
		l.request(at, eventTime)
	}
}

func (f *follower) expectDeletions() {
	for _, l := range f.lists {
		l.deletions.add(f.cluster.NewStamp())
	}
}

func (f *follower) syncNow(now time.Time) {
	if f.restorer.phase == blocked {
		f.restorer.phase = forced
	}
	for _, l := range f.lists {
		l.syncs.add(f.cluster.NewStamp())
		l.fetchNow(now)
	}
}
