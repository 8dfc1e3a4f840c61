package kubee2e

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

const oldShop = "/shop"

// An edge is one machine: a balancer, its kube-sync, and the requests that a front balancer sends it.
type edge struct {
	*rig.Balancer
	sidecar sidecar
	loads   []*rig.Load
}

// A migration moves the shop from a Marathon app to the example's Service.
type migration struct {
	*servicesFixture
	marathon *marathonsim.Sim
	token    string
	edges    []*edge
}

// boot starts both programs of an edge, and sends it requests from its first good health check on.
func (m *migration) boot(e *edge) {
	m.t.Helper()
	e.sidecar = m.launchSidecar()
	e.Start("sse", e.sidecar.asCluster(), "--admin-token-file", m.token, "--shutdown-delay", "1h")
	e.Stats("/_haproxy_health_check").AwaitStatus(http.StatusOK)
	e.loads = []*rig.Load{e.HTTP(shopHost, "/").Load(2), e.HTTPS(shopHost, "/").Load(1)}
}

// halt stops an edge, which gets requests until its health check fails.
func (m *migration) halt(e *edge) {
	m.t.Helper()
	e.Signal(syscall.SIGTERM)
	e.Stats("/_haproxy_health_check").AwaitStatus(http.StatusServiceUnavailable)
	e.stopLoads()
	e.Signal(syscall.SIGTERM) // ends the delay
	e.AwaitExit(0)
	e.sidecar.stop(m.t)
}

func (e *edge) stopLoads() {
	for _, load := range e.loads {
		load.Stop()
	}
	e.loads = nil
}

// shift gives the Service a share on every edge, and checks that it holds at once and took no reload.
func (m *migration) shift(percent int) {
	m.t.Helper()
	args, workers := []string{"ctl", "shift", "--app", m.app, "--percent", fmt.Sprint(percent), "--admin-token-file", m.token, "-l"}, m.workers()
	for _, e := range m.edges {
		args = append(args, e.Stats("").URL)
	}
	if out, status := rig.Run(m.t, args...); status != 0 {
		m.t.Fatalf("status %d: %s", status, out)
	}
	m.wantShare(percent)
	if !slices.Equal(m.workers(), workers) {
		m.t.Errorf("the shift to %d%% took a reload", percent)
	}
}

func (m *migration) workers() (pids []int) {
	for _, e := range m.edges {
		pids = append(pids, e.Worker())
	}
	return pids
}

// wantShare counts the Service's answers on each edge. It allows for six standard deviations.
func (m *migration) wantShare(percent int) {
	m.t.Helper()
	p, requests := float64(percent)/100, 80.0
	if percent > 0 {
		requests = max(requests, 20/p) // enough that a small share cannot miss them all
	}
	for i, e := range m.edges {
		got := map[string]float64{}
		for range int(requests) {
			got[e.HTTP(shopHost, "/").Get().Echo.AppID]++
		}
		if got[m.app]+got[oldShop] != requests || math.Abs(got[m.app]-requests*p) > 6*math.Sqrt(requests*p*(1-p)) || p > 0 && got[m.app] == 0 {
			m.t.Fatalf("edge %d: the answers came from %v, want %d%% from %s", i, got, percent, m.app)
		}
		for _, load := range e.loads {
			load.Progress()
		}
	}
}

// awaitTasks waits until every edge serves that many tasks of an app.
func (m *migration) awaitTasks(app string, want int) {
	m.t.Helper()
	for _, e := range m.edges {
		e.AwaitStatusJSON(fmt.Sprintf("%s has %d tasks in service", app, want), func(s rig.StatusJSON) bool {
			service, up := s.Service(app), 0
			for _, task := range service.Tasks {
				if task.State == "in" && task.HAProxy.Status != "" {
					up++
				}
			}
			return up == want && service.Pending == "" && service.InConfig == (want > 0)
		})
	}
}

func (m *migration) awaitStreams(series string, want float64) {
	m.t.Helper()
	for _, e := range m.edges {
		e.AwaitMetric(series, rig.Is(want))
	}
}

func TestVHostMovesFromMarathonToKubernetesAndNoRequestFails(t *testing.T) {
	m := &migration{servicesFixture: newServicesFixture(t), marathon: rig.Marathon(t, rig.App(oldShop, 2, "0_VHOST", shopHost))}
	m.token = kubetest.Write(t, t.TempDir(), "token", "a-token-for-the-orders")
	m.Patch(service, "web", "metadata: {labels: {marathon-lb/expose: null}}")
	for range 2 {
		e := &edge{Balancer: rig.New(t, m.marathon)}
		e.Addr = fmt.Sprint("127.0.19.", len(m.edges)+1) // both bind the app's service port
		m.boot(e)
		m.edges = append(m.edges, e)
	}

	t.Log("0%: the Service joins the route")
	stopA := m.pod("a", 1)
	m.Patch(service, "web", `metadata: {labels: {marathon-lb/expose: "true"}, annotations: {HAPROXY_web_TRAFFIC_PERCENT: "0"}}`)
	m.awaitTasks(m.app, 1)
	m.wantShare(0)

	t.Log("5%: Marathon goes down, and Kubernetes is still followed")
	m.shift(5)
	leader := m.marathon.Leader()
	leader.Stop()
	m.awaitStreams(rig.StreamUp, 0)
	m.pod("b", 2)
	m.awaitTasks(m.app, 2)
	m.wantShare(5)

	t.Log("50%: Marathon returns, and the API server goes away")
	m.shift(50)
	rig.Must(t, leader.Start())
	m.awaitStreams(rig.StreamUp, 1)
	m.link.Cut()
	m.awaitStreams(kubeStreamUp, 0)
	rig.Must(t, m.marathon.Scale(oldShop, 3))
	m.awaitTasks(oldShop, 3)
	m.wantShare(50)

	t.Log("an edge restarts meanwhile, and keeps the pods and the share")
	m.halt(m.edges[0])
	m.boot(m.edges[0])
	m.wantShare(50)
	m.edges[0].AwaitFollowing()
	m.wantShare(50)
	m.link.Restore()
	m.awaitStreams(kubeStreamUp, 1)

	t.Log("100%, while a pod is replaced; then all the way back, and forward again")
	m.shift(100)
	m.pod("c", 3)
	m.Delete(pod, "a")
	for _, e := range m.edges {
		m.awaitAnswers(e.HTTP(shopHost, "/"), "b", "c")
	}
	m.wantShare(100)
	stopA()
	m.end("a")
	m.shift(0)
	m.shift(100)

	t.Log("the Marathon app is scaled to 0 and deleted, and the Service takes the route as its own")
	m.annotate(`HAPROXY_web_TRAFFIC_PERCENT: "100"`)
	rig.Must(t, m.marathon.Scale(oldShop, 0))
	m.awaitTasks(oldShop, 0)
	rig.Must(t, m.marathon.Settle(t.Context()))
	rig.Must(t, m.marathon.Delete(oldShop))
	for _, e := range m.edges {
		e.AwaitStatusJSON("the app is gone", func(s rig.StatusJSON) bool { return s.Service(oldShop).App == "" })
	}
	m.wantShare(100)
	m.annotate("HAPROXY_web_TRAFFIC_PERCENT: null")
	for _, e := range m.edges {
		e.AwaitStatusJSON("no share and no problem is left", func(s rig.StatusJSON) bool {
			return len(s.Problems) == 0 && len(s.Service(m.app).Shares) == 0 && s.Service(m.app).Pending == ""
		})
	}
	m.wantShare(100)
	for _, e := range m.edges {
		e.stopLoads()
	}
}
