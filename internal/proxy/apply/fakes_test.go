package apply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/live"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// These tests are about order and timing, on a fake clock. What becomes of traffic is tested end to end.

// config returns a document with one backend. Another name takes a reload, and other
// servers do not. HAProxy refuses a name that starts with "bad".
func config(name string, servers ...int) *conf.Document {
	text := "global\n  description " + name + "\nbackend b\n"
	for _, n := range servers {
		text += fmt.Sprintf("  server s%d 127.0.0.1:%[1]d\n", n)
	}
	return conf.Parse(text)
}

func textOf(doc *conf.Document) string {
	if doc == nil {
		return ""
	}
	return string(doc.Bytes())
}

func nameIn(text string) string {
	_, rest, _ := strings.Cut(text, "description ")
	name, _, _ := strings.Cut(rest, "\n")
	return name
}

// Lines that HAProxy refuses: always, only beside a plain app, and only without one.
const invalid, clash, needsOthers = "# invalid", "# clash", "# needs others"

func hasPlainApp(text string) bool { return strings.Contains(text, "backend plain") }

func hasFaultyLine(text string) bool {
	return strings.Contains(text, invalid) || strings.Contains(text, clash) && hasPlainApp(text) || strings.Contains(text, needsOthers) && !hasPlainApp(text)
}

// faults say what goes wrong, and how long things take.
type faults struct {
	check, write, reload  bool
	checkTime, reloadTime time.Duration
}

// A machine is a model of an HAProxy and a disk. It outlives the appliers that work on it.
type machine struct {
	t      *testing.T
	exited chan error

	mu sync.Mutex
	faults
	// runs is what HAProxy really runs, or "" while it is down.
	runs            string
	reloading       bool
	disk, confirmed string
	pending         bool
	// loads holds when HAProxy was asked to load, and ran the name of each config that it has run.
	loads []time.Time
	ran   []string
	// loaded is what the last reload read.
	loaded                        string
	checks, wholeChecks, installs int
}

func newMachine(t *testing.T) *machine { return &machine{t: t, exited: make(chan error, 1000)} }

func (m *machine) with(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *machine) set(f faults) { m.with(func() { m.faults = f }) }

