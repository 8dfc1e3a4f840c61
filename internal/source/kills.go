package source

import (
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

// maxKillDelay is longer than the gap between two lists of a busy cluster.
const maxKillDelay = 5 * time.Second

type taskName struct{ app, task string }

// A deferredKill is the kill of an app's last task, put off until a fetch has
// answered. Marathon kills an old task the moment that its successor is up, so we
// hear of the kill before we have fetched the successor. If the last task left at
// once, every request in between would fail.
type deferredKill struct {
	stamp state.Stamp
	until time.Time
	event marathon.Event
}

// handleKill takes a dying task out, without waiting for a fetch if it can.
func (f *follower) handleKill(e marathon.Event, now time.Time) {
	stamp := f.cluster.NewStamp()
	skips := f.skipsTasksOf(e.AppID)
	awaitsSuccessor := !skips && f.cluster.AwaitsSuccessor(e.AppID, e.TaskID)
	if awaitsSuccessor {
		f.deferKill(stamp, e, now)
	} else if f.cluster.Kill(stamp, e) {
		f.changed(now)
	}
	// A kill is the only sign that a successor has passed its readiness check.
	if awaitsSuccessor || f.cluster.HasUnready(e.AppID) {
		f.refresh(e.AppID, now)
	}
	if !skips {
		f.confirmLater(e.AppID, now)
	}
}

func (f *follower) deferKill(stamp state.Stamp, e marathon.Event, now time.Time) {
	name := taskName{e.AppID, e.TaskID}
	earlier, delay := f.deferredKills[name], maxKillDelay
	if e.Ended {
		delay = state.EndedGrace
	}
	e.Ended = e.Ended || earlier.event.Ended
	f.deferredKills[name] = deferredKill{stamp, schedule.Earliest(earlier.until, now.Add(delay)), e}
	f.cluster.Spare(name.app, name.task)
}

// dropDeadTasks ends the sparing of tasks that have lost their address, and returns when to call again.
func (f *follower) dropDeadTasks(now time.Time) time.Time {
	displaced := f.cluster.DropDisplaced()
	released, next := f.cluster.ReleaseHeld(now)
	if displaced || released {
		f.changed(time.Time{})
	}
	return next
}

// endDeferredKills carries out the kills that have nothing left to wait for, and returns when to call again.
func (f *follower) endDeferredKills(now time.Time) (next time.Time) {
	for name, kill := range f.deferredKills {
		if now.Before(kill.until) && f.cluster.AwaitsSuccessor(name.app, name.task) {
			next = schedule.Earliest(next, kill.until)
			continue
		}
		delete(f.deferredKills, name)
		if f.cluster.Kill(kill.stamp, kill.event) {
			f.changed(time.Time{})
		}
	}
	return next
}
