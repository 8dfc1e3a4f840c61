package kubee2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestServicePodsComeAndGoWithoutAReloadOrAFailedRequest(t *testing.T) {
	b := newServicesFixture(t)
	b.Patch(service, "web", "spec: {publishNotReadyAddresses: true}")
	stopA := b.pod("a", 1)
	lb := b.balancer(b.sidecar(), "--health-check")
	shop := lb.HTTP(shopHost, "/")
	b.awaitAnswers(shop, "a")
	worker, load := lb.Worker(), shop.Load(4)

	t.Log("a pod is added, and the first turns unready and ready twice")
	stopB := b.pod("b", 2)
	for range 2 {
		b.awaitAnswers(shop, "a", "b")
		b.setReady("a", false)
		b.awaitAnswers(shop, "b")
		b.setReady("a", true)
	}
	b.awaitAnswers(shop, "a", "b")

	t.Log("a terminating pod finishes its request")
	b.setReady("b", false)
	b.awaitAnswers(shop, "a")
	finished := make(chan error, 1)
	go func() { finished <- lb.HTTP(shopHost, "/hold").HasStatus(http.StatusOK) }()
	release := <-b.held
	b.setReady("b", true)
	b.Delete(pod, "a")
	b.awaitAnswers(shop, "b")
	close(release)
	rig.Must(t, <-finished)
	load.Progress()
	stopA()

	t.Log("a new pod gets its address, before the old one has left the slice")
	b.pod("c", 1)
	b.awaitAnswers(shop, "b", "c")
	b.end("a")
	b.Delete(pod, "b")
	b.awaitAnswers(shop, "c")
	load.Stop()

	t.Log("a pod of something else gets an address")
	stopB()
	b.end("b")
	b.answer("stranger", kubetest.PodsV4+"2", b.port)
	b.addPod("stranger", 2, "other", b.Name, "")
	b.pod("d", 3)
	b.awaitAnswers(shop, "c", "d")

	t.Log("with no pod left, the balancer says so")
	b.end("c")
	b.end("d")
	lb.AwaitError(b.app, "", "cannot be reached", "no task", "cluster kube")
	shop.WantStatus(http.StatusServiceUnavailable)
	b.pod("e", 4)
	b.awaitAnswers(shop, "e")
	lb.AwaitNoError(b.app)
	if lb.Worker() != worker {
		t.Errorf("HAProxy was reloaded: %q", lb.StatusJSON().ReloadReasons())
	}

	t.Log("the Service opts out")
	b.Patch(service, "web", "metadata: {labels: {marathon-lb/expose: null}}")
	shop.AwaitStatus(http.StatusServiceUnavailable)
}

