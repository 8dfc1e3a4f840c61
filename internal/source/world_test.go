package source

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// An endpoint is how one kind of fetch behaves, and when it was called.
type endpoint struct {
	delay time.Duration
	err   error
	calls []time.Time
	open  int
}

// A world is all that surrounds a source: Marathon, DNS, the monitor and whoever takes its snapshots.
type world struct {
	t      *testing.T
	source *Source
	events chan marathon.Event

	mu                    sync.Mutex
	apps                  map[string]marathon.App
	list, single, podList endpoint
	version, deployments  endpoint
	// inStep holds the apps in the current step of a deployment.
	inStep    []string
	host      string
	names     map[string]*endpoint
	snapshots []Snapshot
	// errors holds the messages that stand, by topic, and log each one as it came or went.
	errors map[problem.Topic]*logging.Once[string]
	log    []string
	held   int
}

// inWorld runs a test on a fake clock. /a has the tasks 1 and 2.
func inWorld(t *testing.T, run func(t *testing.T, w *world)) {
	t.Helper()
	// Go 1.26's race detector can crash when two threads of a bubble each select on a timer that is already due.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, events: make(chan marathon.Event), apps: map[string]marathon.App{}, names: map[string]*endpoint{},
			errors: map[problem.Topic]*logging.Once[string]{}, inStep: []string{"/a"}, host: "first"}
		w.put(app("/a", "1", "2"))
		run(t, w)
	})
}

func app(id string, taskIDs ...string) marathon.App {
	a := marathon.App{ID: id, Labels: map[string]string{"HAPROXY_GROUP": "external"}, Ports: []marathon.Port{{Service: 10000}}}
	for i, taskID := range taskIDs {
		a.Tasks = append(a.Tasks, marathon.Task{ID: taskID, Host: "127.0.0.1", Ports: []int{31000 + i}})
	}
	return a
}

func pod(id string, taskIDs ...string) marathon.App {
	p := app(id, taskIDs...)
	p.Pod = true
	return p
}

func (w *world) options(o Options) Options {
	o.Log, _ = test.NewNullLogger()
	o.Marathon, o.Lookup, o.Monitor, o.State.MayServe = w, w.lookup, w, func(l map[string]string) bool { return l["HAPROXY_GROUP"] != "other" }
	return o
}

func (w *world) fetchOnce() []*labels.App {
	w.t.Helper()
	apps, err := FetchOnce(w.t.Context(), w.options(Options{}))
	if err != nil {
		w.t.Fatal(err)
	}
	return apps
}

// launch runs the source until the test ends.
func (w *world) launch(o Options) {
	w.source = New(w.options(o))
	var running sync.WaitGroup
	running.Go(func() {
		w.source.Run(w.t.Context(), func(s Snapshot) { w.with(func() { w.snapshots = append(w.snapshots, s) }) })
	})
	w.t.Cleanup(running.Wait) // its last save must come before the test's folder is removed
	synctest.Wait()
}

// start launches the source, lets it come to rest, and forgets the calls so far.
func (w *world) start() {
	w.launch(Options{})
	w.send(marathon.Event{Kind: marathon.Connected})
	w.pass(time.Minute)
	w.with(func() { w.list.calls, w.podList.calls = nil, nil })
}

func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) put(a marathon.App)   { w.with(func() { w.apps[a.ID] = a }) }
func (w *world) remove(id string)     { w.with(func() { delete(w.apps, id) }) }
func (w *world) pass(d time.Duration) { time.Sleep(d); synctest.Wait() }

func (w *world) send(e marathon.Event) {
	w.events <- e
	synctest.Wait()
}

func (w *world) tell(kind marathon.EventKind, appID, taskID string) {
	w.send(marathon.Event{Kind: kind, AppID: appID, TaskID: taskID})
}

func (w *world) set(e *endpoint, delay time.Duration, err error) {
	w.with(func() { e.delay, e.err = delay, err })
}

func (w *world) calls(e *endpoint) (calls []time.Time) {
	w.with(func() { calls = slices.Clone(e.calls) })
	return calls
}

// call answers with the apps or pods as they were on arrival.
func (w *world) call(ctx context.Context, e *endpoint, pods bool) (apps []marathon.App, err error) {
	var delay time.Duration
	w.with(func() {
		e.calls, e.open, delay, err = append(e.calls, time.Now()), e.open+1, e.delay, e.err
		for _, id := range slices.Sorted(maps.Keys(w.apps)) {
			if w.apps[id].Pod == pods && err == nil {
				apps = append(apps, w.apps[id])
			}
		}
	})
	defer w.with(func() { e.open-- })
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(delay):
		return apps, err
	}
}

