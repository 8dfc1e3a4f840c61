package apply

import (
	"sync"
	"time"
)

// delays remembers when we heard of the changes that have not been applied yet.
type delays struct {
	mu                   sync.Mutex
	unfollowed, unloaded time.Time
}

func (d *delays) heard(at time.Time)       { d.keepEarliest(&d.unfollowed, at) }
func (d *delays) awaitReload(at time.Time) { d.keepEarliest(&d.unloaded, at) }
func (d *delays) take() time.Time          { return d.clear(&d.unfollowed) }
func (d *delays) takeReload() time.Time    { return d.clear(&d.unloaded) }

func (d *delays) keepEarliest(slot *time.Time, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slot.IsZero() || !at.IsZero() && at.Before(*slot) {
		*slot = at
	}
}

func (d *delays) clear(slot *time.Time) (at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	at, *slot = *slot, time.Time{}
	return at
}

func since(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return time.Since(t)
}