func TestServicePortsAreJoinedByName(t *testing.T) {
	b := newServicesFixture(t)
	other, admin, servicePort := testbed.Port(t), testbed.Port(t), testbed.Port(t)
	b.pod("a", 1) // it has no admin port
	b.answer("b", kubetest.PodsV4+"2", other)
	b.answer("b-admin", kubetest.PodsV4+"2", admin)
	b.addPod("b", 2, "web", b.Name, fmt.Sprintf("{name: admin, containerPort: %d}, {name: http, containerPort: %d}", admin, other))
	b.Patch(service, "web", `{metadata: {annotations: {HAPROXY_web_VHOST: null, HAPROXY_0_VHOST: `+shopHost+`}}, spec: {ports: [{port: 80, targetPort: http}]}}`)
	s, twin := b.sidecar(), b.sidecar()
	lb := b.balancer(s)
	shop := lb.HTTP(shopHost, "/")
	b.awaitAnswers(shop, "a", "b")

	t.Log("the only port gets a name, and others are put in front")
	load := shop.Load(4)
	b.Patch(service, "web", fmt.Sprintf(`{metadata: {annotations: {HAPROXY_0_VHOST: null, HAPROXY_web_VHOST: %s, HAPROXY_admin_PORT: "%d"}},
  spec: {ports: [{name: dns, port: 53, protocol: UDP}, {name: admin, port: 81, targetPort: admin}, {name: web, port: 80, targetPort: http}]}}`, shopHost, servicePort))
	b.awaitAnswers(lb.Port(servicePort, "/"), "b-admin")
	b.awaitAnswers(shop, "a", "b")
	s.AwaitLog(t, "/web with HAPROXY_0_ for HAPROXY_admin_, HAPROXY_1_ for HAPROXY_web_")

	t.Log("a mistake is one Event, though two balancers see it")
	b.annotate("HAPROXY_wbe_STICKY: 'true', secret: hush")
	s.awaitMetric(t, "kube_sync_problems", "1")
	twin.awaitMetric(t, "kube_sync_problems", "1")
	b.awaitEvents(1, "HAPROXY_wbe_STICKY is ignored", "HAPROXY_web_STICKY")
	load.Stop()
	list := get(s.api+"/v2/apps", "")
	lacks(t, list, "hush", "wbe")
	await(t, "the other balancer's list", list, func() string { return get(twin.api+"/v2/apps", "") })
	contains(t, b.dry(1), `"HAPROXY_1_VHOST": "`+shopHost+`"`)

	t.Log("a guard that names no port closes the Service")
	b.annotate("HAPROXY_wbe_STICKY: null, HAPROXY_0_BACKEND_NETWORK_ALLOWED_ACL: 127.0.0.9")
	b.awaitEvents(1, "is not served", "several ports", "HAPROXY_web_BACKEND_NETWORK_ALLOWED_ACL")
	shop.AwaitStatus(http.StatusServiceUnavailable)
	b.annotate("HAPROXY_0_BACKEND_NETWORK_ALLOWED_ACL: null")
	b.awaitAnswers(shop, "a", "b")
	s.awaitMetric(t, "kube_sync_problems", "0")
}

// The new port takes the index that the last good labels speak of.
func TestServiceWithABadEditNeverSendsItsRouteToAnotherPort(t *testing.T) {
	b := newServicesFixture(t)
	admin := testbed.Port(t)
	b.answer("admin", kubetest.PodsV4+"1", admin)
	b.pod("a", 1)
	b.Patch(service, "web", fmt.Sprintf("spec: {ports: [{name: web, port: 80, targetPort: http}, {name: admin, port: %d}]}", admin))
	lb := b.balancer(b.sidecar())
	shop := lb.HTTP(shopHost, "/")
	b.awaitAnswers(shop, "a")

	b.annotate("HAPROXY_web_BACKEND_WEIGHT: heavy")
	lb.AwaitError(b.app, "HAPROXY_0_BACKEND_WEIGHT", "heavy")
	b.awaitAnswers(shop, "a")
	b.annotate("HAPROXY_admin_VHOST: admin.test")
	lb.AwaitError(b.app, "HAPROXY_1_BACKEND_WEIGHT", "heavy")
	lb.AwaitCaughtUp()
	shop.WantStatus(http.StatusServiceUnavailable)
}

