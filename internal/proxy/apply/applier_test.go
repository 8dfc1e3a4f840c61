package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// These tests are about timers. What becomes of traffic is tested end to end.

// A recorder is a child HAProxy that notes when it is asked to load.
type recorder struct {
	mu             sync.Mutex
	running, fails bool
	loads          []time.Time
	exited         chan error
}

func (r *recorder) Reload(context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.loads = append(r.loads, time.Now()); r.fails {
		return errors.New("out of order")
	}
	r.running = true
	return nil
}

func (r *recorder) Running() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.running
}

func (r *recorder) PIDs(context.Context) ([]int, error) { return nil, nil }
func (r *recorder) Exited() <-chan error                { return r.exited }

// set changes the recorder's state, and forgets its loads.
func (r *recorder) set(running, fails bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running, r.fails, r.loads = running, fails, nil
}

// loadsWithin lets time pass, and returns the distinct moments of the loads since a start.
func (r *recorder) loadsWithin(start time.Time, d time.Duration) string {
	time.Sleep(time.Until(start.Add(d)))
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	var after []time.Duration
	for _, at := range r.loads {
		after = append(after, at.Sub(start))
	}
	return fmt.Sprint(slices.Compact(after))
}

type bench struct {
	*Applier
	haproxy *recorder
	builder *pipeline.Builder
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, o Options) bench {
	dir := testbed.Dir(t)
	o.Version = cmp.Or(o.Version, conf.Oldest)
	renderer, err := haproxy.NewRenderer(haproxy.Options{
		Version: o.Version, Dir: dir, NoSharedFrontends: true, NoPrometheus: true, Log: haproxy.LogNowhere,
		StatsBind: "127.0.0.1:1", AppIDBind: "127.0.0.1:2", StateFile: filepath.Join(dir, "server-state"),
	})
	must(t, err)
	o.Store, err = files.OpenStore(filepath.Join(dir, "haproxy.cfg"), dir, 0)
	must(t, err)
	t.Cleanup(func() { _ = o.Store.Close() })
	b := bench{
		haproxy: &recorder{exited: make(chan error, 1)},
		builder: pipeline.New(pipeline.Options{Renderer: renderer, Labels: labels.Options{Groups: []string{"*"}, BindAddr: "127.0.0.1"}}),
	}
	log, _ := test.NewNullLogger()
	o.HAProxy, o.AdminSocket, o.Log, o.Board = b.haproxy, filepath.Join(dir, "socket"), log, status.NewBoard(log, nil)
	b.Applier, _ = New(o)
	var running sync.WaitGroup
	running.Go(func() { b.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return b
}

// want builds one app until there is no more to learn, as the processor does.
func (b bench) want(tasks int, appLabels map[string]string) *pipeline.App {
	app := &labels.App{Definition: &marathon.App{ID: "/shop", Ports: []marathon.Port{{Service: 3}}, Labels: appLabels}}
	for i := range tasks {
		app.Tasks = append(app.Tasks, labels.Task{Addr: netip.MustParseAddr("127.0.0.1"), Task: marathon.Task{Host: "127.0.0.1", Ports: []int{31000 + i}}})
	}
	for {
		result := b.builder.Build(pipeline.Input{Apps: []*labels.App{app}, Findings: b.Findings()})
		b.Want(Want{Build: result})
		if synctest.Wait(); result.Findings() == b.Findings() {
			return result.Apps[0]
		}
	}
}

func TestFailedReloadIsRetriedAtItsInterval(t *testing.T) {
	for retries, want := range map[int]string{0: "[0s]", 2: "[0s 10s 20s]", -1: "[0s 10s 20s 30s 40s]"} {
		synctest.Test(t, func(t *testing.T) {
			b, began := start(t, Options{MaxRetries: retries, RetryInterval: 10 * time.Second}), time.Now()
			b.haproxy.set(true, true)
			b.want(1, nil)
			b.Resynced()
			if got := b.haproxy.loadsWithin(began, 45*time.Second); got != want {
				t.Errorf("with %d retries: loads at %s, want %s", retries, got, want)
			}
		})
	}
}

func TestTaskChangesDoNotHurryAFailingReloadButOtherChangesDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := start(t, Options{RuntimeAPI: true, MaxRetries: -1, RetryInterval: 10 * time.Second}), time.Now()
		b.haproxy.set(true, true)
		for tasks := range 3 {
			b.want(1+tasks, nil)
			time.Sleep(time.Second)
		}
		b.want(3, map[string]string{"HAPROXY_0_BALANCE": "leastconn"})
		if got := b.haproxy.loadsWithin(began, 15*time.Second); got != "[0s 3s 13s]" {
			t.Errorf("loads at %s", got)
		}
	})
}

func TestRestartsBackOffAndNeverGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{})
		b.want(1, nil)
		time.Sleep(time.Hour)
		b.haproxy.set(false, true)
		b.haproxy.exited <- errors.New("killed")
		if got := b.haproxy.loadsWithin(time.Now(), 20*time.Second); got != "[0s 100ms 300ms 700ms 1.5s 3.1s 6.3s 11.3s 16.3s]" || b.Board.Snapshot().Ready {
			t.Errorf("starts at %s, ready %v", got, b.Board.Snapshot().Ready)
		}
		b.haproxy.set(false, false)
		b.haproxy.loadsWithin(time.Now(), 5*time.Second)
		if now := b.Board.Snapshot(); !now.Ready || len(now.Problems) > 0 {
			t.Errorf("ready %v, with problems %v", now.Ready, now.Problems)
		}
	})
}

func TestRefusedAppIsTriedAgainEachMinute(t *testing.T) {
	binary, err := process.Find(t.Context(), testbed.HAProxy(t))
	must(t, err)
	synctest.Test(t, func(t *testing.T) {
		b, page := start(t, Options{Binary: &binary, Version: binary.Version}), filepath.Join(testbed.Dir(t), "503.http")
		needsPage := map[string]string{"HAPROXY_0_BACKEND_HEAD": "backend {backend}\n  errorfile 503 " + page + "\n"}
		b.want(1, needsPage)
		time.Sleep(90 * time.Second)
		must(t, os.WriteFile(page, []byte("HTTP/1.1 503 Away\r\nContent-Length: 0\r\n\r\n"), 0o600))
		if !b.want(1, needsPage).Excluded {
			t.Fatal("the app is served before a retrial")
		}
		time.Sleep(30 * time.Second)
		if synctest.Wait(); b.want(1, needsPage).Excluded {
			t.Error("the app stays excluded although its file is there")
		}
	})
}
