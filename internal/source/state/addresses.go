package state

import (
	"net/netip"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/marathonlb/marathon-lb/labels"
)

const (
	addressLifetime = 30 * time.Second
	lookupRetry     = 2 * time.Second
)

const (
	outNoHost    = "Marathon names no host for it"
	outNoAddress = "it has no IP address yet"
)

// addresses remembers what the agents' names resolve to. An address that has
// expired stands until a lookup brings another.
type addresses struct {
	cache    *lru.Cache[string, *address]
	capacity int
	last     func(host string) netip.Addr
	// listedAt is when the last whole list came. Names not used since have no task.
	listedAt time.Time
	// soonest is the earliest time at which a lookup may be due.
	soonest time.Time
}

type address struct {
	addr          netip.Addr
	usedAt, dueAt time.Time
	// asking is set during a lookup, and asked once one has ended.
	asking, asked bool
}

func newAddresses(capacity int, last func(string) netip.Addr) *addresses {
	cache, _ := lru.New[string, *address](capacity) // fails only for a size below 1
	return &addresses{cache: cache, capacity: capacity, last: last}
}

// locate gives a task the address to dial. It only notes which names need a lookup.
func (a *addresses) locate(task *labels.Task, ownIP, wanted bool, now time.Time) {
	switch {
	case task.Host == "":
		task.Out = outNoHost
	case ownIP:
		task.Addr = parseAddr(task.IP)
		if !task.Addr.IsValid() {
			task.Out = outNoAddress
		}
	default:
		task.Addr = parseAddr(task.Host)
		if !task.Addr.IsValid() && wanted {
			task.Addr = a.use(task.Host, now)
		}
	}
}

// retain notes that the names of a record's agents are still in use.
func (a *addresses) retain(r *record, now time.Time) {
	if r.app != nil {
		for _, task := range r.app.Tasks {
			if hasUseForAddress(task.State) {
				a.locate(&task, r.app.Definition.IPPerTask, r.wanted, now)
			}
		}
	}
}

// hasUseForAddress includes a task that is starting, so that it need not wait for a lookup once it runs.
func hasUseForAddress(state string) bool {
	return stateOut(state) == "" || state == "TASK_STAGING" || state == "TASK_STARTING"
}

// parseAddr refuses a zone, which can be any text.
func parseAddr(text string) netip.Addr {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return addr.Unmap()
	}
	return netip.Addr{}
}

func (a *addresses) use(host string, now time.Time) netip.Addr {
	entry, ok := a.cache.Get(host)
	if !ok {
		if _, oldest, full := a.cache.GetOldest(); full && a.cache.Len() >= a.capacity && a.inUse(oldest) {
			a.capacity *= 2 // an agent with tasks is never evicted
			a.cache.Resize(a.capacity)
		}
		entry = &address{dueAt: now}
		if a.last != nil {
			entry.addr = a.last(host)
		}
		a.cache.Add(host, entry)
	}
	entry.usedAt = now
	a.expect(entry)
	return entry.addr
}

// awaits reports whether a task lacks nothing but the first lookup of its agent.
func (a *addresses) awaits(task labels.Task) bool {
	entry, known := a.cache.Peek(task.Host)
	return task.Out == "" && known && !entry.asked
}

func (a *addresses) inUse(entry *address) bool { return !entry.usedAt.Before(a.listedAt) }

func (a *addresses) expect(entry *address) {
	if !entry.asking && (a.soonest.IsZero() || entry.dueAt.Before(a.soonest)) {
		a.soonest = entry.dueAt
	}
}

// Lookups returns the names to resolve now, each to be answered with Resolved,
// and when to ask again: the zero time if no name is in use.
func (c *Cluster) Lookups(now time.Time) (hosts []string, next time.Time) {
	a := c.addresses
	if a.soonest.IsZero() || now.Before(a.soonest) {
		return nil, a.soonest
	}
	a.soonest = time.Time{}
	for _, host := range a.cache.Keys() {
		if entry, _ := a.cache.Peek(host); a.inUse(entry) {
			if !entry.asking && !now.Before(entry.dueAt) {
				entry.asking = true
				hosts = append(hosts, host)
			}
			a.expect(entry)
		}
	}
	return hosts, a.soonest
}

// Resolved takes in a lookup's answer, which is empty if it failed, and reports
// whether any task has changed.
func (c *Cluster) Resolved(host string, answer []netip.Addr, now time.Time) (changed bool) {
	entry, ok := c.addresses.cache.Peek(host)
	if !ok {
		return false
	}
	before := *entry
	entry.answer(answer, now)
	c.addresses.expect(entry)
	if before.asked && entry.addr == before.addr {
		return false
	}
	for _, r := range c.records {
		if r.app == nil || !r.wanted || r.app.Definition.IPPerTask {
			continue
		}
		if entry.addr != before.addr {
			r.move(host, entry.addr)
		}
		if c.show(r) {
			changed = true
		}
	}
	return changed
}

// answer ends a lookup. After one that failed, the last address stands.
func (e *address) answer(addrs []netip.Addr, now time.Time) {
	e.asking, e.asked = false, true
	if len(addrs) == 0 {
		e.dueAt = now.Add(lookupRetry)
		return
	}
	// The least address is the same on every balancer, and is IPv4 if there is one.
	least := slices.MinFunc(addrs, func(a, b netip.Addr) int { return a.Unmap().Compare(b.Unmap()) })
	e.addr, e.dueAt = least.Unmap().WithZone(""), now.Add(addressLifetime)
}

// move gives the tasks on an agent its new address.
func (r *record) move(host string, addr netip.Addr) {
	if !slices.ContainsFunc(r.app.Tasks, func(t labels.Task) bool { return t.Host == host }) {
		return
	}
	tasks := slices.Clone(r.app.Tasks)
	for i := range tasks {
		if tasks[i].Host == host {
			tasks[i].Addr = addr
		}
	}
	r.setApp(r.app.Definition, tasks)
}
