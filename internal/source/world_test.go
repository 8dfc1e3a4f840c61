package source

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/templates"
)

// An endpoint is how one kind of fetch behaves, and when it was called.
type endpoint struct {
	delay time.Duration
	err   error
	calls []time.Time
	open  int
}

// A world is all that surrounds a processor: Marathon, DNS, certificates and the applier.
type world struct {
	t      *testing.T
	p      *Processor
	log    *test.Hook
	events chan marathon.Event

	mu                    sync.Mutex
	apps                  map[string]marathon.App
	list, single, podList endpoint
	names                 map[string]*endpoint
	certStamp             string
	wants                 []apply.Want
	retries               int
	findings              *pipeline.Findings
	learned               chan struct{}
}

// inWorld runs a test on a fake clock. /a has the tasks 1 and 2.
func inWorld(t *testing.T, run func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, events: make(chan marathon.Event), apps: map[string]marathon.App{}, names: map[string]*endpoint{},
			findings: &pipeline.Findings{}, learned: make(chan struct{})}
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

// launch runs the processor until the test ends.
func (w *world) launch(o Options) {
	set, err := templates.Load(func(string) string { return "" })
	equal(w.t, "error", err, nil)
	renderer, err := haproxy.NewRenderer(haproxy.Options{Templates: set, Version: conf.Oldest})
	equal(w.t, "error", err, nil)
	options := pipeline.Options{Renderer: renderer, Labels: labels.Options{Groups: []string{"external"}}}
	o.Log, w.log = test.NewNullLogger()
	o.Marathon, o.Applier, o.Lookup, o.Certs, o.Board = w, w, w.lookup, w.certs, status.NewBoard(o.Log, nil)
	o.Cluster, o.Builder = state.New(state.Options{Wanted: options.Wanted}), pipeline.New(options)
	w.p = New(o)
	go w.p.Run(w.t.Context())
	synctest.Wait()
}

// start launches the processor, lets it come to rest, and forgets the calls so far.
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
func (w *world) Host() string { return "http://127.0.0.1" }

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

func (w *world) certs() (set certs.Set) {
	w.with(func() { set = certs.Set{Paths: []string{"/site.pem"}, Stamp: w.certStamp} })
	return set
}

func (w *world) Want(want apply.Want)     { w.with(func() { w.wants = append(w.wants, want) }) }
func (w *world) Resynced()                {}
func (w *world) Retry()                   { w.with(func() { w.retries++ }) }
func (w *world) Learned() <-chan struct{} { return w.learned }

func (w *world) Findings() (findings *pipeline.Findings) {
	w.with(func() { findings = w.findings })
	return findings
}

func (w *world) wanted() (want apply.Want) {
	w.with(func() {
		if len(w.wants) > 0 {
			want = w.wants[len(w.wants)-1]
		}
	})
	return want
}

const nothingYet = "no config yet"

// served describes a want as in "/a[1 2] /b[]".
func served(want apply.Want) string {
	if want.Build == nil {
		return nothingYet
	}
	var apps []string
	for _, a := range want.Build.Apps {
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
	equal(w.t, "served", served(w.wanted()), want)
}

// neverServed fails the test if any build so far had that text in its description.
func (w *world) neverServed(text string) {
	w.t.Helper()
	w.with(func() {
		if slices.ContainsFunc(w.wants, func(want apply.Want) bool { return strings.Contains(served(want), text) }) {
			w.t.Errorf("a build had %s", text)
		}
	})
}

func (w *world) logged(text string) (count int) {
	for _, entry := range w.log.AllEntries() {
		if strings.Contains(entry.Message, text) {
			count++
		}
	}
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