func (m *machine) kill() {
	m.with(func() {
		if m.runs != "" {
			m.runs = ""
			m.exited <- errors.New("killed")
		}
	})
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

func (m *machine) Reload(ctx context.Context) error {
	var (
		f    faults
		text string
	)
	m.with(func() {
		if m.reloading {
			m.t.Error("two reloads overlap")
		}
		f, text, m.reloading, m.loads = m.faults, m.disk, true, append(m.loads, time.Now())
	})
	defer m.with(func() { m.reloading = false })
	if name := nameIn(text); strings.HasPrefix(name, "bad") || strings.HasPrefix(name, "incomplete") {
		m.t.Errorf("HAProxy was asked to load the config %s", name)
	}
	if err := sleep(ctx, f.reloadTime); err != nil {
		return err
	}
	if f.reload || hasFaultyLine(text) {
		return errors.New("out of order")
	}
	m.with(func() { m.runs, m.loaded, m.ran = text, text, append(m.ran, nameIn(text)) })
	return nil
}

func (m *machine) BusyPorts(context.Context, []netip.AddrPort) []netip.AddrPort { return nil }

func (m *machine) checkConfig(ctx context.Context, doc *conf.Document) ([]process.Alert, error) {
	var f faults
	m.with(func() {
		if f, m.checks = m.faults, m.checks+1; hasPlainApp(textOf(doc)) {
			m.wholeChecks++
		}
	})
	switch err := sleep(ctx, f.checkTime); {
	case err != nil:
		return nil, err
	case f.check:
		return nil, errors.New("cannot fork")
	case strings.HasPrefix(nameIn(textOf(doc)), "bad"), hasFaultyLine(textOf(doc)):
		return []process.Alert{{Text: "no"}}, nil
	}
	return nil, nil
}

// asChild is the machine's HAProxy when we run it.
type asChild struct{ *machine }

func (c asChild) Exited() <-chan error { return c.exited }

func (c asChild) Running() (running bool) {
	c.with(func() { running = c.runs != "" })
	return running
}

// A run is one applier on a machine, with its view of the servers and the disk.
type run struct {
	*Applier
	m    *machine
	stop func()

	// The machine's lock guards these.
	running      *conf.Document
	crashed      bool
	errors       map[problem.Topic]string
	errorsEnded  int
	serving      bool
	outcome      string
	reports      int
	reconcileErr error
	lastChange   Change
}

func (m *machine) start(o Options, ours bool) *run {
	r := &run{m: m, errors: map[problem.Topic]string{}}
	o.HAProxy, o.Version, o.Servers, o.Store, o.Check, o.Monitor = m, conf.Oldest, (*runServers)(r), (*runStore)(r), m.checkConfig, (*runMonitor)(r)
	if ours {
		o.HAProxy = asChild{m}
	}
	o.Log, _ = test.NewNullLogger()
	r.Applier = New(o)
	ctx, cancel := context.WithCancel(m.t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	m.t.Cleanup(r.stop)
	synctest.Wait()
	return r
}

// crash ends the applier, and lets it write nothing on its way out.
func (r *run) crash() {
	r.m.with(func() { r.crashed = true })
	r.stop()
}

// set hands over a config, and waits until all that takes no time has been done.
func (r *run) set(doc *conf.Document, trigger Trigger) {
	name := nameIn(textOf(doc))
	r.Set(Desired{Document: doc, Incomplete: strings.HasPrefix(name, "incomplete"), Report: func(_ context.Context, o Outcome) {
		r.m.with(func() {
			r.outcome, r.reports = name+" "+string(o.Result), r.reports+1
			if o.Result == Applied && !slices.Contains(r.m.ran, name) {
				r.m.t.Errorf("the config %s is reported as applied, but HAProxy never ran it", name)
			}
		})
	}}, trigger)
	synctest.Wait()
}

func (r *run) lastOutcome() (outcome string) {
	r.m.with(func() { outcome = r.outcome })
	return outcome
}

type runServers run

func (s *runServers) Running() (doc *conf.Document) {
	s.m.with(func() { doc = s.running })
	return doc
}

func (s *runServers) SetRunning(doc *conf.Document) { s.m.with(func() { s.running = doc }) }

// Update reaches only the present worker. One that is starting gets what the files held.
func (s *runServers) Update(_ context.Context, desired *conf.Document, _ plan.FateOf) (result live.Result) {
	s.m.with(func() {
		if s.running == nil {
			result.Reload = "first config"
			return
		}
		p := plan.Diff(s.running, desired, conf.Oldest)
		if s.running, result = p.After, (live.Result{Ops: p.Ops, Reload: p.Reload}); s.m.runs != "" {
			_, servers, _ := strings.Cut(textOf(p.After), "backend b\n")
			head, _, _ := strings.Cut(s.m.runs, "backend b\n")
			s.m.runs = head + "backend b\n" + servers
		}
	})
	return result
}

func (s *runServers) Reload(ctx context.Context, next *conf.Document, reload func(context.Context) error, answered func()) error {
	err := reload(ctx)
	if err == nil {
		s.SetRunning(next)
		answered()
	}
	return err
}

func (s *runServers) Reconcile(context.Context) (_ int, _ string, err error) {
	s.m.with(func() { err = s.reconcileErr })
	return 0, "", err
}

func (*runServers) DeleteIdle(context.Context) int { return 0 }

type runStore run

func (s *runStore) Load(...string) (files.Set, error)          { return s.load(&s.m.disk) }
func (s *runStore) LoadConfirmed(...string) (files.Set, error) { return s.load(&s.m.confirmed) }

func (s *runStore) load(file *string) (set files.Set, err error) {
	s.m.with(func() {
		if set.Config = []byte(*file); *file == "" {
			err = fs.ErrNotExist
		}
	})
	return set, err
}

func (s *runStore) change(do func()) (err error) {
	s.m.with(func() {
		if s.m.write || s.crashed {
			err = errors.New("no space left")
		} else {
			do()
		}
	})
	return err
}

func (s *runStore) Install(set files.Set) (bool, error) {
	err := s.change(func() { s.m.disk, s.m.installs = string(set.Config), s.m.installs+1 })
	return err == nil, err
}

func (s *runStore) KeepConfirmed(set files.Set) error {
	return s.change(func() { s.m.confirmed = string(set.Config) })
}

func (s *runStore) SetPending(pending bool) error {
	return s.change(func() {
		if s.m.pending = pending; !pending {
			s.m.confirmed = ""
		}
	})
}

func (s *runStore) Pending() (pending bool) {
	s.m.with(func() { pending = s.m.pending })
	return pending
}

func (*runStore) Archive() error                        { return nil }
func (*runStore) KeepRefused(files.Set) (string, error) { return "", nil }

type runMonitor run

func (*runMonitor) Reloading(string, *conf.Document, *conf.Document) {}
func (r *runMonitor) Changed(c Change)                               { r.m.with(func() { r.lastChange = c }) }
func (r *runMonitor) SetServing(up bool)                             { r.m.with(func() { r.serving = up }) }

func (r *runMonitor) SetError(topic problem.Topic, message string) {
	r.m.with(func() { r.errors[topic] = message })
}

func (r *runMonitor) ClearError(topic problem.Topic, _ string) {
	r.m.with(func() {
		if r.errors[topic] != "" {
			r.errorsEnded++
		}
		delete(r.errors, topic)
	})
}
