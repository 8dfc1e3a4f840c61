package source

import (
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

// resyncDelay is how long the whole lists may wait after an event that we have
// handled in a quicker way.
const resyncDelay = time.Second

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
		f.cluster.MarkStale(e.AppID)
		f.refresh(e, now)
	case marathon.AppChanged:
		f.refresh(e, now)
	case marathon.AppDeleted:
		f.confirmDeletion(e.AppID, now)
		f.expectDeletions(now)
	case marathon.GroupChanged:
		f.expectDeletions(now)
	default:
		f.resync(now, now)
	}
}

// refresh fetches the app that an event is about, ahead of the whole list.
func (f *follower) refresh(e marathon.Event, now time.Time) {
	switch kind, mayServe := f.cluster.About(e.AppID); {
	case kind == state.Pods:
		f.lists[state.Pods].request(now, now)
	case !mayServe && e.Kind == marathon.TaskChanged:
		f.resync(now.Add(resyncDelay), time.Time{})
	case f.cluster.Listed(state.Apps) && f.apps.request(e.AppID, now):
		f.resync(now.Add(resyncDelay), now)
	default:
		f.resync(now, now)
	}
}

// confirmDeletion has an app fetched, and taken out if Marathon does not know it. The event
// alone is not enough, since it can come after the app has been created again.
func (f *follower) confirmDeletion(id string, now time.Time) {
	f.cluster.MarkTerminated(id)
	if kind, _ := f.cluster.About(id); kind == state.Apps && f.cluster.Listed(state.Apps) && f.apps.request(id, now) {
		f.apps.byID[id].terminated = true
	}
}

// resync asks for both lists, at a time or as soon after it as the rate limit allows.
func (f *follower) resync(at, eventTime time.Time) {
	for _, l := range f.lists {
		l.request(at, eventTime)
	}
}

func (f *follower) expectDeletions(now time.Time) {
	for _, l := range f.lists {
		l.deletions.add(f.cluster.NewStamp())
		l.request(now, now)
	}
}

func (f *follower) syncNow(now time.Time) {
	for _, l := range f.lists {
		l.syncs.add(f.cluster.NewStamp())
		l.fetchNow(now)
	}
}
