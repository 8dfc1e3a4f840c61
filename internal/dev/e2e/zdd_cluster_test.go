package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
)

// A zddCluster is a Marathon with two balancers, which share their port numbers.
type zddCluster struct {
	sim       *marathonsim.Sim
	balancers []*rig.Balancer
}

func newZddCluster(t *testing.T, options marathonsim.Options, flags ...string) *zddCluster {
	t.Helper()
	options.KillGrace = time.Millisecond // a task that is killed too soon refuses connections
	s := &zddCluster{sim: rig.MarathonWith(t, options)}
	first, second := rig.New(t, s.sim), rig.New(t, s.sim)
	second.Addr, second.StatsPort = "127.0.0.2", first.StatsPort
	flags = append(flags, "--health-check", "--max-backoff", "0.2")
	s.balancers = []*rig.Balancer{first.Serve(flags...), second.Serve(flags...)}
	return s
}

// A zddGroup is one deployment group. Its zdd talks to Marathon through a
// proxy that records its writes, and fails the test if a task is killed that a balancer still uses.
type zddGroup struct {
	*zddCluster
	t        *testing.T
	name     string
	app      marathonsim.App
	marathon string
	loads    []*rig.Load

	mu     sync.Mutex
	writes []string
	// afterWrite, if set, runs when Marathon has answered a write and zdd has not heard yet.
	afterWrite func(count int)
	// mayBeBusy allows the kill of a task that is still finishing requests.
	mayBeBusy bool
	// mayBeExcluded allows a kill while a balancer has no server of the group.
	mayBeExcluded bool
}

func (s *zddCluster) group(t *testing.T, name string, instances int) *zddGroup {
	t.Helper()
	g := &zddGroup{zddCluster: &zddCluster{sim: s.sim}, t: t, name: name}
	for _, running := range s.balancers {
		g.balancers = append(g.balancers, running.For(t))
	}
	g.app = rig.WebApp("/"+name, instances, "DEPLOYMENT_GROUP", name, "DEPLOYMENT_ALT_PORT", strconv.Itoa(testbed.Port(t)))
	g.app.Ports = []marathonsim.Port{{Service: testbed.Port(t)}}
	g.app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
	target, err := url.Parse(s.sim.URL())
	rig.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	recorder := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			proxy.ServeHTTP(w, r)
			return
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		g.writes = append(g.writes, g.checkWrite(r))
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, r)
		if g.afterWrite != nil {
			g.afterWrite(len(g.writes))
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w) // zdd may be gone
	}))
	t.Cleanup(recorder.Close)
	g.marathon = recorder.URL
	return g
}

// checkWrite checks a write, and describes it.
func (g *zddGroup) checkWrite(r *http.Request) string {
	var body struct {
		ID        string
		IDs       []string
		Instances int
	}
	data, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(data))
	_ = json.Unmarshal(data, &body) // a delete has none
	colour := func(id string) string { return id[strings.LastIndexByte(id, '-')+1:] }
	forced := map[bool]string{true: " by force"}[r.URL.Query().Get("force") == "true"]
	switch {
	case r.Method == http.MethodPut:
		return fmt.Sprint("scale ", colour(r.URL.Path), " ", body.Instances, forced)
	case r.Method == http.MethodDelete:
		g.checkUnused(g.sim.Tasks(strings.TrimPrefix(r.URL.Path, "/v2/apps")))
		return "delete " + colour(r.URL.Path) + forced
	case body.ID != "":
		return fmt.Sprint("create ", colour(body.ID), " ", body.Instances, forced)
	}
	all := slices.Concat(g.sim.Tasks(g.id("blue")), g.sim.Tasks(g.id("green")))
	killed := slices.DeleteFunc(all, func(task marathonsim.Task) bool { return !slices.Contains(body.IDs, task.ID) })
	if len(killed) != len(body.IDs) {
		g.t.Errorf("a kill names tasks that are dead or not ours: %q", body.IDs)
		return "kill"
	}
	g.checkUnused(killed)
	return fmt.Sprint("kill ", colour(killed[0].AppID), " ", len(killed), forced)
}

