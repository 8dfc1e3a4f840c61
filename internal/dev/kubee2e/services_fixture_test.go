package kubee2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

const (
	node     = "v1 Node"
	shopHost = "shop.example.com"
)

// A servicesFixture has the example's Service "web", with no pods yet. Kubernetes makes the slices.
type servicesFixture struct {
	*fixture
	// app is the Service's id in a balancer.
	app string
	// port is the one that pods call "http", unless they say otherwise.
	port int
	// held gets a channel for each request to /hold, which is answered when that is closed.
	held chan chan struct{}
}

func newServicesFixture(t testing.TB) *servicesFixture {
	t.Helper()
	kubetest.NeedOwnNetwork(t)
	b := &servicesFixture{fixture: newFixture(t, "services"), port: testbed.Port(t), held: make(chan chan struct{})}
	b.app, b.flags = "kube:/"+b.Name+"/web", []string{"--namespace", b.Name}
	b.example("example.yaml")
	b.Apply("{apiVersion: v1, kind: Node, metadata: {name: " + b.Name + "}}") // a pod on no node is in no slice
	return b
}

// A sidecar is a kube-sync with the URL that it serves on.
type sidecar struct {
	controller
	api string
}

func (b *servicesFixture) launchSidecar(flags ...string) sidecar {
	b.t.Helper()
	address := kubetest.Address(b.t)
	return sidecar{b.launch(append(flags, "--serve", address)...), "http://" + address}
}

func (b *servicesFixture) sidecar(flags ...string) sidecar {
	b.t.Helper()
	s := b.launchSidecar(flags...)
	kubetest.AwaitOK(b.t, s.url+"/readyz")
	return s
}

func (s sidecar) asCluster() string { return "--cluster=kube=" + s.api }

// balancer starts one that follows the sidecar, beside a Marathon with no apps.
func (b *servicesFixture) balancer(s sidecar, flags ...string) *rig.Balancer {
	b.t.Helper()
	lb := rig.Serve(b.t, rig.Marathon(b.t), append(flags, s.asCluster())...)
	lb.AwaitMetric(kubeStreamUp, rig.Is(1))
	return lb
}

const kubeStreamUp = `marathon_lb_cluster_event_stream_up{cluster="kube"}`

// answer serves as a task of the simulator does, until stop is called or the test ends.
func (b *servicesFixture) answer(name, ip string, port int) (stop func()) {
	b.t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, fmt.Sprint(port)))
	rig.Must(b.t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hold" {
			release := make(chan struct{})
			b.held <- release
			<-release
		}
		_ = json.NewEncoder(w).Encode(marathonsim.Echo{AppID: b.app, TaskID: name})
	})}
	go func() { _ = server.Serve(listener) }()
	stop = func() { _ = server.Close() }
	b.t.Cleanup(stop)
	return stop
}

// pod makes a ready pod of the Service that answers with its name, at the address that ends in n.
func (b *servicesFixture) pod(name string, n int) (stop func()) {
	b.t.Helper()
	stop = b.answer(name, fmt.Sprint(kubetest.PodsV4, n), b.port)
	b.addPod(name, n, "web", b.Name, fmt.Sprintf("{name: http, containerPort: %d}", b.port))
	return stop
}

func (b *servicesFixture) addPod(name string, n int, app, node, ports string) {
	b.t.Helper()
	b.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %s}},
  spec: {nodeName: %s, containers: [{name: c, image: i, ports: [%s]}]}}`, name, app, node, ports))
	b.Patch(pod, name, fmt.Sprintf(`status: {phase: Running, podIP: %[1]s%[3]d, podIPs: [{ip: %[1]s%[3]d}, {ip: "%[2]s%[3]d"}], %[4]s}`,
		kubetest.PodsV4, kubetest.PodsV6, n, readiness(true)), "status")
}

func (b *servicesFixture) setReady(name string, ready bool) {
	b.t.Helper()
	b.Patch(pod, name, "status: {"+readiness(ready)+"}", "status")
}

// end does a kubelet's part once a terminating pod has stopped.
func (b *servicesFixture) end(name string) {
	b.t.Helper()
	rig.Must(b.t, b.Client(pod).Delete(b.t.Context(), name, *metav1.NewDeleteOptions(0)))
}

func (b *servicesFixture) annotate(annotations string) {
	b.t.Helper()
	b.Patch(service, "web", "metadata: {annotations: {"+annotations+"}}")
}

// awaitAnswers waits until repeated requests reach all of these, and nothing else.
func (b *servicesFixture) awaitAnswers(r rig.Request, names ...string) {
	b.t.Helper()
	tasks := make([]marathonsim.Task, len(names))
	for i, name := range names {
		tasks[i].ID = name
	}
	testbed.Eventually(b.t, func() error { return r.Spreads(tasks...) })
}

// awaitEvents waits until the Service has that many Events whose message holds all the words.
func (b *servicesFixture) awaitEvents(want int, words ...string) {
	b.t.Helper()
	await(b.t, "Events with "+strings.Join(words, ", "), fmt.Sprint(want), func() string {
		events, err := b.Client("v1 Event").List(b.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Service,involvedObject.name=web"})
		rig.Must(b.t, err)
		count := 0
		for _, event := range events.Items {
			if testbed.ContainsAll(kubetest.Text(&event, "message"), words...) {
				count++
			}
		}
		return fmt.Sprint(count)
	})
}
