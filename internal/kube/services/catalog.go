package services

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// maxBacklog is how many bytes of events may wait for one client. One that falls further
// behind is disconnected, which makes it fetch the whole list.
const maxBacklog = 4 << 20

// A catalog holds the published apps, and tells subscribers of their changes.
type catalog struct {
	mu          sync.Mutex
	apps        map[string]*app
	subscribers map[*subscriber]struct{}
}

type subscriber struct {
	// types are the events that it wants; none means all.
	types   []string
	backlog *schedule.Mailbox[[]byte]
	drop    context.CancelFunc
}

func newCatalog() *catalog {
	return &catalog{apps: map[string]*app{}, subscribers: map[*subscriber]struct{}{}}
}

// set publishes an app, or removes it if it is nil. It never waits for a subscriber.
func (c *catalog) set(id string, a *app) (before *app) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before = c.apps[id]
	if a == nil {
		delete(c.apps, id)
	} else {
		c.apps[id] = a
	}
	for s := range c.subscribers {
		s.send(eventsBetween(before, a)...)
	}
	return before
}

func (s *subscriber) send(events ...event) {
	s.backlog.Put(func(backlog *[]byte) {
		for _, e := range events {
			if len(*backlog) > maxBacklog {
				s.drop()
				return
			}
			if len(s.types) == 0 || slices.Contains(s.types, e.Type) {
				*backlog = append(*backlog, e.frame(time.Now())...)
			}
		}
	})
}

func (c *catalog) get(id string) *app {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.apps[id]
}

// list returns the apps by id.
func (c *catalog) list() []*app {
	c.mu.Lock()
	defer c.mu.Unlock()
	apps := slices.AppendSeq([]*app{}, maps.Values(c.apps))
	slices.SortFunc(apps, func(a, b *app) int { return cmp.Compare(a.ID, b.ID) })
	return apps
}

func (c *catalog) subscribe(s *subscriber) (unsubscribe func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscribers[s] = struct{}{}
	s.send(event{Type: "event_stream_attached"})
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.subscribers, s)
	}
}
