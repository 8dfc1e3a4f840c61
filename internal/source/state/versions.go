package state

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// versionRetry is the wait after a fetch of a version has failed. A 404 is final.
const versionRetry = 30 * time.Second

// versions is what we know of the definitions that an app's tasks run.
type versions struct {
	// known is sorted, oldest first.
	known   []span
	missing []missingVersion
	// asking is set during a fetch. One at a time is enough, since its answer may cover other versions.
	asking bool
}

// A span is a definition with the versions that are known to have it. Scaling makes a new
// version of the same definition.
type span struct {
	def      *marathon.App
	from, to time.Time
}

// A missingVersion is one that a task runs and no span covers.
type missingVersion struct {
	version time.Time
	// waitUntil is when its tasks stop waiting and are served by a guess, or zero once they have.
	waitUntil time.Time
	// dueAt is when to fetch it, or zero once Marathon has answered.
	dueAt  time.Time
	failed bool
}

// remember notes that def held from its last change up to a version.
func (v *versions) remember(def *marathon.App, from, to time.Time) {
	at, found := slices.BinarySearchFunc(v.known, from, func(s span, from time.Time) int { return s.from.Compare(from) })
	if !found {
		v.known = slices.Insert(v.known, at, span{def, from, to})
	}
	v.known[at].to = latest(v.known[at].to, to)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// find returns the last definition known to have begun by a version, or nil. It is only a
// guess unless its span covers the version: we may have missed a change.
func (v *versions) find(version time.Time) (def *marathon.App, certain bool) {
	for _, s := range slices.Backward(v.known) {
		if !s.from.After(version) {
			return s.def, !version.After(s.to)
		}
	}
	return nil, false
}

func indexOfVersion(missing []missingVersion, version time.Time) int {
	return slices.IndexFunc(missing, func(m missingVersion) bool { return m.version.Equal(version) })
}

// awaits reports whether a task waits for its definition.
func (v *versions) awaits(task *labels.Task) bool {
	at := indexOfVersion(v.missing, task.Version)
	return at >= 0 && !v.missing[at].waitUntil.IsZero()
}

// define reads each task by the definition of its own version, notes which versions are
// missing, and forgets the definitions that no task runs.
func (c *Cluster) define(r *record, current *marathon.App, tasks []labels.Task, now time.Time) {
	v, newest := &r.versions, latest(current.ConfiguredAt, current.ScaledAt)
	wasMissing, inUse := v.missing, []*marathon.App(nil)
	v.missing = nil
	for i := range tasks {
		task := &tasks[i]
		if !isOutdated(current, task) {
			newest = latest(newest, task.Version)
			continue
		}
		own, certain := v.find(task.Version)
		if own != nil {
			task.Task, inUse = task.Under(own), append(inUse, own)
			if !labels.SameRouting(own, current) {
				task.Definition = own
			}
		}
		if !certain && r.mayServe && holdsPorts(task.State) && indexOfVersion(v.missing, task.Version) < 0 {
			v.missing = append(v.missing, c.missingVersion(wasMissing, task.Version, now))
		}
	}
	if current.Malformed == "" { // otherwise its tasks are unknown, not gone
		v.known = slices.DeleteFunc(v.known, func(s span) bool { return !slices.Contains(inUse, s.def) })
		v.remember(current, current.ConfiguredAt, newest)
	}
}

func (c *Cluster) missingVersion(wasMissing []missingVersion, version, now time.Time) missingVersion {
	if at := indexOfVersion(wasMissing, version); at >= 0 {
		return wasMissing[at]
	}
	m := missingVersion{version: version, dueAt: now}
	if c.options.VersionWait > 0 {
		m.waitUntil = now.Add(c.options.VersionWait)
	}
	return m
}

// isOutdated reports whether an earlier definition launched the task.
func isOutdated(current *marathon.App, task *labels.Task) bool {
	return !task.Version.IsZero() && task.Version.Before(current.ConfiguredAt)
}

// definitionOf returns the definition by which a task is dialled and judged.
func definitionOf(current *marathon.App, task *labels.Task) *marathon.App {
	return cmp.Or(task.Definition, current)
}

// A VersionRequest asks for an earlier definition of an app.
type VersionRequest struct {
	App     *marathon.App
	Version time.Time
	// Retry is set if a fetch of this version has failed before.
	Retry bool

	record *record
}

// VersionRequests returns up to limit versions to fetch now, each to be answered with
// SetVersion, and when more will be due, or zero.
func (c *Cluster) VersionRequests(limit int, now time.Time) (requests []VersionRequest, next time.Time) {
	for r := range c.incomplete {
		if r.versions.asking {
			continue
		}
		// The newest goes first, since its answer also covers the scalings before it.
		var newest missingVersion
		for _, m := range r.versions.missing {
			if now.Before(m.dueAt) {
				next = schedule.Earliest(next, m.dueAt)
			} else if !m.dueAt.IsZero() && m.version.After(newest.version) {
				newest = m
			}
		}
		if !newest.version.IsZero() && len(requests) < limit {
			r.versions.asking = true
			requests = append(requests, VersionRequest{r.app.Definition, newest.version, newest.failed, r})
		}
	}
	return requests, next
}

// SetVersion takes in the outcome of a request, and reports whether that changed anything.
func (c *Cluster) SetVersion(request VersionRequest, def marathon.App, err error, now time.Time) (changed bool) {
	r, v := request.record, &request.record.versions
	v.asking = false
	at := indexOfVersion(v.missing, request.Version)
	if _, incomplete := c.incomplete[r]; !incomplete || at < 0 {
		return false
	}
	v.missing[at] = missingVersion{version: request.Version}
	if err == nil {
		v.remember(&def, schedule.Earliest(def.ConfiguredAt, request.Version), request.Version)
	} else if !errors.Is(err, marathon.ErrNotFound) {
		v.missing[at].dueAt, v.missing[at].failed = now.Add(versionRetry), true
	}
	return c.reread(r, now)
}

// EndVersionWaits serves by a guess the tasks that have waited long enough. It reports
// whether that changed anything, and when the next wait ends, or zero if no task waits.
func (c *Cluster) EndVersionWaits(now time.Time) (changed bool, next time.Time) {
	for r := range c.incomplete {
		ended := false
		for i, m := range r.versions.missing {
			if now.Before(m.waitUntil) {
				next = schedule.Earliest(next, m.waitUntil)
			} else if !m.waitUntil.IsZero() {
				r.versions.missing[i].waitUntil, ended = time.Time{}, true
			}
		}
		if ended && c.reread(r, now) {
			changed = true
		}
	}
	return changed, next
}

// reread takes in a record's last answer again, now that more is known of its versions.
func (c *Cluster) reread(r *record, now time.Time) (changed bool) {
	before := r.published
	c.update(r, c.incomplete[r], now)
	return r.published != before
}
