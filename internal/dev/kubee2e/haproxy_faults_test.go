package kubee2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func (b *haproxyFixture) setCertificates(pairs map[string]keyPair) {
	b.t.Helper()
	var certs, keys string
	for name, pair := range pairs {
		certs, keys = certs+fmt.Sprintf("%s: %q,", name, pair.cert), keys+fmt.Sprintf("%s: %q,", name, pair.key)
	}
	b.Apply("{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {" + keys + "}}")
	b.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: certificates}, data: {" + certs + "}}")
}

func (b *haproxyFixture) editTemplate(old, text string) {
	b.t.Helper()
	b.setData("config", "template", strings.Replace(b.template(), old, text, 1))
}

func (b *haproxyFixture) awaitSavedServices() (path string) {
	b.t.Helper()
	path = filepath.Join(b.stateDir, "services.json")
	testbed.Eventually(b.t, func() error {
		_, err := os.Stat(path)
		return err
	})
	return path
}

func (c controller) awaitSomeProblem(t *testing.T) {
	t.Helper()
	await(t, "kube_sync_problems is 0", "false", func() string { return fmt.Sprint(c.metric("kube_sync_problems") == "0") })
}

func occupy(t testing.TB, address string) (free func()) {
	t.Helper()
	var listener net.Listener
	testbed.Eventually(t, func() (err error) { // a killed process holds its ports for a moment
		listener, err = net.Listen("tcp", address)
		return err
	})
	free = func() { _ = listener.Close() }
	t.Cleanup(free)
	return free
}

func TestHAProxyFollowsPodsWhateverInputIsAtFault(t *testing.T) {
	for name, c := range map[string]struct {
		// spoil returns what undoes it.
		spoil func(*haproxyFixture) func()
		cause string
	}{
		"the first certificate needs a port that is taken": {func(b *haproxyFixture) func() {
			free := occupy(b.t, b.https)
			b.setCertificates(map[string]keyPair{"www": newKeyPair(b.t)})
			return free
		}, "left out certificate www: another program listens on"},
		"the services are deleted": {func(b *haproxyFixture) func() {
			b.Delete(configMap, "services")
			return func() { b.example("example.yaml", "8080", fmt.Sprint(b.port)) }
		}, "there is no ConfigMap"},
		"the only service is spoilt": {func(b *haproxyFixture) func() {
			b.service("web", `, "port": "eighty"`)
			return func() { b.service("web", `, "host": "www.example.com"`) }
		}, "eighty"},
		"a template that renames the backends fails to load": {func(b *haproxyFixture) func() {
			good := b.template()
			b.setData("config", "template", strings.ReplaceAll(good, "svc_", "new_")+"\nlisten more\n  bind unix@"+b.stateDir+"/missing/s\n")
			return func() { b.setData("config", "template", good) }
		}, "could not be applied"},
		"certificates cannot be written": {func(b *haproxyFixture) func() {
			ssl := filepath.Join(b.stateDir, "ssl")
			if err := os.RemoveAll(ssl); err != nil {
				b.t.Fatal(err)
			}
			kubetest.Write(b.t, b.stateDir, "ssl", "not a folder")
			b.setCertificates(map[string]keyPair{"www": newKeyPair(b.t)})
			return func() { _ = os.Remove(ssl) }
		}, "not a directory"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newHAProxyFixture(t)
			b.pod("a", "app: web", readiness(true))
			k := b.start()
			b.awaitWeb("a")
			stop := load(t, b.get, "a", "b")
			undo := c.spoil(b)
			k.AwaitLog(t, c.cause)
			b.pod("b", "app: web", readiness(true))
			b.awaitWeb("a", "b")
			b.Delete(pod, "a")
			b.awaitWeb("b")
			k.awaitSomeProblem(t)
			undo()
			k.awaitMetric(t, "kube_sync_problems", "0")
			stop()
		})
	}
}

