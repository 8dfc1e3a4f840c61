package source

import (
	"errors"
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
)

// A config is built from all clusters at once. So a source that is one of several has to
// say something even while its cluster does not: the apps that it knew last.

// startWait is how long a cluster may hold up the first config. A quick one has answered by
// then, and tasks that died while we were away never get a request.
const startWait = 2 * time.Second

var errNotSaved = errors.New("the config on disk serves apps of this cluster that the state folder does not have")

// covers reports whether a config made from the saved apps would keep the cluster's routes.
func (o Options) covers(saved savedFile) bool {
	if o.Unlisted == nil {
		return true
	}
	// A few may be missing from a whole file, if that is newer than the config or a crash has left it a moment behind.
	unlisted, served := o.Unlisted(saved.Apps)
	return unlisted == 0 || saved.Whole && !isMass(unlisted, served)
}

// A restorer publishes the last known apps in place of a first snapshot that is late.
type restorer struct {
	phase     restorePhase
	startedAt time.Time
	saved     savedFile
}

type restorePhase int

const (
	done    restorePhase = iota // or never needed
	waiting                     // for the cluster, up to startWait
	blocked                     // since the last known apps are not all saved
	forced                      // by an operator, to go on with those that are
	awaited                     // nothing is saved, and the cluster has neither answered nor failed
)

// restoreIfDue returns when to call again.
func (f *follower) restoreIfDue(now time.Time) time.Time {
	r, failed := &f.restorer, f.lists[state.Apps].failures > 0
	lateAt, givenUpAt := r.startedAt.Add(startWait), r.startedAt.Add(f.DoubtFor)
	mayAnswer := !failed && now.Before(givenUpAt)
	switch {
	case r.phase == done, r.phase == blocked && !f.hasPublished:
		return time.Time{}
	case f.hasPublished:
	case r.phase == waiting && !failed && now.Before(lateAt):
		return lateAt
	case r.phase == awaited && mayAnswer:
		return givenUpAt
	case r.phase == waiting && !f.covers(r.saved):
		r.phase = blocked
		f.Monitor.SetError(TopicRestore, fmt.Sprintf("%v, so the last good config stays for all clusters until this one answers; "+
			"to go on without its apps, use %s", errNotSaved, f.howToSync()))
		return time.Time{}
	case r.phase == waiting && mayAnswer && !r.saved.Whole && len(r.saved.Apps) == 0:
		r.phase = awaited
		f.publish(Snapshot{Stale: true, Restored: true, Awaited: true})
		return givenUpAt
	default:
		f.Log.Infof("going on with the apps that were last known, %d in all, until the cluster has answered", len(r.saved.Apps))
		f.publish(Snapshot{Apps: r.saved.Apps, Stale: true, Restored: true})
	}
	f.Monitor.ClearError(TopicRestore, "it no longer holds up the other clusters")
	*r = restorer{}
	return time.Time{}
}

// isStale reports whether the other clusters have to know that we may miss the news of this one.
func (f *follower) isStale() bool {
	return f.Several && (f.streamDown || f.lists[state.Apps].failures > 0)
}

// howToSync names what makes an operator's word count for this cluster.
func (o Options) howToSync() string {
	if o.Name == "" {
		return "SIGHUP or /_mlb_signal/hup"
	}
	return "/_mlb_signal/hup?cluster=" + o.Name
}
