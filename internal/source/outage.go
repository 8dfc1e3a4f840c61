package source

import (
	"errors"
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
)

// A config is built from all clusters at once. So a source that is one of several has to
// say something even while its cluster does not: the apps that it knew last.

// startWait is how long a cluster may hold up the first config. A quick one has answered by
// then, and tasks that died while we were away never get a request.
const startWait = 2 * time.Second

var errNotSaved = errors.New("the config on disk serves apps of this cluster that the state folder does not have")

// lastKnown returns the saved apps, unless a config made from them would lose routes.
func (o Options) lastKnown(saved savedFile) ([]*labels.App, error) {
	if o.Unlisted != nil {
		// A few may be missing from a whole file that a crash has left a moment behind the config.
		if unlisted, served := o.Unlisted(saved.Apps); unlisted > 0 && !saved.Whole || isMass(unlisted, served) {
			return nil, errNotSaved
		}
	}
	return saved.Apps, nil
}

// A restorer publishes the last known apps in place of a first snapshot that is late.
type restorer struct {
	// at is when that is due, and zero if it never will be again.
	at    time.Time
	saved savedFile
	// blocked is set while those apps are not known, and forced once an operator has said to go on.
	blocked, forced bool
}

// restoreIfDue returns when to call again.
func (f *follower) restoreIfDue(now time.Time) time.Time {
	r := &f.restorer
	switch {
	case r.at.IsZero():
		return time.Time{}
	case f.hasPublished:
	case now.Before(r.at) && f.lists[state.Apps].failures == 0:
		return r.at
	case r.blocked && !r.forced:
		return time.Time{}
	default:
		if _, err := f.lastKnown(r.saved); err != nil && !r.forced {
			r.blocked = true
			f.Monitor.SetError(TopicRestore, fmt.Sprintf("%v, so the last good config stays for all clusters until this one answers; "+
				"to go on without its apps, use %s", err, f.howToSync()))
			return time.Time{}
		}
		f.Log.Infof("going on with the %d apps that were last known, until the cluster has answered", len(r.saved.Apps))
		f.publish(Snapshot{Apps: r.saved.Apps, Stale: true, Restored: true})
	}
	f.Monitor.ClearError(TopicRestore, "the cluster no longer holds up the others")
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