func TestHAProxyFollowsPodsAfterARestartWithInputsThatItCannotRead(t *testing.T) {
	b := newHAProxyFixture(t)
	pair := newKeyPair(t)
	b.setCertificates(map[string]keyPair{"www": pair})
	b.pod("a", "app: web", readiness(true))
	c := b.start()
	b.awaitWeb("a")
	b.awaitSavedServices()
	c.stop(t)

	b.Delete(binding, "kube-sync-haproxy")
	b.logIn()
	b.Delete(pod, "a")
	b.pod("b", "app: web", readiness(true))
	c = b.start()
	c.AwaitLog(t, "keeping the last good config", "forbidden")
	b.awaitWeb("b")
	await(t, "certificate", pair.cert, func() string { return servedCert(b.https) })
	c.awaitSomeProblem(t)
}

func TestHAProxyStartsWithoutTheCertificatesWhosePortHasBeenTaken(t *testing.T) {
	// Each takes HAProxy down, and returns what lets kube-sync act again.
	for name, takeDown := range map[string]func(*haproxyFixture, controller) func() controller{
		"kube-sync is restarted": func(b *haproxyFixture, c controller) func() controller {
			c.stop(b.t)
			return func() controller { return b.launch() }
		},
		"HAProxy dies": func(b *haproxyFixture, c controller) func() controller {
			_ = syscall.Kill(c.PID(), syscall.SIGSTOP)
			b.t.Cleanup(func() { _ = syscall.Kill(c.PID(), syscall.SIGCONT) })
			kill(childrenOf(b.t, c.PID()))
			return func() controller {
				_ = syscall.Kill(c.PID(), syscall.SIGCONT)
				return c
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newHAProxyFixture(t)
			pair := newKeyPair(t)
			b.setCertificates(map[string]keyPair{"www": pair})
			b.pod("a", "app: web", readiness(true))
			c := b.start()
			b.awaitWeb("a")
			b.awaitSavedServices()
			resume := takeDown(b, c)
			free := occupy(t, b.https)
			c = resume()
			b.pod("b", "app: web", readiness(true))
			b.awaitWeb("a", "b")
			c.AwaitLog(t, "left out certificate www: another program listens on")
			free()
			await(t, "certificate", pair.cert, func() string { return servedCert(b.https) })
			c.awaitMetric(t, "kube_sync_problems", "0")
		})
	}
}

func TestHAProxyKeepsADeletedCertificateThatIsNeededAndStillRenewsOthers(t *testing.T) {
	b := newHAProxyFixture(t)
	named, first, second, address := newKeyPair(t), newKeyPair(t), newKeyPair(t), kubetest.Address(t)
	b.editTemplate("{{ quote(ssldir) }}", "{{ ssldir }}/www.pem\n  bind "+address+" ssl crt {{ ssldir }}/named.pem")
	b.setCertificates(map[string]keyPair{"www": first, "named": named})
	c := b.start()
	await(t, "certificate", first.cert, func() string { return servedCert(b.https) })

	b.setCertificates(map[string]keyPair{"www": second})
	c.AwaitLog(t, "keeping the last good certificate named")
	await(t, "renewed certificate", second.cert, func() string { return servedCert(b.https) })
	await(t, "deleted certificate", named.cert, func() string { return servedCert(address) })
	b.pod("a", "app: web", readiness(true))
	b.awaitWeb("a")
}

func TestHAProxyDrainsPodsThatAreGoneWhenNothingRenders(t *testing.T) {
	b := newHAProxyFixture(t)
	b.editTemplate("balance roundrobin", "balance roundrobin\n  {% if service.pods|length < 2 %}too-few{% endif %}")
	b.pod("a", "app: web", readiness(true))
	b.pod("b", "app: web", readiness(true))
	c := b.start()
	b.awaitWeb("a", "b")
	b.Patch(pod, "a", "status: {"+readiness(false)+"}", "status")
	b.awaitWeb("b")
	c.awaitSomeProblem(t)

	b.Patch(pod, "b", "status: {"+readiness(false)+"}", "status")
	b.awaitWeb("503")
	b.Patch(pod, "a", "status: {"+readiness(true)+"}", "status")
	b.awaitWeb("a")
	b.Patch(pod, "b", "status: {"+readiness(true)+"}", "status")
	b.awaitWeb("a", "b")
	c.awaitMetric(t, "kube_sync_problems", "0")
}

