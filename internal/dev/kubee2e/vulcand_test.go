package kubee2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A vulcandFixture has its own etcd, vulcand and Ingress class.
type vulcandFixture struct {
	*fixture
	etcdAddress string
	etcd        *clientv3.Client
	etcdLink    *kubetest.Link
	proxy       string
	ports       map[string]int
}

func newVulcandFixture(t *testing.T, vulcandFlags ...string) *vulcandFixture {
	t.Helper()
	b := &vulcandFixture{fixture: newFixture(t, "vulcand"), etcdAddress: kubetest.Etcd(t), ports: map[string]int{}}
	b.proxy, b.etcdLink = kubetest.Vulcand(t, b.etcdAddress, vulcandFlags...), kubetest.NewLink(t, b.etcdAddress)
	b.flags = []string{"--etcd-server", "http://" + b.etcdLink.Address, "--ingress-class", b.Name}
	var err error
	if b.etcd, err = clientv3.New(clientv3.Config{Endpoints: []string{b.etcdAddress}, Logger: zap.NewNop()}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.etcd.Close() })
	return b
}

// port returns the port of a server that answers with the service's name.
func (b *vulcandFixture) port(name string) int {
	if b.ports[name] == 0 {
		b.ports[name] = testbed.Port(b.t)
		serve(b.t, fmt.Sprint("127.0.0.1:", b.ports[name]), name)
	}
	return b.ports[name]
}

func (b *vulcandFixture) to(name string) string {
	return fmt.Sprintf("{service: {name: %s, port: {number: %d}}}", name, b.port(name))
}

func (b *vulcandFixture) rule(host, pathType, path, name string) string {
	return fmt.Sprintf("{host: %q, http: {paths: [{pathType: %s, path: %q, backend: %s}]}}", host, pathType, path, b.to(name))
}

func rules(all ...string) string { return "rules: [" + strings.Join(all, ", ") + "]" }

func (b *vulcandFixture) ingress(name string, spec ...string) {
	b.t.Helper()
	b.Apply(fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s}, spec: {ingressClassName: %s, %s}}",
		name, b.Name, strings.Join(spec, ", ")))
}

// get asks vulcand for a host and path.
func (b *vulcandFixture) get(target string) string {
	host, path, _ := strings.Cut(target, "/")
	return get("http://"+b.proxy+"/"+path, host)
}

func (b *vulcandFixture) await(target, want string) {
	b.t.Helper()
	await(b.t, target, want, func() string { return b.get(target) })
}

// keys returns each key's value and the revision that wrote it.
func (b *vulcandFixture) keys() map[string]string {
	b.t.Helper()
	answer, err := b.etcd.Get(b.t.Context(), "/", clientv3.WithPrefix())
	if err != nil {
		b.t.Fatal(err)
	}
	keys := map[string]string{}
	for _, kv := range answer.Kvs {
		keys[string(kv.Key)] = fmt.Sprintf("%s @%d", kv.Value, kv.ModRevision)
	}
	return keys
}

func (b *vulcandFixture) put(key, value string) {
	b.t.Helper()
	if _, err := b.etcd.Put(b.t.Context(), key, value); err != nil {
		b.t.Fatal(err)
	}
}

func (b *vulcandFixture) awaitKeys(want map[string]string) {
	b.t.Helper()
	await(b.t, "difference in etcd", "", func() string { return cmp.Diff(want, b.keys()) })
}

func TestVulcandServesItsExample(t *testing.T) {
	b := newVulcandFixture(t)
	b.example("example.yaml", "8080", fmt.Sprint(b.port("web")), "9000", fmt.Sprint(b.port("api")), "Name: vulcand", "Name: "+b.Name)
	url := fmt.Sprintf(`{"URL":"http://web.%s:%d"}`, b.Name, b.port("web"))
	contains(t, b.dry(0), "put /vulcand/backends/", url)
	b.awaitKeys(map[string]string{})

	b.start()
	b.await("www.example.com/", "web")
	b.await("www.example.com/api/v1", "api")
	b.await("www.example.com/?host", "www.example.com")
	contains(t, fmt.Sprint(b.keys()), url)

	t.Log("a named port follows its Service")
	b.Patch(service, "web", fmt.Sprintf("spec: {ports: [{name: http, port: %d}]}", b.port("moved")))
	b.await("www.example.com/", "moved")
}

