package status

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// A scene is a watched tracker on a fake clock, with the app /shop and an HAProxy that answers as it is told.
type scene struct {
	*Tracker
	t          *testing.T
	wantLogged func(...string)
	builder    *pipeline.Builder
	app        marathon.App

	mu      sync.Mutex
	running *conf.Document
	servers Servers // nil if HAProxy does not answer
	takes   time.Duration
	asked   int
}

func inScene(t *testing.T, play func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		renderer, err := haproxy.NewRenderer(haproxy.Options{NoSharedFrontends: true})
		if err != nil {
			t.Fatal(err)
		}
		s := &scene{
			t: t, servers: Servers{}, app: marathon.App{ID: "/shop", Instances: 1, ConfiguredAt: time.Now(), Ports: []marathon.Port{{Service: 10000}}},
			builder: pipeline.New(pipeline.Options{Renderer: renderer, AwaitTasks: true, Labels: labels.Options{Groups: []string{"*"}, BindAddr: "*"}}),
		}
		s.Tracker, s.wantLogged = newTracker(t)
		s.SetHAProxy(nil, func() (doc *conf.Document) {
			s.with(func() { doc = s.running })
			return doc
		})
		go s.Watch(t.Context(), s.ask)
		play(s)
	})
}

func (s *scene) with(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *scene) ask(ctx context.Context) (servers Servers, err error) {
	var takes time.Duration
	s.with(func() { servers, takes, s.asked = maps.Clone(s.servers), s.takes, s.asked+1 })
	for backend := range servers { // the answer is the watcher's to change
		servers[backend] = slices.Clone(servers[backend])
	}
	select {
	case <-time.After(takes):
	case <-ctx.Done():
	}
	if servers == nil {
		err = errors.New("permission denied")
	}
	return servers, err
}

func taskAt(port int) labels.Task {
	return labels.Task{Addr: netip.MustParseAddr("127.0.0.1"), Task: marathon.Task{ID: "task", Host: "127.0.0.1", Ports: []int{port}}}
}

func (s *scene) build(tasks ...labels.Task) *pipeline.Result {
	result := s.builder.Build(pipeline.Input{Apps: []*labels.App{{Definition: new(s.app), Tasks: tasks}}})
	s.SetBuild(result)
	return result
}

func (s *scene) serve(tasks ...labels.Task) {
	result := s.build(tasks...)
	s.with(func() { s.running = result.Config.Document })
	s.SetOutcome(result, apply.Applied)
}

func (s *scene) haproxySays(state stats.State, status, check string) {
	s.with(func() {
		s.servers = Servers{"shop_10000": {{Name: "a", Address: "127.0.0.1:31000", State: state, Status: status, Check: check}}}
	})
}

// after lets time pass, and checks the state of the first service and the only problem. Without a cause there must be none.
func (s *scene) after(d time.Duration, want State, cause string) {
	s.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	snapshot := s.Snapshot()
	got, problems := snapshot.Services()[0].State, snapshot.Problems
	if got != want || len(problems) != min(len(cause), 1) || cause != "" && !strings.Contains(problems[0].String(), cause) {
		s.t.Errorf("the service is %s with %v, want %s with %q", got, problems, want, cause)
	}
}

func TestNewAppHasAMinuteToComeUpWhichNoDeploymentExtends(t *testing.T) {
	inScene(t, func(s *scene) {
		s.serve(taskAt(31000))
		s.haproxySays(stats.Unconfirmed, "UP 1/3", "")
		s.after(10*time.Second, Up, "")
		s.haproxySays(stats.Down, "DOWN", "Layer4 timeout")
		s.after(40*time.Second, Starting, "")
		s.app.ConfiguredAt = time.Now()
		s.serve()
		s.after(9*time.Second, Starting, "")
		s.wantLogged()
		s.after(time.Second, Down, "no task")
	})
}

func TestOldAppHasNoGraceWhenWeStart(t *testing.T) {
	inScene(t, func(s *scene) {
		s.app.ConfiguredAt = time.Now().Add(-time.Hour)
		s.serve()
		s.after(2*time.Second, Down, "no task")
	})
}

func TestAppThatHasBeenUpHasNoGraceButMayBlink(t *testing.T) {
	inScene(t, func(s *scene) {
		s.haproxySays(stats.Up, "UP", "")
		for range 2 {
			s.serve(taskAt(31000))
			s.after(time.Second, Up, "")
			s.serve()
			s.after(time.Second, Down, "")
		}
		s.wantLogged()
		s.after(time.Second, Down, "no task")
		drained := taskAt(31000)
		drained.Draining = true
		s.serve(drained)
		s.after(time.Second, Down, "undrain")
	})
}

