package loop

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/source"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// app returns an app with one task. The labels are pairs of a name without HAPROXY_0_ and a value.
func app(id string, port int, pairs ...string) *labels.App {
	def := &marathon.App{ID: id, Ports: []marathon.Port{{Service: port}}, Labels: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		def.Labels["HAPROXY_0_"+pair[0]] = pair[1]
	}
	task := labels.Task{Addr: netip.MustParseAddr("127.0.0.1"), Task: marathon.Task{Host: "127.0.0.1", Ports: []int{31000}}}
	return &labels.App{Definition: def, Tasks: []labels.Task{task}}
}

// A cluster is a source that a test feeds.
type cluster struct {
	snapshots      chan source.Snapshot
	name           string
	syncs, fetches int
}

func (c *cluster) Name() string { return c.name }

func (c *cluster) Sync() { c.syncs++ }

func (c *cluster) Fetch() { c.fetches++ }

func (c *cluster) SetFrozen(bool) {}

func (c *cluster) Run(ctx context.Context, publish func(source.Snapshot)) {
	for {
		select {
		case <-ctx.Done():
			return
		case snapshot := <-c.snapshots:
			publish(snapshot)
		}
	}
}

func (c *cluster) has(apps ...*labels.App) {
	c.snapshots <- source.Snapshot{Apps: apps}
	synctest.Wait()
}

// A world is all that surrounds a loop. The test itself plays the applier.
type world struct {
	*Loop
	t        *testing.T
	clusters []*cluster
	monitor  *monitor

	mu      sync.Mutex
	desired []apply.Desired
	trigger apply.Trigger
	// certs is what a poll finds, and labelCerts what the last one was asked for.
	certs      certs.Set
	labelCerts []string
	// check is HAProxy's. By default it refuses the balance algorithm "fastest".
	check apply.Check
}