func (w *world) Apps(ctx context.Context) ([]marathon.App, error) { return w.call(ctx, &w.list, false) }
func (w *world) Pods(ctx context.Context) ([]marathon.App, error) {
	return w.call(ctx, &w.podList, true)
}

func (w *world) Host() (host string) {
	w.with(func() { host = w.host })
	return host
}

func (w *world) Version(ctx context.Context, of *marathon.App, _ time.Time) (marathon.App, error) {
	_, err := w.call(ctx, &w.version, false)
	return marathon.App{ID: of.ID, Ports: of.Ports, HealthChecks: []marathon.HealthCheck{{Path: "/old"}}}, err
}

func (w *world) AppsInCurrentStep(ctx context.Context) (ids []string, err error) {
	w.with(func() { ids = w.inStep })
	_, err = w.call(ctx, &w.deployments, false)
	return ids, err
}

func (w *world) App(ctx context.Context, id string) (marathon.App, error) {
	apps, err := w.call(ctx, &w.single, false)
	if err != nil {
		return marathon.App{}, err
	}
	if i := slices.IndexFunc(apps, func(a marathon.App) bool { return a.ID == id }); i >= 0 {
		return apps[i], nil
	}
	return marathon.App{}, marathon.ErrNotFound
}

func (w *world) Follow(ctx context.Context, handle func(marathon.Event)) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-w.events:
			handle(e)
		}
	}
}

// agent returns the behaviour of a name's lookups.
func (w *world) agent(host string) (e *endpoint) {
	w.with(func() {
		if w.names[host] == nil {
			w.names[host] = &endpoint{}
		}
		e = w.names[host]
	})
	return e
}

func (w *world) lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if _, err := w.call(ctx, w.agent(host), false); err != nil {
		return nil, err
	}
	return []netip.Addr{netip.MustParseAddr("127.0.0.2")}, nil
}

func (w *world) Synced(string, time.Time) {}
func (w *world) SetStreaming(bool)        {}

func (w *world) SetHeldRemovals(apps int) { w.with(func() { w.held = apps }) }

func (w *world) SetError(topic problem.Topic, message string) {
	w.with(func() {
		if w.errors[topic] == nil {
			w.errors[topic] = new(logging.Once[string])
		}
		if w.errors[topic].IsNew(message) {
			w.log = append(w.log, fmt.Sprint(topic, " fails: ", message))
		}
	})
}

func (w *world) ClearError(topic problem.Topic, _ string) {
	w.with(func() {
		if w.errors[topic] != nil && w.errors[topic].Clear() {
			w.log = append(w.log, fmt.Sprint(topic, " works again"))
		}
	})
}

// latest returns the last snapshot, or nil.
func (w *world) latest() (snapshot *Snapshot) {
	w.with(func() {
		if len(w.snapshots) > 0 {
			snapshot = new(w.snapshots[len(w.snapshots)-1])
		}
	})
	return snapshot
}

const nothingYet = "no snapshot yet"

// served describes a snapshot as in "/a[1 2] /b[]".
func served(snapshot *Snapshot) string {
	if snapshot == nil {
		return nothingYet
	}
	var apps []string
	for _, a := range snapshot.Apps {
		var ids []string
		for _, task := range a.Tasks {
			if task.Why() == "" {
				ids = append(ids, task.ID)
			}
		}
		apps = append(apps, fmt.Sprint(a.Definition.ID, ids))
	}
	return strings.Join(apps, " ")
}

func (w *world) serves(want string) {
	w.t.Helper()
	equal(w.t, "served", served(w.latest()), want)
}

// neverServed fails the test if any snapshot so far had that text in its description.
func (w *world) neverServed(text string) {
	w.t.Helper()
	w.with(func() {
		if slices.ContainsFunc(w.snapshots, func(s Snapshot) bool { return strings.Contains(served(&s), text) }) {
			w.t.Errorf("a snapshot had %s", text)
		}
	})
}

func (w *world) logged(text string) (count int) {
	w.with(func() {
		for _, line := range w.log {
			if strings.Contains(line, text) {
				count++
			}
		}
	})
	return count
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func between[T ~int | ~int64](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

// gapsBetween checks the time from each call to the next.
func gapsBetween(t *testing.T, calls []time.Time, least, most time.Duration) {
	t.Helper()
	between(t, "calls", len(calls), 3, 10000)
	for i := 1; i < len(calls); i++ {
		between(t, fmt.Sprint("gap ", i), calls[i].Sub(calls[i-1]), least, most)
	}
}
