package status

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	// The pause after a look is restFactor times as long as the look, within these
	// bounds. So HAProxy spends a small share of one core on it, whatever its size.
	minPause, maxPause = time.Second, 15 * time.Second
	restFactor         = 25
	// askTimeout bounds an answer of HAProxy, and how long the last one stands in for a missing one.
	askTimeout = 10 * time.Second
	// startGrace is how long after its deployment an app may take to come up for the first time.
	startGrace = time.Minute
)

// findings are the result of a look. They never change, and are replaced only if they differ.
type findings struct {
	servers Servers
	// started holds the backends that have been up, or have had their time to come up.
	started map[string]bool
	// problems are those of the apps that cannot be reached.
	problems []problem.Problem
}

func (f *findings) equal(other *findings) bool {
	return f.servers.equal(other.servers) && maps.Equal(f.started, other.started) && slices.Equal(f.problems, other.problems)
}

// A watcher holds the fields that belong to the goroutine of Watch.
type watcher struct {
	*Tracker
	ask        func(context.Context) (Servers, error)
	servers    Servers
	answeredAt time.Time
	records    map[string]record // by backend
	// logged holds the messages of each app that cannot be reached.
	logged map[string]*logging.Once[string]
}

// A record is what earlier looks have shown of a service.
type record struct {
	graceEnds time.Time // zero once it has been up
	outage    string    // at the last look
}

// Watch asks HAProxy for its servers, and reports the apps that cannot be reached, until ctx
// ends. Snapshots hold its last findings, so no number of readers adds to HAProxy's work.
func (t *Tracker) Watch(ctx context.Context, ask func(context.Context) (Servers, error)) {
	w := &watcher{Tracker: t, ask: ask, logged: map[string]*logging.Once[string]{}}
	for pause := minPause; schedule.Sleep(ctx, pause) == nil; {
		start := time.Now()
		w.look(ctx)
		pause = min(max(restFactor*time.Since(start), minPause), maxPause)
	}
}

func (w *watcher) look(ctx context.Context) {
	s := w.Snapshot() // first, so that HAProxy's answer is not older than the config
	if s.Document == nil {
		w.servers = nil
		w.post(&findings{started: s.watched.started}) // that is no fault of any app
		return
	}
	w.askHAProxy(ctx)
	s.Servers = w.servers
	found := w.judge(s.eachService, time.Now())
	w.logChanges(found.problems)
	w.post(found)
}

func (w *watcher) askHAProxy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	servers, err := w.ask(ctx)
	if err == nil {
		servers.keepDetails(w.servers)
		w.servers, w.answeredAt = servers, time.Now()
		return
	}
	// We may never have access to someone else's HAProxy, and ours has a watchdog.
	w.log.Debugf("HAProxy does not tell of its servers: %v", err)
	if time.Since(w.answeredAt) > askTimeout {
		w.servers = nil
	}
}

// judge reports a service that two looks in a row have found unreachable. One look
// may fall between a task's end and its successor's start.
func (w *watcher) judge(services iter.Seq[Service], now time.Time) *findings {
	found := &findings{servers: w.servers, started: make(map[string]bool, len(w.records))}
	records := make(map[string]record, len(w.records))
	ports, outages := map[string]int{}, map[string][]*Service{}
	for service := range services {
		s := &service
		if ports[s.App]++; s.State == Suspended {
			continue // its next start gets a new grace
		}
		r, known := w.records[s.Backend]
		if !known { // only then, so that one deployment after another does not extend it
			r.graceEnds = graceBegins(s, now).Add(startGrace)
		}
		if s.State == Up && w.confirms(s) {
			r.graceEnds = time.Time{}
		}
		found.started[s.Backend] = !now.Before(r.graceEnds)
		if s.outage == recovering { // that is no new cause
			s.outage = cmp.Or(r.outage, recovering)
		}
		if s.outage != "" && r.outage != "" && found.started[s.Backend] {
			outages[s.App] = append(outages[s.App], s)
		}
		r.outage = s.outage
		records[s.Backend] = r
	}
	w.records = records
	for app, down := range outages {
		found.problems = append(found.problems, problemsOf(down, ports[app])...)
	}
	found.problems = problem.Sorted(found.problems)
	return found
}

// graceBegins goes back to the deployment of a service that is in the config already. Otherwise
// a restart of the balancer would hide an outage.
func graceBegins(s *Service, now time.Time) time.Time {
	if s.Pending == Added || s.deployedAt.After(now) {
		return now
	}
	return s.deployedAt
}

// confirms is false while HAProxy only presumes that a new task is up.
func (w *watcher) confirms(s *Service) bool {
	return w.servers == nil || slices.ContainsFunc(w.servers[s.Backend], func(server stats.Server) bool { return server.State == stats.Up })
}

// problemsOf names the ports of an app only if they fare differently.
func problemsOf(down []*Service, ports int) (problems []problem.Problem) {
	first := down[0]
	if len(down) == ports && !slices.ContainsFunc(down, func(s *Service) bool { return s.outage != first.outage }) {
		return []problem.Problem{problem.Fail(first.App, "", "the app cannot be reached: "+first.outage)}
	}
	for _, s := range down {
		port := fmt.Sprint("service port ", s.Port)
		if s.Port == 0 {
			port = fmt.Sprint("port index ", s.PortIndex)
		}
		problems = append(problems, problem.Fail(s.App, "", port+" cannot be reached: "+s.outage))
	}
	return problems
}

// logChanges logs each cause once in an outage, since an app that keeps crashing goes through the same few.
func (w *watcher) logChanges(problems []problem.Problem) {
	for _, p := range problems {
		if w.logged[p.App] == nil {
			w.logged[p.App] = &logging.Once[string]{}
		}
		if w.logged[p.App].IsNew(p.Message) {
			w.log.Error(p.String())
		}
	}
	failing := failingApps(problems)
	for app := range w.logged {
		if _, still := slices.BinarySearch(failing, app); !still {
			w.log.Infof("%s: it is no longer unreachable", app)
			delete(w.logged, app)
		}
	}
}

func (w *watcher) post(found *findings) {
	if found.equal(w.Snapshot().watched) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watched = found
}