func refusing(word string) apply.Check {
	return func(_ context.Context, doc *conf.Document) (alerts []process.Alert, _ error) {
		for i, line := range strings.Split(string(doc.Bytes()), "\n") {
			if strings.Contains(line, word) {
				alerts = append(alerts, process.Alert{Line: i + 1, Text: "no such thing as " + word})
			}
		}
		return alerts, nil
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pipelineFor(t *testing.T, version conf.Version) pipeline.Options {
	dir := testbed.Dir(t)
	renderer, err := haproxy.NewRenderer(haproxy.Options{
		Version: version, Dir: dir, NoSharedFrontends: true, NoPrometheus: true, Log: haproxy.LogNowhere,
		StatsBind: "127.0.0.1:1", AppIDBind: "127.0.0.1:2", StateFile: filepath.Join(dir, "server-state"),
	})
	must(t, err)
	return pipeline.Options{Renderer: renderer, Labels: labels.Options{Groups: []string{"*"}, BindAddr: "127.0.0.1"}}
}

// start runs a loop until the test ends. Call it under synctest.
func start(t *testing.T, o Options, clusters int) *world {
	w := &world{t: t, check: refusing("fastest")}
	if o.Pipeline.Renderer == nil {
		o.Pipeline = pipelineFor(t, conf.Oldest)
	}
	o.Log, _ = test.NewNullLogger()
	w.monitor = &monitor{}
	o.Applier, o.Monitor, o.Check = w, w.monitor, w.checkNow
	o.Certs = certs.NewPoller(func(labelPaths []string) (set certs.Set) {
		w.with(func() { set, w.labelCerts = w.certs, labelPaths })
		return set
	})
	var sources []Source
	for range clusters {
		c := &cluster{name: strings.Repeat("x", len(sources)), snapshots: make(chan source.Snapshot)}
		w.clusters, sources = append(w.clusters, c), append(sources, c)
	}
	w.Loop = New(o, sources...)
	var running sync.WaitGroup
	running.Go(func() { w.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return w
}

func (w *world) with(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) checkNow(ctx context.Context, doc *conf.Document) ([]process.Alert, error) {
	var check apply.Check
	w.with(func() { check = w.check })
	return check(ctx, doc)
}

func (w *world) Set(desired apply.Desired, trigger apply.Trigger) {
	desired.Sent()
	w.with(func() { w.desired, w.trigger = append(w.desired, desired), w.trigger.Merge(trigger) })
}

func (*world) UpdateCerts() {}

func (w *world) last() (desired apply.Desired) {
	synctest.Wait()
	w.with(func() { desired = w.desired[len(w.desired)-1] })
	return desired
}

// retried reports whether a retry was asked for since the last call.
func (w *world) retried() (retried bool) {
	synctest.Wait()
	w.with(func() { retried, w.trigger = w.trigger.Retry, apply.Trigger{} })
	return retried
}

// answer checks the last config, and reports it as applied or refused.
func (w *world) answer() {
	desired := w.last()
	alerts, err := w.checkNow(w.t.Context(), desired.Document)
	must(w.t, err)
	outcome := apply.Outcome{Result: apply.Applied}
	if len(alerts) > 0 {
		outcome = apply.Outcome{Result: apply.Refused, Alerts: alerts}
	}
	desired.Report(w.t.Context(), outcome)
}

// wantSections wants the last config to have these sections of services, such as "backend a_10001".
func (w *world) wantSections(kind string, want ...string) {
	w.t.Helper()
	var got []string
	for _, s := range w.last().Document.Sections {
		if s.Kind == kind && !strings.HasPrefix(s.Name, "marathon_") {
			got = append(got, strings.TrimSuffix(s.Name, "_in"))
		}
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("got the %ss %q, want %q", kind, got, want)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestASecondSourceIsOneMoreValueInTheList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t, Options{}, 2)
		if w.clusters[1].has(app("/b", 10002)); len(w.desired) > 0 {
			t.Fatal("the first config did not wait for every source")
		}
		w.clusters[0].has(app("/a", 10001))
		w.wantSections("backend", "a_10001", "b_10002")
		w.clusters[1].has()
		w.wantSections("backend", "a_10001")
		if w.Sync(""); !w.retried() || w.clusters[0].syncs != 1 || w.clusters[1].syncs != 0 || w.clusters[1].fetches != 1 {
			t.Error("a sync must reach every source, and ask the applier to retry")
		}
	})
}

func TestRefusalBringsABuildWithoutTheAppAtFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t, Options{}, 1)
		w.clusters[0].has(app("/a", 10001), app("/bad", 10002, "BALANCE", "fastest"))
		w.answer()
		w.wantSections("backend", "a_10001")
		if problems := w.monitor.problems(); !w.retried() || len(problems) != 1 || problems[0].App != "/bad" || problems[0].Label != "HAPROXY_0_BALANCE" {
			t.Errorf("problems %v", problems)
		}
	})
}

func TestSearchForTheAppAtFaultHoldsUpNoSnapshotAndIsRepeatedIfItFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, bad := start(t, Options{}, 1), app("/bad", 10002, "BALANCE", "fastest")
		w.clusters[0].has(app("/a", 10001), bad)
		w.with(func() {
			w.check = func(context.Context, *conf.Document) ([]process.Alert, error) {
				time.Sleep(10 * time.Second)
				return nil, errors.New("cannot fork")
			}
		})
		w.last().Report(t.Context(), apply.Outcome{Result: apply.Refused, Alerts: []process.Alert{{Text: "no"}}})
		w.clusters[0].has(bad)
		w.wantSections("backend", "bad_10002")

		pass(10 * time.Second)
		if problems := w.monitor.problems(); len(problems) != 1 || problems[0].App != "" || w.retried() {
			t.Errorf("problems %v, want one that blames no app, and no retry yet", problems)
		}
		if pass(blameRetry); !w.retried() {
			t.Error("the config is not checked again")
		}
	})
}