func (g *zddGroup) checkUnused(killed []marathonsim.Task) {
	for _, b := range g.balancers {
		response, err := b.Stats("/haproxy?stats;csv").Do()
		servers, parseErr := stats.Read(strings.NewReader(response.Body))
		servers = slices.DeleteFunc(servers, func(s stats.Server) bool { return !strings.HasPrefix(s.Backend, g.name+"_") })
		if len(servers) == 0 && g.mayBeExcluded {
			continue
		}
		if !slices.ContainsFunc(servers, func(s stats.Server) bool { return s.State >= stats.Unconfirmed }) {
			g.t.Errorf("tasks are killed while nothing serves on %s: %v %v %v", b.Addr, servers, err, parseErr)
		}
		for _, task := range killed {
			for _, addr := range task.Addrs {
				for _, s := range servers {
					if strings.HasSuffix("_"+s.Name, "_"+strings.NewReplacer(".", "_", ":", "_").Replace(addr)) &&
						(s.State != stats.Maint || s.Pending > 0 && !g.mayBeBusy) {
						g.t.Errorf("%s is killed while %s has %+v", task.ID, b.Addr, s)
					}
				}
			}
		}
	}
}

func (g *zddGroup) id(colour string) string { return g.app.ID + "-" + colour }

// onWrite sets afterWrite, and counts writes from 1 again.
func (g *zddGroup) onWrite(f func(count int)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.afterWrite, g.writes = f, nil
}

// wrote checks the writes since the last call.
func (g *zddGroup) wrote(want string) {
	g.t.Helper()
	g.mu.Lock()
	defer g.mu.Unlock()
	if got := strings.Join(g.writes, ", "); got != want {
		g.t.Errorf("zdd wrote %q, want %q", got, want)
	}
	g.writes = nil
}

// launch makes the first deployment, and puts fast and slow requests on both balancers.
func (g *zddGroup) launch() *zddGroup {
	g.t.Helper()
	g.zdd("-f").exits(0)
	g.wrote(fmt.Sprint("create blue ", g.app.Instances))
	for _, b := range g.balancers {
		b.HTTP(g.name+".test", "/").AwaitTasks(g.sim.Tasks(g.id("blue"))...)
		g.loads = append(g.loads, b.HTTP(g.name+".test", "/?sleep=80ms").Load(4), b.HTTP(g.name+".test", "/").Load(1))
	}
	return g
}

// has checks how many tasks each colour has and that all of them serve. -1 stands for no app.
func (g *zddGroup) has(blue, green int) {
	g.t.Helper()
	var tasks []marathonsim.Task
	for colour, want := range map[string]int{"blue": blue, "green": green} {
		if info, exists := g.sim.Info(g.id(colour)); exists != (want >= 0) || exists && info.Instances != want {
			g.t.Fatalf("%s exists: %v, with %d instances; want %d", colour, exists, info.Instances, want)
		}
		tasks = append(tasks, g.sim.Tasks(g.id(colour))...)
	}
	for _, b := range g.balancers {
		b.HTTP(g.name+".test", "/").AwaitTasks(tasks...)
	}
}

// endsWith is like has, and then checks that no request has failed.
func (g *zddGroup) endsWith(blue, green int) {
	g.t.Helper()
	g.has(blue, green)
	for _, load := range g.loads {
		load.Stop()
	}
}

// zdd prepares a run for the group's app as it is now. Later flags win over the usual ones.
func (g *zddGroup) zdd(flags ...string) *zddRun {
	g.t.Helper()
	file := testbed.WriteFile(g.t, g.t.TempDir(), "the app.json", string(g.app.JSON()))
	args := []string{"zdd", "-j", file, "-m", g.marathon, "-s", "0.05", "-w", "50", "--syslog-socket", "/dev/null"}
	for _, b := range g.balancers {
		args = append(args, "-l", b.Stats("").URL)
	}
	return newZddRun(g.t, rig.Binary(g.t), append(args, flags...)...)
}

// zddScenarios runs scenarios one after the other on one cluster, each with a group of its own.
func zddScenarios(t *testing.T, s *zddCluster, instances int, scenarios map[string]func(*testing.T, *zddGroup)) {
	count := 0
	for name, scenario := range scenarios {
		count++
		t.Run(name, func(t *testing.T) { scenario(t, s.group(t, fmt.Sprint("app", count), instances)) })
	}
}

// holdRequests keeps a request open on each blue task, through the second balancer.
// The channel tells of the first that fails, or that none has.
func (g *zddGroup) holdRequests() (answers <-chan error, release func()) {
	gate, results := g.sim.HoldRequests(), make(chan error, 1)
	g.t.Cleanup(gate.Release)
	const requests = 24 // round robin, which the load shares, misses no task in so many
	each := make(chan error, requests)
	for range requests {
		go func() { each <- g.balancers[1].HTTP(g.name+".test", "/?"+gate.Query()).HasStatus(200) }()
	}
	rig.Must(g.t, gate.Wait(g.t.Context(), requests))
	go func() {
		var err error
		for i := 0; i < requests && err == nil; i++ {
			err = <-each
		}
		results <- err
	}()
	return results, gate.Release
}
