package kubee2e

import (
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

const reloads = `kube_sync_changes_total{action="reload"}`

// A haproxyFixture has the example's service "web", with no pods yet.
type haproxyFixture struct {
	*fixture
	http, https, stats string
	stateDir           string
	port, pods         int
}

func newHAProxyFixture(t testing.TB) *haproxyFixture {
	t.Helper()
	program := testbed.HAProxy(t)
	b := &haproxyFixture{fixture: newFixture(t, "haproxy"), stateDir: testbed.Dir(t), port: testbed.Port(t)}
	b.http, b.https, b.stats = kubetest.Address(t), kubetest.Address(t), kubetest.Address(t)
	b.env = []string{"LB_HTTP=" + b.http, "LB_HTTPS=" + b.https, "LB_STATS=" + b.stats}
	b.flags = []string{"--namespace", b.Name, "--state-dir", b.stateDir, "--haproxy-bin", program, "--env", "LB_*"}
	b.example("example.yaml", "8080", fmt.Sprint(b.port))
	return b
}

func readiness(ready bool) string {
	return fmt.Sprintf("conditions: [{type: Ready, status: '%s'}], containerStatuses: [{name: c, image: i, imageID: i, restartCount: 0, ready: %t}]",
		map[bool]string{true: "True", false: "False"}[ready], ready)
}

// addPod makes a pod at the next loopback address.
func (b *haproxyFixture) addPod(name, labels, status string) {
	b.t.Helper()
	b.pods++
	ip := fmt.Sprintf("127.0.%d.%d", b.pods/250, b.pods%250+1)
	b.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s}, finalizers: [a.test/keep]},
  spec: {containers: [{name: c, image: i}]}}`, name, labels))
	b.Patch(pod, name, fmt.Sprintf("status: {phase: Running, podIP: %s, %s}", ip, status), "status")
}

// pod makes a pod that answers with its name.
func (b *haproxyFixture) pod(name, labels, status string) {
	b.t.Helper()
	serve(b.t, fmt.Sprintf("127.0.0.%d:%d", b.pods+2, b.port), name) // before it can be ready
	b.addPod(name, labels, status)
}

func (b *haproxyFixture) setData(name, key, value string) {
	b.t.Helper()
	b.Patch(configMap, name, fmt.Sprintf("data: {%s: %q}", key, value))
}

func (b *haproxyFixture) service(name, more string) {
	b.t.Helper()
	b.setData("services", name, fmt.Sprintf(`{"namespace": %q, "selector": {"app": %q}, "host": "%[2]s.test", "port": %d%s}`, b.Name, name, b.port, more))
}

func (b *haproxyFixture) template() string {
	return kubetest.Text(b.Get(configMap, "config"), "data", "template")
}

func (b *haproxyFixture) get() string { return get("http://"+b.http, "www.example.com") }

// awaitPods waits until a round of requests reaches exactly these pods.
func (b *haproxyFixture) awaitPods(host string, want ...string) {
	b.t.Helper()
	await(b.t, "answers for "+host, fmt.Sprint(want), func() string {
		seen := map[string]bool{}
		for range 12 {
			seen[get("http://"+b.http, host)] = true
		}
		return fmt.Sprint(slices.Sorted(maps.Keys(seen)))
	})
}

func (b *haproxyFixture) awaitWeb(want ...string) {
	b.t.Helper()
	b.awaitPods("www.example.com", want...)
}

func (b *haproxyFixture) config() string { return read(b.t, b.stateDir, "haproxy.cfg") }

func (b *haproxyFixture) awaitConfig(text string) {
	b.t.Helper()
	await(b.t, "the config holds "+text, "true", func() string { return fmt.Sprint(strings.Contains(b.config(), text)) })
}

func TestHAProxySendsTrafficToReadyPodsAloneWithoutReloading(t *testing.T) {
	b := newHAProxyFixture(t)
	b.pod("a", "app: web", readiness(true))
	b.pod("b", "app: web, more: labels", readiness(true))
	b.pod("unready", "app: web", readiness(false))
	b.pod("gated", "app: web", strings.Replace(readiness(true), "True", "False", 1))
	b.pod("starting", "app: web", "")
	b.pod("unlabelled", "", readiness(true))
	b.pod("other", "app: other", readiness(true))
	c := b.start()
	b.awaitWeb("a", "b")

	stop := load(t, b.get, "a", "b", "c", "unready")
	b.pod("c", "app: web", readiness(true))
	b.Patch(pod, "unready", "status: {"+readiness(true)+"}", "status")
	b.awaitWeb("a", "b", "c", "unready")
	b.Patch(pod, "a", "metadata: {labels: {app: relabelled}}")
	b.awaitWeb("b", "c", "unready")
	b.Delete(pod, "b") // its finalizer keeps it terminating, and ready
	b.awaitWeb("c", "unready")
	b.Patch(pod, "unready", "status: {"+readiness(false)+"}", "status")
	b.awaitWeb("c")
	stop()
	c.awaitMetric(t, reloads, "1")
	await(t, "servers in the file", "1", func() string { return fmt.Sprint(strings.Count(b.config(), "\n  server ")) })
}

func TestHAProxyMergesABurstThatNeedsReloads(t *testing.T) {
	b := newHAProxyFixture(t)
	b.setData("config", "template", strings.Replace(b.template(), "roundrobin", "static-rr", 1))
	b.pod("a", "app: web", readiness(true))
	begun := time.Now()
	c := b.start()
	stop := load(t, b.get, "a", "b", "c", "d", "e", "f")
	for _, name := range []string{"b", "c", "d", "e", "f"} {
		b.pod(name, "app: web", readiness(true))
	}
	b.awaitWeb("a", "b", "c", "d", "e", "f")
	c.AwaitLog(t, "reload HAProxy", "static-rr")
	stop()
	c.stop(t)

	// This holds however slow the machine is.
	if n, most := c.CountLog("INFO reload HAProxy"), 1+int(time.Since(begun).Seconds()); n < 2 || n > most {
		t.Errorf("got %d reloads, want 2 to %d: one a second at most", n, most)
	}
}

func TestHAProxyKeepsTheLastGoodConfigThroughBrokenTemplatesAndARestart(t *testing.T) {
	b := newHAProxyFixture(t)
	good := b.template()
	b.pod("a", "app: web", readiness(true))
	c := b.start()
	before := b.config()
	stop := load(t, b.get, "a")
	for cause, template := range map[string]string{
		"without {% endif %}": good + "{% if true %}",
		"divide by zero":      strings.Replace(good, "{{ name }}", "{{ 1 % 0 }}", 1),
		"unknown keyword":     strings.Replace(good, "balance roundrobin", "no-such-keyword", 1),
		`has no "template"`:   "",
		"has no frontend":     "global\n  maxconn 10",
	} {
		b.setData("config", "template", template)
		c.AwaitLog(t, "keeping to the last good template", cause)
		if b.config() != before {
			t.Errorf("%s: the config changed to:\n%s", cause, b.config())
		}
	}
	stop()

	t.Log("pods are still followed, also by a controller that starts in this state")
	b.pod("b", "app: web", readiness(true))
	b.awaitWeb("a", "b")
	b.awaitConfig("server b ")
	c.Kill()
	b.Delete(pod, "a")
	b.link.Cut()
	c = b.start()
	b.awaitWeb("a", "b")
	b.link.Restore()
	b.awaitWeb("b")

	b.setData("config", "template", good+"  http-request return status 200 content-type text/plain string 'größe ☃'\n")
	b.awaitWeb("größe ☃")
	c.awaitMetric(t, "kube_sync_problems", "0")

	t.Log("so it goes when the list of services is deleted")
	b.Delete(configMap, "services")
	c.AwaitLog(t, "keeping the last good config", "/services")
	b.awaitWeb("größe ☃")
	c.stop(t)
	contains(t, b.get(), "refused")
}

func TestHAProxyLetsABadServiceCostOnlyItself(t *testing.T) {
	b := newHAProxyFixture(t)
	b.pod("a", "app: web", readiness(true))
	b.pod("p", "app: port", readiness(true))
	b.setData("services", "json", "{")
	c := b.start()
	stop := load(t, b.get, "a", "b")
	b.setData("services", "selector", `{"namespace": "x"}`)
	b.setData("services", "denied", `{"namespace": "kube-system", "selector": {}, "host": "x"}`)
	b.service("port", `, "port": "eighty"`)
	b.service("injected", `, "host": "x }\n  http-request deny #"`)
	b.service("new", "")
	b.pod("fresh", "app: new", readiness(true))
	b.pod("b", "app: web", readiness(true))
	b.awaitPods("new.test", "fresh")
	b.awaitWeb("a", "b")
	for name, cause := range map[string]string{
		"json": "read its JSON", "selector": `want a "selector"`, "denied": "may not list", "port": "eighty", "injected": "line break",
	} {
		c.AwaitLog(t, "left out service "+name, cause)
	}
	b.service("port", "")
	b.awaitPods("port.test", "p")
	stop()
}

func TestHAProxyLetsABadPodCostOnlyItself(t *testing.T) {
	b := newHAProxyFixture(t)
	b.setData("config", "template", strings.Replace(b.template(), "{{ service.port }}", "{{ service.port }} weight {{ pod.metadata.labels.w or 1 }}", 1))
	b.pod("a", "app: web", readiness(true))
	c := b.start()
	defer load(t, b.get, "a", "b", "bad")()
	b.pod("bad", "app: web, w: '9999'", readiness(true))
	c.AwaitLog(t, "left out pod "+b.Name+"/bad of service web", "weight")
	b.pod("b", "app: web", readiness(true))
	b.awaitWeb("a", "b")

	t.Log("trying it again does not disturb HAProxy")
	b.setData("config", "template", b.template()+"# again")
	b.awaitConfig("# again")
	c.awaitMetric(t, "kube_sync_reconcile_failures_total", "1")
	b.Patch(pod, "bad", "metadata: {labels: {w: '1'}}")
	b.awaitWeb("a", "b", "bad")
	c.awaitMetric(t, "kube_sync_problems", "0")
}

func TestPortThatIsTakenAfterItsCheckCostsOnlyItsOwnService(t *testing.T) {
	b := newHAProxyFixture(t)
	b.setData("config", "template", b.template()+ownFrontends)
	b.pod("a", "app: web", readiness(true))
	address := kubetest.Address(t)
	b.service("extra", fmt.Sprintf(`, "bind": %q`, address))
	c := b.start()
	b.awaitWeb("a")

	// With the controller stopped, nothing starts HAProxy again before the port is taken.
	_ = syscall.Kill(c.PID(), syscall.SIGSTOP)
	masters := childrenOf(t, c.PID())
	kill(append(childrenOf(t, masters[0]), masters...))
	var taken net.Listener
	testbed.Eventually(t, func() (err error) {
		taken, err = net.Listen("tcp", address)
		return err
	})
	defer taken.Close()
	_ = syscall.Kill(c.PID(), syscall.SIGCONT)
	c.AwaitLog(t, "left out service extra", "another program listens on")
	b.awaitWeb("a")
}

const ownFrontends = `
{% for s in services if s.bind %}
frontend own_{{ s.name }}
  bind {{ s.bind }}
  default_backend svc_web
{% endfor %}`

func TestHAProxyRetriesABusyPortAndAFailedReload(t *testing.T) {
	b := newHAProxyFixture(t)
	b.setData("config", "template", b.template()+ownFrontends)
	b.pod("a", "app: web", readiness(true))
	address := kubetest.Address(t)
	taken, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	b.service("busy", fmt.Sprintf(`, "bind": %q`, address))
	c := b.start()
	c.AwaitLog(t, "left out service busy", "another program listens on")
	b.awaitWeb("a")
	_ = taken.Close()
	await(t, "the freed port", "a", func() string { return get("http://"+address, "") })

	b.service("a-thief", fmt.Sprintf(`, "bind": %q`, address))
	c.AwaitLog(t, "left out service a-thief", "both bind")

	t.Log("a socket in a missing folder passes the check, and fails the reload")
	folder := filepath.Join(testbed.Dir(t), "later")
	b.service("socket", fmt.Sprintf(`, "bind": "unix@%s/s"`, folder))
	c.AwaitLog(t, "reload HAProxy", "will retry")
	b.pod("b", "app: web", readiness(true))
	b.awaitWeb("a", "b")
	await(t, "the file names the socket", "false", func() string { return fmt.Sprint(strings.Contains(b.config(), folder)) })
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, func() error {
		_, err := os.Stat(filepath.Join(folder, "s"))
		return err
	})
}

func TestHAProxyIsStartedAgainWhenItDies(t *testing.T) {
	b := newHAProxyFixture(t)
	b.pod("a", "app: web", readiness(true))
	c := b.start()
	b.awaitWeb("a")
	kill(childrenOf(t, c.PID()))
	c.AwaitLog(t, "HAProxy has died")
	b.pod("b", "app: web", readiness(true))
	b.awaitWeb("a", "b")
	kubetest.AwaitOK(t, c.url+"/readyz")
}

// keyFiles returns the mode and text of each file in the state folder that holds a key.
func (b *haproxyFixture) keyFiles() (files []string) {
	_ = filepath.WalkDir(b.stateDir, func(path string, entry fs.DirEntry, _ error) error {
		if text, err := os.ReadFile(path); err == nil && strings.Contains(string(text), "PRIVATE KEY") {
			if info, err := entry.Info(); err == nil {
				files = append(files, fmt.Sprintf("%s %o", entry.Name(), info.Mode()))
			}
		}
		return nil
	})
	return files
}

func TestHAProxyServesRenewsAndForgetsCertificates(t *testing.T) {
	b := newHAProxyFixture(t)
	first, second := newKeyPair(t), newKeyPair(t)
	setKey := func(key string) {
		b.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {www: %q, junk: junk}}", key))
	}
	awaitCert := func(want string) { await(t, "certificate", want, func() string { return servedCert(b.https) }) }
	awaitFiles := func(want string) { await(t, "key files", want, func() string { return fmt.Sprint(b.keyFiles()) }) }
	c := b.start()
	b.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: certificates}, data: {www: %q, junk: junk, lone: x}}", first.cert))
	setKey(first.key)
	awaitCert(first.cert)
	awaitFiles("[www.pem 600]")
	c.AwaitLog(t, "left out certificate junk", "holds no certificate")
	c.AwaitLog(t, "left out certificate lone", "no key")

	t.Log("half a renewal keeps the old pair, across a restart too")
	b.setData("certificates", "www", second.cert)
	c.AwaitLog(t, "keeping the last good certificate www")
	c.stop(t)
	c = b.start()
	c.AwaitLog(t, "keeping the last good certificate www")
	awaitCert(first.cert)
	setKey(second.key)
	awaitCert(second.cert)
	awaitFiles("[www.pem 600]")

	b.Delete(secret, "keys")
	awaitFiles("[]")
	lacks(t, c.Stderr.String(), "PRIVATE", strings.Split(second.key, "\n")[1])
}

func TestHAProxyLetsACertificateNameTooLongForAFileCostOnlyItself(t *testing.T) {
	b := newHAProxyFixture(t)
	pair, long := newKeyPair(t), strings.Repeat("n", 253)
	b.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: certificates}, data: {www: %[1]q, %[2]s: %[1]q}}", pair.cert, long))
	b.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {www: %[1]q, %[2]s: %[1]q}}", pair.key, long))
	c := b.start()
	await(t, "certificate", pair.cert, func() string { return servedCert(b.https) })
	c.AwaitLog(t, "left out certificate "+long, "at most")
}

func TestHAProxyReadsOnlyTheVariablesThatTemplatesSee(t *testing.T) {
	b := newHAProxyFixture(t)
	b.env = append(b.env, "CLOUD_TOKEN=hunter2", "LB_COLOUR=green")
	b.setData("config", "template", `defaults
  mode http
  timeout client 5s