func TestLabelsThatWereBeingLoadedBecomeTheLastGoodOnesOfALaterBuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t, Options{}, 1)
		w.clusters[0].has(app("/a", 10001))
		loading := w.last()
		w.clusters[0].has(app("/a", 10001, "BACKEND_WEIGHT", "heavy"))
		w.wantSections("backend")
		loading.Report(t.Context(), apply.Outcome{Result: apply.Applied})
		w.with(func() {
			if !strings.Contains(string(w.desired[len(w.desired)-1].Document.Bytes()), "backend a_10001") {
				t.Error("the applier may go on before the app is back in the config")
			}
		})
	})
}

func TestRefusedAppIsCheckedAgainEachMinute(t *testing.T) {
	binary, err := process.Find(t.Context(), testbed.HAProxy(t))
	must(t, err)
	synctest.Test(t, func(t *testing.T) {
		w, page := start(t, Options{Pipeline: pipelineFor(t, binary.Version)}, 1), filepath.Join(testbed.Dir(t), "503.http")
		w.with(func() { w.check = apply.CheckWith(binary, filepath.Dir(page)) })
		w.clusters[0].has(app("/a", 10001, "BACKEND_HEAD", "backend {backend}\n  errorfile 503 "+page+"\n"))
		w.answer()
		pass(90 * time.Second)
		must(t, os.WriteFile(page, []byte("HTTP/1.1 503 Away\r\nContent-Length: 0\r\n\r\n"), 0o600))
		w.wantSections("backend")
		pass(30 * time.Second)
		w.wantSections("backend", "a_10001")
	})
}

func TestBusyPortStaysOutUntilItIsFreeAndAnUnbindableOneUntilASync(t *testing.T) {
	addr := func() netip.AddrPort { return netip.MustParseAddrPort(fmt.Sprint("127.0.0.1:", testbed.Port(t))) }
	busy, forbidden := addr(), addr()
	other, err := net.Listen("tcp", busy.String())
	must(t, err)
	defer other.Close()
	synctest.Test(t, func(t *testing.T) {
		w := start(t, Options{}, 1)
		w.clusters[0].has(app("/a", int(busy.Port())), app("/b", int(forbidden.Port())))
		w.last().Report(t.Context(), apply.Outcome{Result: apply.PortsBusy, Ports: []process.BusyPort{{Addr: busy}, {Addr: forbidden, Cause: "permission denied"}}})
		pass(time.Minute)
		w.wantSections("frontend")

		must(t, other.Close())
		pass(portsInterval)
		w.wantSections("frontend", fmt.Sprint("a_", busy.Port()))
		w.Sync("")
		w.wantSections("frontend", fmt.Sprint("a_", busy.Port()), fmt.Sprint("b_", forbidden.Port()))
	})
}

func TestCertificatesOfLabelsArePolledAndAChangeReachesTheApplier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t, Options{}, 1)
		w.clusters[0].has(app("/a", 10001, "SSL_CERT", "/a.pem"))
		w.with(func() { w.certs.Version = 3 })
		if pass(time.Second); w.last().CertVersion != 3 || !slices.Equal(w.labelCerts, []string{"/a.pem"}) {
			t.Errorf("version %d, after polling %q", w.last().CertVersion, w.labelCerts)
		}
	})
}

func TestCheckFailsRatherThanPassWhenHAProxyGivesNoAnswer(t *testing.T) {
	failure, apps := errors.New("cannot fork"), []*labels.App{app("/a", 10001), app("/bad", 10002, "BALANCE", "fastest")}
	for failAt := 1; ; failAt++ {
		checks := 0
		result, _, err := Check(t.Context(), pipelineFor(t, conf.Oldest), pipeline.Memory{}, apps, "", func(ctx context.Context, doc *conf.Document) ([]process.Alert, error) {
			if checks++; checks == failAt {
				return nil, failure
			}
			return refusing("fastest")(ctx, doc)
		})
		if checks < failAt {
			if must(t, err); result.Apps[0].Excluded || !result.Apps[1].Excluded {
				t.Errorf("problems %v", result.Problems())
			}
			return
		}
		if !errors.Is(err, failure) {
			t.Errorf("check %d failed, and the error was %v", failAt, err)
		}
	}
}
