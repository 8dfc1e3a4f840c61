package haproxy

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// HAProxy reserves file descriptors when it loads a config: two for each
// connection of maxconn, one for each listener and health check, and these.
const (
	// baseDescriptors has room to spare over the 33 of 2.6, and the 22 of 3.4,
	// which takes a few more for each old worker.
	baseDescriptors   = 64
	threadDescriptors = 3
	// leastForConnections is for a maxconn of 100, below which HAProxy does not go by itself.
	leastForConnections = 200
)

// A budget divides the descriptor limit. It follows from the options and the
// heads alone, so that no task can change a line of the head.
type budget struct {
	// limit is 0 if it is not known, and then every app is served whole.
	limit int
	// raiseWith names the setting that limit comes from.
	raiseWith string
	// own is what HAProxy takes without any app or connection.
	own int
	// maxconn is the head's, or 0.
	maxconn int

	threads, threadGroups int
	// shards is how many sockets a bind line opens for an address, unless it says so itself.
	shards string
	// inherited is what default-server in the head adds to each server.
	inherited int
}

// newBudget takes the config that has no apps.
func newBudget(o Options, h *head, bare *conf.Document) budget {
	b := budget{
		maxconn: h.number("maxconn"), threads: cmp.Or(h.number("nbthread"), o.CPUs, 1),
		shards: h.global("tune.listener.default-shards"),
	}
	b.threadGroups = cmp.Or(h.number("thread-groups"), (b.threads+63)/64)
	if !o.DescriptorLimitIsGuess {
		b.limit, b.raiseWith = o.DescriptorLimit, "ulimit -n or LimitNOFILE"
	}
	if limit := h.limitUnder(b.limit); limit != b.limit {
		b.limit, b.raiseWith = limit, "fd-hard-limit in HAPROXY_HEAD"
	}
	for _, s := range h.sections {
		if s.Kind == "defaults" {
			b.inherited = 0
			for args := range s.Directives("default-server") {
				b.inherited = max(b.inherited, checksOf(slices.Values(args)))
			}
		}
	}
	fixed, _ := b.count(bare.Sections)
	b.own = baseDescriptors + threadDescriptors*b.threads + fixed
	return b
}

// forConnections is the part of a limit that no app can take: a quarter, unless maxconn needs less.
func forConnections(limit, maxconn int) int {
	return max(leastForConnections, min(limit/4, cmp.Or(2*maxconn, limit)))
}

// room is what a limit leaves for the apps' listeners and health checks.
func (b budget) room(limit int) int { return limit - b.own - forConnections(limit, b.maxconn) }

// limitFor returns a limit with room for that many descriptors. It is a round
// number, so that the problems that name it do not change with every task.
func (b budget) limitFor(descriptors int) int {
	const step = 1024
	limit := step * (descriptors/step + 1)
	for b.room(limit) < descriptors {
		limit += step
	}
	return limit
}

// A cost is the descriptors that an app needs.
type cost struct {
	// fixed does not depend on its tasks. checks is for all of them, and perTask for one.
	fixed, checks, perTask int
}

func (b budget) costOf(app *App, o Options) (c cost) {
	if b.limit == 0 {
		return c
	}
	for i := range app.services {
		s := &app.services[i]
		at := slices.IndexFunc(app.parts, func(p part) bool { return p.service.Index == s.Index })
		if at < 0 {
			continue
		}
		p := app.parts[at]
		fixed, checks := b.count(slices.Concat(p.userlist, p.frontend, p.rules.sections, p.backend))
		if o.GroupByVHost {
			fixed += len(s.VHosts)
		}
		if s.Awaited && (s.Check != nil || s.Sticky) { // so that its first task fits
			checks = 1
		}
		tasks := max(1, len(s.Servers))
		c.fixed, c.checks, c.perTask = c.fixed+fixed, c.checks+checks, c.perTask+(checks+tasks-1)/tasks
	}
	return c
}

