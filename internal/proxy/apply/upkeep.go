package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// deleteInterval is how often we try to delete the servers that are leaving.
const deleteInterval = 500 * time.Millisecond

type upkeepNews struct{ reconcile, serversLeaving bool }

// The upkeep does the work on servers that nothing waits for. It has a goroutine
// of its own because reading all of HAProxy's servers can take seconds.
type upkeep struct {
	*shared
	deleteAt time.Time // zero while no server is leaving
}

func (u *upkeep) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-u.toUpkeep.Ready():
			news := u.toUpkeep.Take()
			if news.reconcile && u.RuntimeAPI {
				u.reconcile(ctx)
			}
			if news.serversLeaving {
				u.deleteLater()
			}
		case <-schedule.At(u.deleteAt):
			u.deleteAt = time.Time{}
			if u.Servers.DeleteIdle(ctx) > 0 {
				u.deleteLater()
			}
		}
	}
}

func (u *upkeep) deleteLater() {
	u.deleteAt = schedule.Earliest(u.deleteAt, time.Now().Add(deleteInterval))
}

// reconcile undoes what was changed in HAProxy behind our back.
func (u *upkeep) reconcile(ctx context.Context) {
	if u.Servers.Running() == nil {
		return
	}
	fixed, reload, err := u.Servers.Reconcile(ctx)
	if fixed > 0 {
		u.Monitor.Changed(Change{Kind: Reconciled, Reason: fmt.Sprintf("%d servers that differed from the config", fixed)})
		u.deleteLater()
	}
	if reload != "" { // Update gives this reason from now on, and the fast path passes it on
		u.updateAgain()
	}
	switch {
	case err == nil:
		u.Monitor.ClearError(TopicDrift, "HAProxy's servers can be compared with ours again")
	case ctx.Err() == nil && u.child != nil && u.child.Running(): // we may never have access to someone else's
		u.Monitor.SetError(TopicDrift, fmt.Sprintf("HAProxy's servers could not be compared with ours: %v", err))
	}
}
