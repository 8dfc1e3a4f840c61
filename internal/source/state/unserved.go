package state

import (
	"maps"
	"net/netip"
)

// The tasks of an app that we do not serve matter in one way only: one of them may get the
// address of a task of ours that may be dead. So their news is skipped while there is no such task.

// IsUnserved reports whether we know an app or pod, and no config depends on its tasks.
func (c *Cluster) IsUnserved(id string) bool {
	r := c.records[id]
	return r != nil && r.app != nil && !r.mayServe && (c.options.TakesPorts == nil || !c.options.TakesPorts(r.app.Definition))
}

// Skip notes news of a task of an app that IsUnserved, for which no fetch is made.
func (c *Cluster) Skip(id string) {
	c.MarkStale(id)
	c.skipped[c.records[id]] = true
}

// Rivals returns the skipped apps that have to be fetched after all, and forgets them.
// Call it after each change.
func (c *Cluster) Rivals() (ids []string) {
	maps.DeleteFunc(c.skipped, func(r *record, _ bool) bool { return c.records[r.id] != r || r.staleSince < r.stamp })
	if len(c.skipped) == 0 {
		return nil
	}
	dying, cutOff := c.doubts()
	for r, isNew := range c.skipped {
		// A dying task still had its ports when its event came, so older news cannot concern it.
		if c.skipped[r] = false; cutOff || dying && isNew {
			ids = append(ids, r.id)
			delete(c.skipped, r)
		}
	}
	return ids
}

// doubts reports whether a task that we may serve has an address although it is dying, or although nobody knows if it lives.
func (c *Cluster) doubts() (dying, cutOff bool) {
	c.eachAddress(true, func(r *record, i int, _ netip.AddrPort) {
		switch {
		case !r.mayServe:
		case c.isUnconfirmed(r) || isCutOff(r.app.Tasks[i].State):
			cutOff = true
		default:
			dying = true
		}
	})
	return dying, cutOff
}