// count returns the descriptors for the tasks' servers, and for all else in the sections.
func (b budget) count(sections []*conf.Section) (fixed, tasks int) {
	for _, s := range sections {
		inherited := b.inherited
		for line, origin := range s.Lines() {
			n := 0
			switch conf.Keyword(line) {
			case "bind":
				n = b.listenersOf(conf.Words(line))
			case "default-server":
				inherited = max(inherited, checksOf(strings.FieldsSeq(line)))
			case "server":
				n = max(inherited, checksOf(strings.FieldsSeq(line)))
			case "server-template":
				n = max(inherited, checksOf(strings.FieldsSeq(line))) * lengthOf(wordAt(conf.Words(line), 2))
			}
			if strings.HasPrefix(origin.Template, "BACKEND_SERVER_") {
				tasks += n
			} else {
				fixed += n
			}
		}
	}
	return fixed, tasks
}

// checksOf counts as HAProxy does, which reserves a second descriptor for a check with its own port.
func checksOf(words iter.Seq[string]) int {
	var check, port, agent int
	for word := range words {
		switch word {
		case "check":
			check = 1
		case "port":
			port = 1
		case "agent-check":
			agent = 2
		}
	}
	return check + port + agent
}

// lengthOf reads the count or range of a server-template.
func lengthOf(numbers string) int {
	from, to, isRange := strings.Cut(numbers, "-")
	if !isRange {
		from, to = "1", from
	}
	return max(0, smallNumber(to)-smallNumber(from)+1)
}

func (b budget) listenersOf(bind []string) (n int) {
	for address := range strings.SplitSeq(wordAt(bind, 1), ",") {
		n += max(1, len(conf.ParseBind(address)))
	}
	shards := b.shards
	if i := slices.Index(bind, "shards"); i > 0 {
		shards = wordAt(bind, i+1)
	}
	if shards == "by-thread" {
		return n * b.threads
	}
	return n * max(b.threadGroups, min(smallNumber(shards), b.threads))
}

// smallNumber returns 0 for a word that is no number, and never so much that sums overflow.
func smallNumber(word string) int {
	n, _ := strconv.ParseUint(word, 10, 30)
	return int(n)
}

func (h *head) number(keyword string) int { return smallNumber(h.global(keyword)) }

// limitUnder returns the lower of a limit and the head's own. 0 is no limit.
func (h *head) limitUnder(limit int) int {
	own := h.number("fd-hard-limit")
	return min(cmp.Or(own, limit), cmp.Or(limit, own))
}

func (h *head) isStrict() bool { return len(h.globals("strict-limits")) > 0 }

// relaxLimits lets HAProxy start although it cannot reserve all its descriptors.
// `haproxy -c` does not notice that, and servers that were added over the socket
// can bring it about. Few health checks are ever open at the same time, so HAProxy
// runs as well after such a start as it did before it.
func (h *head) relaxLimits(o Options) {
	if o.DescriptorLimit > 0 && !o.DescriptorLimitIsGuess {
		h.edit("global", without("ulimit-n")) // HAProxy then takes what each config needs
	}
	if !h.isStrict() && !h.sections[h.find("global")].Has("no", "strict-limits") {
		h.addGlobal("no strict-limits")
	}
}

// fitted returns the head for a number of services. If the limit has no room for
// its maxconn, that is removed so that HAProxy picks one, and notice says so.
func (h *head) fitted(limit, services int) (sections []*conf.Section, notice string) {
	// Each service needs a listener, and most need a health check. Counting tasks
	// would be exact, but then scaling an app could cause a reload.
	const spare, perService = 256, 2
	limit, maxconn := h.limitUnder(limit), h.number("maxconn")
	if limit == 0 || 2*maxconn <= forConnections(limit, maxconn) || !h.isStrict() && 2*maxconn+spare+perService*services <= limit {
		return h.sections, ""
	}
	fitted := head{sections: slices.Clone(h.sections)}
	fitted.edit("global", without("maxconn", "ulimit-n"))
	return fitted.sections, fmt.Sprintf(
		"the descriptor limit of %d is too low for maxconn %d, so HAProxy takes a maxconn that fits, under %d; raise it with ulimit -n or LimitNOFILE",
		limit, maxconn, limit/2)
}
