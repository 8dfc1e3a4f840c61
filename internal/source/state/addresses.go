package state

import (
	"net/netip"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	addressLifetime = 30 * time.Second
	// MaxLookups is how many names may be resolved at once: enough that a few slow ones hold up no other.
	MaxLookups  = 128
	lookupRetry = 2 * time.Second
)

// addresses remembers what the agents' names resolve to. An address that has
// expired is used until a lookup brings another.
type addresses struct {
	cache    *lru.Cache[string, *address]
	capacity int
	lifetime time.Duration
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

func newAddresses(capacity int, lifetime time.Duration, last func(string) netip.Addr) *addresses {
	cache, _ := lru.New[string, *address](capacity) // fails only for a size below 1
	return &addresses{cache: cache, capacity: capacity, lifetime: lifetime, last: last}
}

// locate gives a task the address to dial, if that is known. It never waits for a
// lookup; it only notes which names need one.
func (a *addresses) locate(task *labels.Task, current *marathon.App, mayServe bool, now time.Time) {
	switch {
	case task.Host == "" || !holdsPorts(task.State):
	case definitionOf(current, task).IPPerTask:
		task.Addr = parseAddr(task.IP)
	default:
		task.Addr = parseAddr(task.Host)
		if !task.Addr.IsValid() && mayServe {
			task.Addr = a.use(task.Host, now)
		}
	}
}

// known returns the address of a task that we do not serve, if its agent has been resolved for one that we do.
func (a *addresses) known(task *labels.Task, current *marathon.App) netip.Addr {
	if entry, ok := a.cache.Peek(task.Host); ok && holdsPorts(task.State) && !definitionOf(current, task).IPPerTask {
		return entry.addr
	}
	return netip.Addr{}
}

// retain notes that the names of a record's agents are still in use.
func (a *addresses) retain(r *record, now time.Time) {
	if r.app != nil {
		for _, task := range r.app.Tasks {
			a.locate(&task, r.app.Definition, r.mayServe, now)
		}
	}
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
	return task.Out == outUnresolved && known && !entry.asked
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
	entry.answer(answer, now, c.addresses.lifetime)
	c.addresses.expect(entry)
	if before.asked && entry.addr == before.addr {
		return false
	}
	for _, r := range c.records {
		if r.app == nil || !r.mayServe {
			continue
		}
		if entry.addr != before.addr {
			c.move(r, host, entry.addr)
			c.mayClash = true
		}
		if c.publish(r) {
			changed = true
		}
	}
	return changed
}

// ResolveAll resolves the names that are due and waits for that, for a caller that
// does not follow the cluster. It calls lookUp from several goroutines.
func (c *Cluster) ResolveAll(lookUp func(host string) []netip.Addr) {
	hosts, _ := c.Lookups(time.Now())
	answers := make([][]netip.Addr, len(hosts))
	var lookups errgroup.Group
	lookups.SetLimit(MaxLookups)
	for i, host := range hosts {
		lookups.Go(func() error {
			answers[i] = lookUp(host)
			return nil
		})
	}
	_ = lookups.Wait() // none fails
	for i, host := range hosts {
		c.Resolved(host, answers[i], time.Now())
	}
}

// answer ends a lookup. After one that failed, the last address is kept.
func (e *address) answer(addrs []netip.Addr, now time.Time, lifetime time.Duration) {
	e.asking, e.asked = false, true
	if len(addrs) == 0 {
		e.dueAt = now.Add(lookupRetry)
		return
	}
	// The lowest address is the same on every balancer, and it is IPv4 if there is one.
	lowest := slices.MinFunc(addrs, func(a, b netip.Addr) int { return a.Unmap().Compare(b.Unmap()) })
	e.addr, e.dueAt = lowest.Unmap().WithZone(""), now.Add(lifetime)
}

// move gives the tasks on an agent its new address.
func (c *Cluster) move(r *record, host string, addr netip.Addr) {
	isDialledThere := func(t labels.Task) bool { return t.Host == host && !definitionOf(r.app.Definition, &t).IPPerTask }
	if !slices.ContainsFunc(r.app.Tasks, isDialledThere) {
		return
	}
	c.editTasks(r, func(task *labels.Task) {
		if isDialledThere(*task) {
			task.Addr = addr
		}
	})
}