func TestVulcandRoutesAsTheIngressSpecSays(t *testing.T) {
	b := newVulcandFixture(t)
	b.ingress("rules", "defaultBackend: "+b.to("own-default"), rules(
		b.rule("a.test", "Prefix", "/foo", "foo"),
		b.rule("a.test", "Exact", "/foo", "exact"),
		b.rule("a.test", "Prefix", "/foo/bar/", "bar"),
		b.rule("a.test", "Prefix", "/a.b+(c", "literal"),
		b.rule("a.test", "Prefix", "/größe `x\"", "escaped"),
		b.rule("root.test", "ImplementationSpecific", "", "root"),
		b.rule("root.test", "Prefix", "/API", "upper"),
		b.rule("*.wild.test", "Prefix", "/", "wild"),
		b.rule("one.wild.test", "Prefix", "/", "one"),
		b.rule("", "Prefix", "/any", "any"),
		"{host: bare.test}",
	))
	b.ingress("fallback", "defaultBackend: "+b.to("default"))
	b.start()
	expected := map[string]string{
		"a.test/foo": "exact", "a.test/foo/": "foo", "A.test:8080/foo/x?q=1": "foo",
		"a.test/foobar": "own-default", "a.test/x/foo": "own-default", "a.test/FOO": "own-default",
		"a.test/foo/bar": "bar", "a.test/foo/bar/baz": "bar", "a.test/foo/barbaz": "foo",
		"a.test/a.b+(c": "literal", "a.test/aXbb(c": "own-default", "a.test/gr%c3%b6%C3%9Fe%20%60x%22/y": "escaped",
		"root.test/": "root", "root.test/x": "root", "root.test/API/x": "upper", "root.test/any": "root",
		"x.wild.test/": "wild", "one.wild.test/": "one", "x.y.wild.test/": "default", "wild.test/": "default", "x.wildXtest/": "default",
		"other.test/any/x": "any", "a.test/any": "any", "other.test/": "default", "a.test.other/foo": "default",
		"bare.test/": "own-default",
	}
	for target, want := range expected {
		b.await(target, want)
	}
	t.Log("a vulcand that starts from these keys agrees")
	b.proxy = kubetest.Vulcand(t, b.etcdAddress)
	for target, want := range expected {
		if got := b.get(target); got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}

func TestVulcandWritesOnlyDifferencesAndDropsNoRequest(t *testing.T) {
	b := newVulcandFixture(t)
	b.ingress("a", rules(b.rule("a.test", "Prefix", "/", "shared")))
	c := b.start()
	b.await("a.test/", "shared")
	before := b.keys()
	stop := load(t, func() string { return b.get("a.test/") }, "shared", "next")

	t.Log("an edit, and a second user of the backend that goes while the controller is down")
	b.Patch(ingress, "a", "metadata: {labels: {edited: 'yes'}}")
	b.ingress("b", rules(b.rule("b.test", "Prefix", "/", "shared"), b.rule("b.test", "Prefix", "/own", "own")))
	b.await("b.test/own", "own")
	c.Kill()
	b.Delete(ingress, "b")
	b.start()
	b.await("b.test/", "404")
	b.awaitKeys(before)

	t.Log("a route moves to another backend")
	b.ingress("a", rules(b.rule("a.test", "Prefix", "/", "next")))
	b.await("a.test/", "next")
	stop()
	b.Delete(ingress, "a")
	b.awaitKeys(map[string]string{})
}

func TestVulcandLeavesOtherKeysAloneAndRepairsItsOwn(t *testing.T) {
	b := newVulcandFixture(t)
	b.put("/vulcand/backends/kube-sync-mine/backend", `{"Type":"http"}`)
	b.put("/vulcand/backends/kube-sync-mine/servers/s", fmt.Sprintf(`{"URL":"http://127.0.0.1:%d"}`, b.port("theirs")))
	b.put("/vulcand/frontends/f/frontend", `{"Type":"http","BackendId":"kube-sync-mine","Route":"Host(\"theirs.test\")"}`)
	b.put("/vulcand/hosts/theirs.test/host", `{"Name":"theirs.test"}`)
	theirs := b.keys()
	b.ingress("all", "defaultBackend: "+b.to("ours"))
	b.start()
	b.await("x.test/", "ours")
	b.await("theirs.test/", "theirs")

	all := slices.Sorted(maps.Keys(b.keys()))
	frontend := all[slices.IndexFunc(all, func(key string) bool { return strings.HasPrefix(key, "/vulcand/frontends/kube-sync-") })]
	value, _, _ := strings.Cut(b.keys()[frontend], " @")
	b.put(frontend, "damaged")
	await(t, frontend, value, func() string { return strings.Split(b.keys()[frontend], " @")[0] })

	b.Delete(ingress, "all")
	b.awaitKeys(theirs)
}

func TestVulcandStartsFromWhatOthersAddedToARouteThatIsGone(t *testing.T) {
	b := newVulcandFixture(t)
	b.ingress("gone", rules(b.rule("gone.test", "Prefix", "/", "gone")))
	b.start()
	b.await("gone.test/", "gone")
	var theirs []string
	for key := range b.keys() {
		if base, ok := strings.CutSuffix(key, "/frontend"); ok {
			theirs = append(theirs, base+"/middlewares/limit")
			b.put(base+"/middlewares/limit", `{"Type":"connlimit","Middleware":{"Connections":9,"Variable":"client.ip"}}`)
		} else if base, ok := strings.CutSuffix(key, "/backend"); ok {
			theirs = append(theirs, base+"/servers/extra")
			b.put(base+"/servers/extra", fmt.Sprintf(`{"URL":"http://127.0.0.1:%d"}`, b.port("gone")))
		}
	}
	b.Delete(ingress, "gone")
	slices.Sort(theirs)
	await(t, "keys", fmt.Sprint(theirs), func() string { return fmt.Sprint(slices.Sorted(maps.Keys(b.keys()))) })

	b.ingress("new", rules(b.rule("new.test", "Prefix", "/", "new")))
	b.await("new.test/", "new")
	b.proxy = kubetest.Vulcand(t, b.etcdAddress)
	b.await("new.test/", "new")
}

func TestVulcandLeavesOutOnlyWhatIsBadOrNotItsClass(t *testing.T) {
	b := newVulcandFixture(t)
	b.ingress("a", rules(b.rule("a.test", "Prefix", "/", "first")))
	b.ingress("b", rules(
		b.rule("a.test", "Prefix", "/", "second"),
		"{host: named.test, http: {paths: [{pathType: Prefix, path: /, backend: {service: {name: nowhere, port: {name: http}}}}]}}",
		"{host: bucket.test, http: {paths: [{pathType: Prefix, path: /, backend: {resource: {kind: Bucket, name: b}}}]}}",
		b.rule("b.test", "Prefix", "/", "second"),
	), "tls: [{secretName: pair}]")
	for name, class := range map[string]string{"annotated": b.Name, "other": "other", "none": ""} {
		b.Apply(fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, annotations: {kubernetes.io/ingress.class: %q}}, spec: {%s}}",
			name, class, rules(b.rule(name+".test", "Prefix", "/", name))))
	}
	b.dry(1)
	c := b.start()
	for target, want := range map[string]string{"a.test/": "first", "b.test/": "second", "annotated.test/": "annotated"} {
		b.await(target, want)
	}
	lacks(t, fmt.Sprint(b.keys()), "other.test", "none.test", "named.test", "bucket.test")
	for _, cause := range []string{"/a had it first", "no service nowhere", "resource backend", "--seal-key-file"} {
		c.AwaitLog(t, "ingress "+b.Name+"/b", cause)
	}
	c.awaitMetric(t, "kube_sync_problems", "4")

	t.Log("the second takes over a route that the first gives up")
	defer load(t, func() string { return b.get("a.test/") }, "first", "second")()
	b.Delete(ingress, "a")
	b.await("a.test/", "second")
	if n := c.CountLog("no service nowhere"); n != 1 {
		t.Errorf("one problem was logged %d times", n)
	}
}