func TestManyServicesLoseTheirPodsAtOnceAndNoRemovalIsHeld(t *testing.T) {
	b := newServicesFixture(t)
	const many = 40
	for i := range many {
		b.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]},
  metadata: {name: s%d, labels: {marathon-lb/expose: "true"}, annotations: {HAPROXY_GROUP: external, HAPROXY_0_VHOST: s%[1]d.test}}}`, i))
	}
	b.pod("a", 1)
	s := b.sidecar()
	lb := b.balancer(s)
	// The balancer gets all events in one burst, and so fetches the whole list.
	inOneBurst := func(change func(), goneFromList string) {
		t.Helper()
		lb.Signal(syscall.SIGSTOP)
		change()
		rig.Await(t, "kube-sync has seen it", func() bool { return !strings.Contains(get(s.api+"/v2/apps", ""), goneFromList) })
		lb.Signal(syscall.SIGCONT)
	}
	awaitAll := func(status int) {
		t.Helper()
		for i := range many {
			lb.HTTP(fmt.Sprintf("s%d.test", i), "/").AwaitStatus(status)
		}
	}
	awaitAll(http.StatusOK)
	inOneBurst(func() { b.end("a") }, "TASK_") // its address still answers
	awaitAll(http.StatusServiceUnavailable)
	b.addPod("b", 1, "web", b.Name, fmt.Sprintf("{name: http, containerPort: %d}", b.port))
	awaitAll(http.StatusOK)
	inOneBurst(func() {
		rig.Must(t, b.Client(service).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}, b.Name)
	lb.AwaitStatusJSON("no app is left", func(s rig.StatusJSON) bool { return len(s.Services) == 0 })
}

func TestServiceOfTwoFamiliesCountsEachPodOnce(t *testing.T) {
	b := newServicesFixture(t)
	b.Patch(service, "web", "spec: {ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv4, IPv6]}")
	b.answer("a over IPv6", kubetest.PodsV6+"1", b.port)
	b.pod("a", 1)
	b.awaitAnswers(b.balancer(b.sidecar("--ip-family=IPv6")).HTTP(shopHost, "/"), "a over IPv6")
	b.awaitAnswers(b.balancer(b.sidecar()).HTTP(shopHost, "/"), "a")
}

func TestServicePodThatCannotBeReachedIsDownUntilItCan(t *testing.T) {
	b := newServicesFixture(t)
	b.addPod("deaf", 1, "web", b.Name, fmt.Sprintf("{name: http, containerPort: %d}", b.port))
	lb := b.balancer(b.sidecar("--check-interval=1s"))
	lb.AwaitStatusJSON("the pod is down", func(s rig.StatusJSON) bool {
		tasks := s.Service(b.app).Tasks
		return len(tasks) == 1 && tasks[0].HAProxy.Status == "DOWN"
	})
	b.answer("deaf", kubetest.PodsV4+"1", b.port)
	b.awaitAnswers(lb.HTTP(shopHost, "/"), "deaf")
}

func TestServiceIsReachedThroughNodePorts(t *testing.T) {
	b := newServicesFixture(t)
	b.example("rbac-node-ports.yaml")
	b.logIn()
	s := b.sidecar("--node-ports")
	b.awaitEvents(1, "no node port", "NodePort")

	port := testbed.Port(t)
	for port < 30000 { // where Kubernetes' range starts
		port = testbed.Port(t)
	}
	setReady := func(name, status string) {
		b.Patch(node, b.Name+name, "status: {conditions: [{type: Ready, status: '"+status+"'}]}", "status")
	}
	for i, name := range []string{"x", "y", "z"} { // each plays its kube-proxy
		ip := fmt.Sprint(kubetest.PodsV4, 7+i)
		b.answer(name, ip, port)
		b.Apply("{apiVersion: v1, kind: Node, metadata: {name: " + b.Name + name + "}}")
		defer b.Delete(node, b.Name+name) // all tests see it
		b.Patch(node, b.Name+name, "status: {addresses: [{type: Hostname, address: h}, {type: InternalIP, address: "+ip+"}]}", "status")
		setReady(name, "True")
	}
	b.addPod("a", 1, "web", b.Name+"x", "{name: http, containerPort: 8080}")
	b.Patch(service, "web", fmt.Sprintf("spec: {type: NodePort, ports: [{name: web, port: 80, targetPort: http, nodePort: %d}]}", port))
	lb := b.balancer(s)
	shop := lb.HTTP(shopHost, "/")
	b.awaitAnswers(shop, "x", "y", "z")
	worker, load := lb.Worker(), shop.Load(2)

	setReady("y", "Unknown")
	b.awaitAnswers(shop, "x", "z")
	setReady("y", "True")
	b.Patch(node, b.Name+"z", "metadata: {labels: {node.kubernetes.io/exclude-from-external-load-balancers: ''}}")
	b.awaitAnswers(shop, "x", "y")

	t.Log("under the policy Local, only nodes with a ready pod answer")
	b.Patch(service, "web", "spec: {externalTrafficPolicy: Local}")
	b.awaitAnswers(shop, "x")
	b.addPod("b", 2, "web", b.Name+"y", "{name: http, containerPort: 8080}")
	b.Delete(pod, "a")
	b.awaitAnswers(shop, "y")
	load.Stop()
	if lb.Worker() != worker {
		t.Errorf("HAProxy was reloaded: %q", lb.StatusJSON().ReloadReasons())
	}
}

func TestServicesAreNotListedUntilEveryWatchWorks(t *testing.T) {
	b := newServicesFixture(t)
	second := shared.Namespace(t)
	second.Apply(`{apiVersion: v1, kind: Service, spec: {clusterIP: None, ports: [{port: 80}]},
  metadata: {name: web, labels: {marathon-lb/expose: "true"}, annotations: {HAPROXY_GROUP: external, HAPROXY_0_VHOST: second.test}}}`)
	b.answer("by hand", kubetest.PodsV4+"5", b.port)
	b.pod("a", 1)
	s := b.launchSidecar("--namespace", second.Name)
	s.AwaitLog(t, "forbidden", second.Name)
	wantRefused := func() {
		t.Helper()
		for _, path := range []string{"/v2/apps", "/v2/apps/" + b.Name + "/web", "/v2/apps/no/such", "/v2/pods/::status", "/v2/events"} {
			if got := get(s.api+path, ""); got != "503" {
				t.Errorf("%s: got %q, want 503", path, got)
			}
		}
	}
	wantRefused()

	t.Log("the second namespace is allowed, and its Service gets a slice by hand")
	b.example("rbac.yaml", "namespace: "+b.Name+"\nroleRef", "namespace: "+second.Name+"\nroleRef")
	kubetest.AwaitOK(t, s.api+"/v2/apps")
	s.AwaitLog(t, second.Name+"/web", "no selector", "marathon-lb/expose=true")
	second.Apply(fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: %d}], endpoints: [{addresses: [%s5]}],
  metadata: {name: s, labels: {kubernetes.io/service-name: web, marathon-lb/expose: "true"}}}`, b.port, kubetest.PodsV4))
	lb := b.balancer(s)
	shop := lb.HTTP(shopHost, "/")
	b.awaitAnswers(lb.HTTP("second.test", "/"), "by hand")
	b.awaitAnswers(shop, "a")

	t.Log("the API server is away, and the balancer keeps what it has")
	load := shop.Load(2)
	b.link.Cut()
	lb.AwaitMetric(kubeStreamUp, rig.Is(0))
	wantRefused()
	b.pod("b", 2)
	second.Delete(service, "web")
	load.Progress()
	b.link.Restore()
	b.awaitAnswers(shop, "a", "b")
	lb.HTTP("second.test", "/").AwaitStatus(http.StatusServiceUnavailable)
	load.Stop()
	s.stop(t)
}

func TestServicesOfAllNamespacesNeedOnlyTheExamplesRole(t *testing.T) {
	b := newServicesFixture(t)
	b.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: services-` + b.Name + `},
  roleRef: {kind: ClusterRole, name: kube-sync-services}, subjects: [{kind: ServiceAccount, name: kube-sync-services, namespace: ` + b.Name + `}]}`)
	b.Apply("{apiVersion: v1, kind: Service, metadata: {name: hidden, annotations: {HAPROXY_0_VHOST: a.test}}, spec: {ports: [{port: 80}]}}")
	b.logIn()
	b.flags = nil
	p := b.run("--all-namespaces", "--dry")
	p.Wait(t) // the status depends on the Services of other tests
	contains(t, p.Stdout.String(), strings.TrimPrefix(b.app, "kube:"))
	lacks(t, p.Stdout.String(), "hidden")
}