frontend stats
  bind {{ env.LB_STATS }}
  http-request return status 200 content-type text/plain string ok
frontend web
  bind {{ env.LB_HTTP }}
  http-request return status 200 content-type text/plain string "${LB_COLOUR}[${CLOUD_TOKEN}]"
`)
	b.start()
	await(t, "what HAProxy reads", "green[]", func() string { return get("http://"+b.http, "") })
}

func TestHAProxyGivesTemplatesTheOriginalsVariablesAndNoSecrets(t *testing.T) {
	b := newHAProxyFixture(t)
	b.env = append(b.env, "CLOUD_TOKEN=hunter2")
	b.setData("config", "template", b.template()+`
# {{ env.keys()|join(' ') }} [{{ env.CLOUD_TOKEN }}] {{ services|map(attribute='name')|join(' ') }} {{ certificates|length }} {{ ssldir }}
# {% for p in services[1].pods.itervalues() %}{{ p.kind }} {{ p.metadata.labels.app }} {{ p.spec.containers[0].image }}{% endfor %} {{ services[1].selector.app }}`)
	b.service("aaa", "")
	b.pod("a", "app: web", readiness(true))
	c := b.start()
	contains(t, b.config(), "# LB_HTTP LB_HTTPS LB_STATS [] aaa web 0 "+b.stateDir+"/ssl/", "# Pod web i web")
	for _, guess := range []string{"None", ""} {
		await(t, "stats with a guessed password", "401", func() string { return get("http://stats:"+guess+"@"+b.stats, "") })
	}

	const password = "s3cret #'$x"
	b.env = append(b.env, "STATISTICS_PASSWORD="+password)
	before := b.config()
	printed := b.dry(0)
	contains(t, printed, "server a 127.0.0.2:"+strconv.Itoa(b.port), b.stateDir)
	if b.config() != before {
		t.Error("a dry run changed the running instance's config")
	}
	c.stop(t)
	c = b.start()
	kubetest.AwaitOK(t, "http://"+url.UserPassword("stats", password).String()+"@"+b.stats)
	lacks(t, printed+c.Stderr.String(), "s3cret")
}

func childrenOf(t testing.TB, parent int) (pids []int) {
	t.Helper()
	processes, err := procfs.AllProcs()
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range processes {
		if stat, err := p.Stat(); err == nil && stat.PPID == parent {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

func kill(pids []int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}