func TestHAProxyTranslatesRemovedDirectivesAndShowsTheLineOfAnError(t *testing.T) {
	b := newHAProxyFixture(t)
	b.env = append(b.env, "LB_TOKEN=t0p-s3cret-t0k3n!")
	b.editTemplate("balance roundrobin", "balance roundrobin\n  reqidel ^Host:\n  reqadd Host:\\ {{ service.name }}.inside")
	good := b.template()
	b.pod("a", "app: web", readiness(true))
	c := b.start()
	await(t, "the pod's Host", "web.inside", func() string { return get("http://"+b.http+"/?host", "www.example.com") })
	b.pod("b", "app: web", readiness(true))
	b.awaitWeb("a", "b")
	c.awaitMetric(t, reloads, "1")
	if n := c.CountLog("reqadd", "has been removed", "http-request add-header"); n != 1 {
		t.Errorf("got %d warnings of reqadd", n)
	}
	b.dry(0)

	for line, want := range map[string]string{
		"timeout bogus {{ 6 * 7 }}s":                      "timeout bogus 42s",
		"reqpass ^X-Old":                                  "conditions on the http-request rules",
		"mistake {{ env.LB_TOKEN }} {{ stats.password }}": "mistake *** ***",
	} {
		b.setData("config", "template", good+"  "+line+"\n")
		c.AwaitLog(t, "keeping to the last good template", want)
	}
	lacks(t, c.Stderr.String(), "s3cret")
}

func TestHAProxyWarnsOfVariablesThatAreSetButNotPassed(t *testing.T) {
	b := newHAProxyFixture(t)
	b.env = append(b.env, "DIRECT=hunter2", "FOR_web=hunter2", "IN_CONFIG=hunter2", "UNUSED=hunter2")
	b.editTemplate("balance roundrobin", `balance roundrobin
  # {{ env.DIRECT }} {{ env.get("FOR_" ~ service.name, "none") }} {{ env.UNSET }} $UNUSED
  http-request set-header X-A "a${IN_CONFIG}${LB_HTTP}"
  http-request set-header X-B '$UNUSED'`)
	b.pod("a", "app: web", readiness(true))
	c := b.start()
	b.pod("b", "app: web", readiness(true))
	b.awaitWeb("a", "b")
	for _, name := range []string{"DIRECT", "FOR_web", "IN_CONFIG"} {
		if n := c.CountLog("--env " + name); n != 1 {
			t.Errorf("got %d warnings of %s", n, name)
		}
	}
	lacks(t, c.Stderr.String(), "hunter2", "UNUSED", "UNSET", "LB_HTTP")
}

func TestHAProxyTakesNoReloadForAnIPv6Pod(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this system has no IPv6: %v", err)
	}
	_ = probe.Close()
	b := newHAProxyFixture(t)
	b.pod("a", "app: web", readiness(true))
	c := b.start()
	serve(t, fmt.Sprintf("[::1]:%d", b.port), "six")
	b.Apply("{apiVersion: v1, kind: Pod, metadata: {name: six, labels: {app: web}}, spec: {containers: [{name: c, image: i}]}}")
	b.Patch(pod, "six", "status: {phase: Running, podIP: '::1', "+readiness(true)+"}", "status")
	b.awaitWeb("a", "six")
	b.Delete(pod, "six")
	b.awaitWeb("a")
	c.awaitMetric(t, reloads, "1")
}

func TestHAProxyDoesNotTakeAStateFolderWithoutServicesForAnEmptyList(t *testing.T) {
	b := newHAProxyFixture(t)
	b.pod("a", "app: web", readiness(true))
	c := b.start()
	b.awaitWeb("a")
	saved := b.awaitSavedServices()
	c.stop(t)
	if err := os.Remove(saved); err != nil { // as the first release leaves it
		t.Fatal(err)
	}
	b.Delete(configMap, "services")
	c = b.start()
	stop := load(t, b.get, "a")
	c.AwaitLog(t, "there is no ConfigMap")
	b.example("example.yaml", "8080", fmt.Sprint(b.port))
	c.awaitMetric(t, "kube_sync_problems", "0")
	stop()
	lacks(t, c.Stderr.String(), "server svc_web/a")
}