func TestSuspendedAppIsNoErrorAndGetsANewGrace(t *testing.T) {
	inScene(t, func(s *scene) {
		s.serve()
		s.after(time.Hour, Down, "no task")
		s.app.Instances = 0
		s.serve()
		s.after(time.Second, Suspended, "")
		s.app.Instances, s.app.ScaledAt = 1, time.Now()
		s.serve()
		s.after(59*time.Second, Starting, "")
	})
}

func TestOutageIsLoggedOnceThroughAReloadAndItsRecovery(t *testing.T) {
	inScene(t, func(s *scene) {
		s.serve(taskAt(31000))
		s.haproxySays(stats.Down, "DOWN", "Layer7 wrong status: 503 Busy")
		s.after(time.Minute, Down, "503 Busy")
		s.haproxySays(stats.Down, "DOWN", "Layer7 wrong status") // all that a new worker knows
		s.after(time.Minute, Down, "503 Busy")
		s.haproxySays(stats.Down, "DOWN 1/2", "Layer7 check passed: 200")
		s.after(time.Minute, Down, "503 Busy")
		s.haproxySays(stats.Up, "UP", "Layer7 check passed: 200")
		s.after(time.Second, Up, "")
		s.wantLogged("error /shop: the app cannot be reached", "info /shop")
	})
}

func TestVerdictsOutlastOneMissingAnswerButNotMany(t *testing.T) {
	inScene(t, func(s *scene) {
		s.serve(taskAt(31000))
		s.haproxySays(stats.Down, "DOWN", "Layer4 timeout")
		s.after(time.Minute, Down, "timeout")
		s.with(func() { s.servers = nil })
		s.after(askTimeout, Down, "timeout")
		s.after(time.Second, Up, "")
	})
}

func TestAppThatWaitsForAFailedReloadSaysSo(t *testing.T) {
	inScene(t, func(s *scene) {
		s.app.Instances, s.app.ConfiguredAt = 0, time.Now().Add(-time.Hour)
		s.serve()
		s.app.Instances = 1
		s.SetOutcome(s.build(taskAt(31000)), apply.GaveUp)
		s.after(time.Minute, Starting, "")
		s.after(time.Second, Down, "the reload has failed")
	})
}

func TestPortThatAnAppHasGivenUpIsNoOutage(t *testing.T) {
	inScene(t, func(s *scene) {
		s.serve(taskAt(31000))
		s.after(2*time.Minute, Up, "")
		s.serve()
		s.app.Ports = []marathon.Port{{Service: 10001}} // deleted, and created again
		s.build(taskAt(31001))
		s.after(5*time.Second, Starting, "")
	})
}

func TestOnlyThePortThatIsDownIsNamed(t *testing.T) {
	inScene(t, func(s *scene) {
		s.app.Ports = append(s.app.Ports, marathon.Port{Service: 10001})
		s.serve(taskAt(31000))
		s.after(time.Minute, Up, "service port 10001 cannot be reached")
	})
}

func TestAppThatLosesItsBackendToAGroupIsNotShownAsServed(t *testing.T) {
	inScene(t, func(s *scene) {
		colour := &marathon.App{ID: "/shop-blue", Instances: 1, Ports: s.app.Ports, Labels: map[string]string{labels.DeploymentGroup: "shop"}}
		result := s.builder.Build(pipeline.Input{Apps: []*labels.App{
			{Definition: &s.app, Tasks: []labels.Task{taskAt(31000)}}, {Definition: colour, Tasks: []labels.Task{taskAt(31001)}},
		}})
		s.SetBuild(result)
		s.with(func() { s.running = result.Config.Document })
		if got := s.Snapshot().Services(); got[0].State != Omitted || got[0].Tasks[0].State != inspect.Out || got[1].State != Up {
			t.Errorf("got %+v", got)
		}
	})
}

func TestHAProxyIsAskedAtAPaceThatNoReaderChanges(t *testing.T) {
	for takes, want := range map[time.Duration]int{0: 600, 200 * time.Millisecond: 116, 5 * time.Second: 30} {
		inScene(t, func(s *scene) {
			s.with(func() { s.takes = takes })
			s.serve(taskAt(31000))
			for range 1200 {
				s.Snapshot().Services()
				time.Sleep(time.Second / 2)
			}
			synctest.Wait()
			s.with(func() {
				if s.asked != want {
					t.Errorf("an HAProxy that takes %s was asked %d times in ten minutes, want %d", takes, s.asked, want)
				}
			})
		})
	}
}