func TestVulcandLetsNoIngressOutgrowEtcd(t *testing.T) {
	b := newVulcandFixture(t)
	b.ingress("huge", rules(b.rule("huge.test", "Prefix", "/"+strings.Repeat("<", 150_000), "a")))
	var long []string // each fits into a transaction, but not all together
	for i := range 24 {
		long = append(long, b.rule(fmt.Sprint(i, ".test"), "Prefix", "/"+strings.Repeat("|", 4000), "a"))
	}
	b.ingress("long", rules(long...))
	b.ingress("good", rules(b.rule("good.test", "Prefix", "/", "good")))
	c := b.start()
	c.awaitMetric(t, `kube_sync_changes_total{action="put"}`, "29") // 25 frontends, and 2 backends with a server each
	b.await("good.test/", "good")
	c.AwaitLog(t, "ingress "+b.Name+"/huge", "at most")
}

func TestVulcandSurvivesOutagesOfEtcdAndTheAPIServer(t *testing.T) {
	b := newVulcandFixture(t)
	b.etcdLink.Cut()
	b.ingress("a", rules(b.rule("a.test", "Prefix", "/", "a")))
	c := b.launch("--etcd-mutation-timeout", "1s")
	c.AwaitLog(t, "from etcd", "will retry")
	await(t, "readiness", "503", func() string { return get(c.url+"/readyz", "") })
	kubetest.AwaitOK(t, c.url+"/healthz")
	b.etcdLink.Restore()
	b.await("a.test/", "a")

	b.link.Cut()
	b.Delete(ingress, "a")
	var many []string // more than one transaction holds
	for i := range 140 {
		many = append(many, b.rule("b.test", "Exact", fmt.Sprint("/", i), "b"))
	}
	b.ingress("b", rules(many...))
	c.AwaitLog(t, "cannot reach the API server")
	b.await("a.test/", "a")
	b.link.Restore()
	b.await("a.test/", "404")
	await(t, "keys", "142", func() string { return fmt.Sprint(len(b.keys())) })
	b.await("b.test/139", "b")
}

