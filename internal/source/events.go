package source

import (
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

// followUp is how long the whole list may wait after an event that a short path has dealt with.
const followUp = time.Second

func (p *Processor) handle(e marathon.Event, now time.Time) {
	switch e.Kind {
	case marathon.Connected:
		p.deaf = false
		p.Cluster.StirAll()
		p.Board.SetStreaming(true)
		p.Board.Recovered(status.Stream, "the event stream is open again")
		for _, l := range p.lists {
			l.hurry(now)
		}
	case marathon.Disconnected:
		p.deaf = true
		p.resync(now.Add(deafResync), time.Time{})
		p.Board.SetStreaming(false)
		p.Board.Trouble(status.Stream, fmt.Sprintf("no event stream; reconnecting: %v", e.Err))
	case marathon.TaskDying:
		p.dying(e, now)
	case marathon.TaskChanged:
		p.Cluster.Stir(e.AppID)
		p.refresh(e, now)
	case marathon.AppChanged:
		p.refresh(e, now)
	case marathon.AppDeleted:
		p.Cluster.Delete(e.AppID)
		p.changed(now)
		p.expectDeletions(now)
	case marathon.GroupChanged:
		p.expectDeletions(now)
	default:
		p.resync(now, now)
	}
}

// refresh fetches the app that an event is about, ahead of the whole list.
func (p *Processor) refresh(e marathon.Event, now time.Time) {
	switch kind, wanted := p.Cluster.About(e.AppID); {
	case kind == state.Pods:
		p.lists[state.Pods].want(now, now)
	case !wanted && e.Kind == marathon.TaskChanged:
		p.resync(now.Add(followUp), time.Time{})
	case p.Cluster.Listed(state.Apps) && p.singles.want(e.AppID, now):
		p.resync(now.Add(followUp), now)
	default:
		p.resync(now, now)
	}
}

// resync asks for both lists, no sooner than a time.
func (p *Processor) resync(at, heardAt time.Time) {
	for _, l := range p.lists {
		l.want(at, heardAt)
	}
}

func (p *Processor) expectDeletions(now time.Time) {
	for _, l := range p.lists {
		l.trusted++
		l.want(now, now)
	}
}

func (p *Processor) syncNow(now time.Time) {
	p.Log.Info("syncing now, as asked")
	for _, l := range p.lists {
		l.trusted++
		l.hurry(now)
	}
	p.Applier.Retry()
}
