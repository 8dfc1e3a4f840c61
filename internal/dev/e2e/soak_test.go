package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
)

var (
	// soakLoaded are always there and under load. soakPassing come and go, which takes reloads.
	soakLoaded  = []string{"/plain", "/checked", "/pod"}
	soakPassing = []string{"/one", "/two", "/three"}
)

type soak struct {
	*rand.Rand
	t      *testing.T
	sim    *marathonsim.Sim
	b      *rig.Balancer
	flags  []string
	checks rig.Script
	// files is the folder of the templates and the certificate.
	files string
	cert  rig.Cert

	// loads want every request served. watchers want no answer from the wrong app, even in an outage.
	loads    []*rig.Load
	watchers map[string]*rig.Load
	requests int
}

// TestSoak makes random changes during random faults, for $SOAK_DURATION. $SOAK_SEED repeats a run's choices.
func TestSoak(t *testing.T) {
	t.Parallel()
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK_DURATION"), "4s"))
	rig.Must(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SOAK_SEED"), fmt.Sprint(rand.Uint32())), 10, 64)
	rig.Must(t, err)
	t.Logf("SOAK_SEED=%d", seed)
	s := startSoak(t, seed)

	// Marathon's idle connections come and go: up to three, each with two goroutines.
	ceilings := map[string]float64{"go_goroutines": 8, "process_open_fds": 5}
	for series := range ceilings {
		ceilings[series] += s.b.AwaitMetric(series, func(value float64) bool { return value > 0 })
	}
	for _, id := range slices.Concat(soakLoaded, soakPassing) {
		s.watchers[id] = s.b.App(id).HTTP("/").OnlyFrom(id)
	}
	s.startLoads()
	rounds := 0
	for began := time.Now(); time.Since(began) < duration; rounds++ {
		s.round()
	}
	s.stopLoads()
	for _, watcher := range s.watchers {
		s.requests += watcher.Stop()
	}

	s.converge()
	for series, ceiling := range ceilings {
		t.Logf("%s: %v of at most %v", series, s.b.AwaitMetric(series, func(value float64) bool { return value <= ceiling }), ceiling)
	}
	s.awaitOneWorker()
	t.Logf("%d rounds, %d requests", rounds, s.requests)
}

func (s *soak) awaitOneWorker() {
	testbed.Eventually(s.t, func() error {
		if pids := s.b.HAProxyPIDs(); len(pids) != 2 {
			return fmt.Errorf("HAProxy has the processes %v, want a master and a worker", pids)
		}
		return nil
	})
}

func startSoak(t *testing.T, seed uint64) *soak {
	checked := rig.WebApp("/checked", 2)
	checked.HealthChecks = []marathonsim.HealthCheck{{Protocol: "MESOS_HTTP", Path: marathonsim.HealthPath}}
	// A fault can keep the news of a kill from the balancer, so a task dies when its round ends.
	sim := rig.MarathonReusingPorts(t, rig.WebApp("/plain", 2), checked, podOnPort("pod", marathonsim.Host, testbed.Port(t)))
	s := &soak{
		Rand: rand.New(rand.NewPCG(seed, 0)), t: t, sim: sim, b: rig.New(t, sim), checks: rig.CheckScript(t),
		files: testbed.Dir(t), cert: rig.NewCert(t, "plain.test"), watchers: map[string]*rig.Load{},
	}
	s.writeCert(s.cert)
	s.b.MaxReloadGap = "0.5"
	s.b.Env = []string{"GOMAXPROCS=2"} // sets the size of the connection pool
	s.flags = []string{
		"--health-check", "--shutdown-delay", "100ms", "--max-backoff", "1", "--haproxy-bin", s.checks.Path,
		"--templates-dir", s.files, "--ssl-certs", filepath.Join(s.files, soakCert),
	}
	if s.IntN(2) == 0 {
		s.flags = append(s.flags, "--haproxy-map")
	}
	s.b.Serve(s.flags...)
	return s
}

func (s *soak) startLoads() {
	for _, id := range soakLoaded {
		s.loads = append(s.loads, s.b.App(id).HTTP("/").Load(2))
	}
}

func (s *soak) stopLoads() {
	for _, load := range s.loads {
		s.requests += load.Stop()
	}
	s.loads = nil
}

// round changes each app at most once, so that a balancer that misses the change still knows a live task.
func (s *soak) round() {
	fault, heal, mayRestart := "no fault", func() {}, true
	switch kind := s.IntN(16); {
	case kind < 7:
		fault, heal = s.marathonFault()
		mayRestart = false
	case kind < 11:
		fault, heal = s.machineFault()
	case kind < 13:
		s.stopLoads()
		defer s.startLoads()
		fault, heal = s.outage()
	}
	steps := []string{fault}
	for _, id := range soakLoaded {
		steps = append(steps, id+" "+s.change(id, mayRestart))
	}
	steps = append(steps, s.comeOrGo(soakPassing[s.IntN(len(soakPassing))]))
	s.t.Log(time.Now().Format("15:04:05.000"), strings.Join(steps, ", "))
	heal()
	s.converge()
}

// change replaces all tasks at once only while Marathon can tell of their successors.
func (s *soak) change(id string, mayRestart bool) string {
	tasks := s.sim.Tasks(id)
	switch choice, pick := s.IntN(4), s.IntN(12); {
	case choice == 0:
		rig.Must(s.t, s.sim.Scale(id, 1+pick%4))
		return fmt.Sprint("scaled to ", 1+pick%4)
	case choice == 1 && len(tasks) > 1:
		rig.Must(s.t, s.sim.Kill(tasks[pick%len(tasks)].ID))
		return "lost a task"
	case choice == 2 && mayRestart:
		rig.Must(s.t, s.sim.Restart(id))
		return "restarted"
	}
	return "unchanged"
}

func (s *soak) comeOrGo(id string) string {
	if _, exists := s.sim.Info(id); exists {
		tasks := s.sim.Tasks(id)
		rig.Must(s.t, s.sim.Delete(id))
		for _, task := range tasks {
			rig.Must(s.t, s.sim.EndGrace(task.ID))
		}
		return id + " deleted"
	}
	rig.Must(s.t, s.sim.Deploy(rig.WebApp(id, 1+s.IntN(2))))
	return id + " created"
}

// awaitRemoved waits until HAProxy has no server in service for a deleted app. A 503 alone
// does not show that, since servers that refuse the connection give one too.
func (s *soak) awaitRemoved(id string) {
	s.b.App(id).HTTP("/").AwaitStatus(503)
	rig.Await(s.t, "the servers of "+id+" are out", func() bool {
		response, err := s.b.Stats("/haproxy?stats;csv").Do()
		servers, unreadable := stats.Read(strings.NewReader(response.Body))
		return err == nil && unreadable == nil && !slices.ContainsFunc(servers, func(server stats.Server) bool {
			return strings.HasPrefix(server.Backend, id[1:]+"_") && server.State != stats.Maint
		})
	})
}

// converge waits until routing equals Marathon's state, and then lets the dying tasks go.
func (s *soak) converge() {
	for _, id := range slices.Concat(soakPassing, soakLoaded) {
		if _, exists := s.sim.Info(id); !exists {
			s.awaitRemoved(id)
			continue
		}
		s.b.App(id).AwaitServed()
		s.b.App(id).EndGrace()
		// A pod's successor starts when the old instance has ended. In the next round it could
		// take a port in the instant in which that is freed, before any event tells of it.
		rig.Await(s.t, "the dying tasks have ended", func() bool {
			info, _ := s.sim.Info(id)
			return !slices.ContainsFunc(info.Tasks, func(task marathonsim.Task) bool { return task.State == marathonsim.Killing })
		})
	}
}