func TestVulcandServesAndRenewsCertificates(t *testing.T) {
	seal := strings.Repeat("0f", 32)
	b := newVulcandFixture(t, "-sealKey="+seal)
	b.example("rbac-tls.yaml")
	b.logIn()
	https := kubetest.Address(t)
	setPair := func(pair keyPair) {
		b.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: pair}, stringData: {tls.crt: %q, tls.key: %q}}", pair.cert, pair.key))
	}
	first, second := newKeyPair(t), newKeyPair(t)
	setPair(first)
	b.ingress("www", rules(b.rule("www.example.com", "Prefix", "/", "web")), "tls: [{secretName: pair}]")
	c := b.start("--seal-key-file", kubetest.Write(t, t.TempDir(), "seal", seal+"\n"))
	b.await("www.example.com/", "web")
	b.put("/vulcand/listeners/https", fmt.Sprintf(`{"Protocol":"https","Address":{"Network":"tcp","Address":%q}}`, https))
	await(t, "certificate", first.cert, func() string { return servedCert(https) })

	setPair(second)
	await(t, "certificate", second.cert, func() string { return servedCert(https) })
	setPair(keyPair{first.cert, second.key})
	c.AwaitLog(t, "ingress "+b.Name+"/www", "does not match")

	t.Log("the last good certificate outlasts a restart, and its Secret")
	c.stop(t)
	b.Delete(secret, "pair")
	b.ingress("later", rules(b.rule("later.test", "Prefix", "/", "web")))
	b.start("--seal-key-file", kubetest.Write(t, t.TempDir(), "seal", seal))
	b.await("later.test/", "web")
	if got := servedCert(https); got != second.cert {
		t.Errorf("got the certificate %s", got)
	}
	b.Delete(ingress, "www")
	await(t, "the host's key", "", func() string { return b.keys()["/vulcand/hosts/www.example.com/host"] })
	lacks(t, c.Stderr.String(), seal, "secretbox", "PRIVATE")
	if n := c.CountLog("put /vulcand/hosts/www.example.com/host"); n != 2 {
		t.Errorf("two certificates were written %d times", n)
	}
}

func TestVulcandTakesTheFlagsOfKube2vulcand(t *testing.T) {
	b := newVulcandFixture(t)
	b.ingress("a", "defaultBackend: "+b.to("a"))
	b.link.Cut()
	kubeSync(t, "", []string{"MASTER=" + shared.Address}, append([]string{"vulcand",
		"--kubecfg-file=" + b.kubeconfig, "--kube-master-url=https://${MASTER}", "--etcd-mutation-timeout=10s",
		"-v=2", "--logtostderr", "--alsologtostderr=false", "--stderrthreshold", "INFO", "--log_dir=logs", "--log-backtrace-at=:0",
		"--vmodule=a=1", "--log-flush-frequency=5s"}, b.flags...)...)
	b.await("a.test/", "a")
}

func TestVulcandServesSeveralClassesAndTheDefault(t *testing.T) {
	b := newVulcandFixture(t)
	const class = "networking.k8s.io/v1 IngressClass"
	second := b.Name + "-second"
	for _, name := range []string{"first", "second", "none"} {
		b.ingress(name, rules(b.rule(name+".class.test", "Prefix", "/", name)))
	}
	b.Patch(ingress, "second", "spec: {ingressClassName: "+second+"}")
	b.Patch(ingress, "none", "spec: {ingressClassName: null}")
	c := b.start("--ingress-class", second)
	b.await("first.class.test/", "first")
	b.await("second.class.test/", "second")
	b.await("none.class.test/", "404")

	b.Apply(fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: kube-sync/vulcand},
  metadata: {name: %s, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}}`, second))
	b.await("none.class.test/", "none")

	t.Log("without the flag, a default class is served if it names this controller")
	c.stop(t)
	b.flags = b.flags[:2]
	b.start()
	b.await("first.class.test/", "404")
	b.await("second.class.test/", "second")
	b.Delete(class, second)
	b.await("second.class.test/", "404")
	b.await("none.class.test/", "none")
}

func TestVulcandUsesTheTargetPortOfAHeadlessService(t *testing.T) {
	b := newVulcandFixture(t)
	b.Apply(fmt.Sprintf(`
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None,
 ports: [{name: a, port: %[1]d, targetPort: %[2]d}, {name: b, port: %[3]d, targetPort: web}, {name: udp, protocol: UDP, port: %[1]d, targetPort: %[3]d}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: virtual}, spec: {ports: [{port: %[4]d, targetPort: %[2]d}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{name: b, port: %[5]d}],
 metadata: {name: s, labels: {kubernetes.io/service-name: headless, service.kubernetes.io/headless: ""}}}`,
		b.port("headless"), b.port("target"), b.port("other"), b.port("virtual"), b.port("container")))
	byName := func(port string) string {
		return fmt.Sprintf("{host: %[1]s.test, http: {paths: [{pathType: Prefix, path: /, backend: {service: {name: headless, port: {name: %[1]s}}}}]}}", port)
	}
	b.ingress("a", rules(b.rule("number.test", "Prefix", "/", "headless"), b.rule("virtual.test", "Prefix", "/", "virtual"), byName("a"), byName("b")))
	b.start()
	for host, want := range map[string]string{"number.test": "target", "a.test": "target", "b.test": "container", "virtual.test": "virtual"} {
		b.await(host+"/", want)
	}
}

func TestVulcandWorksWithTheRolesOfTheFirstRelease(t *testing.T) {
	b := newVulcandFixture(t)
	b.Delete("rbac.authorization.k8s.io/v1 ClusterRoleBinding", "kube-sync-vulcand-"+b.Name)
	b.grant("networking.k8s.io", "ingresses")
	b.grant("", "services")
	b.ingress("a", rules(b.rule("a.test", "Prefix", "/", "a")))
	c := b.start()
	b.await("a.test/", "a")
	c.AwaitLog(t, "allow kube-sync to list and watch ingressclasses")
}

func TestVulcandWarnsOnceOfAPathThatLooksLikeARegularExpression(t *testing.T) {
	b := newVulcandFixture(t)
	b.ingress("a", rules(b.rule("a.test", "ImplementationSpecific", "/api/.*", "a"), b.rule("a.test", "Prefix", "/v1.0/c++", "a")))
	c := b.start()
	c.AwaitLog(t, "ingress "+b.Name+"/a", `"/api/.*"`, "regular expression")
	b.ingress("b", rules(b.rule("b.test", "Prefix", "/", "b")))
	b.await("b.test/", "b")
	b.await("a.test/api/.*", "a")
	if n := c.CountLog("regular expression"); n != 1 {
		t.Errorf("got %d warnings", n)
	}
}
