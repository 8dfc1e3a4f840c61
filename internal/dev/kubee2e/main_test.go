package kubee2e

import (
	"crypto/tls"
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/kube/cli"
)

const (
	examples = "../../../examples/kube"

	configMap  = "v1 ConfigMap"
	secret     = "v1 Secret"
	service    = "v1 Service"
	pod        = "v1 Pod"
	deployment = "apps/v1 Deployment"
	ingress    = "networking.k8s.io/v1 Ingress"
	binding    = "rbac.authorization.k8s.io/v1 RoleBinding"
	site       = "example.com/v1 Site"
)

var shared struct {
	kubetest.Cluster
	once    sync.Once
	started bool
}

// TestMain is kube-sync when the test binary is run under that name.
func TestMain(m *testing.M) {
	if os.Args[0] == "kube-sync" {
		os.Exit(cli.Main(os.Args, "test", os.Stdout, os.Stderr))
	}
	kubetest.EnterOwnNetwork("github.com/marathonlb/marathon-lb/cmd/...")
	_ = flag.Set("test.parallel", "6") // a default: these tests mostly wait
	defer shared.Stop()
	rig.Main(m)
}

// A fixture is a namespace in which one controller has the roles of its example.
type fixture struct {
	kubetest.Namespace
	t          testing.TB
	controller string
	kubeconfig string
	link       *kubetest.Link // to the API server
	flags, env []string
	dir        string // to run in
}

func newFixture(t testing.TB, controller string) *fixture {
	t.Helper()
	kubetest.Programs(t)
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	shared.once.Do(func() {
		shared.Start(t, read(t, examples, "operator/crd.yaml"))
		shared.started = true
	})
	if !shared.started {
		t.Fatal("the cluster did not start")
	}
	b := &fixture{Namespace: shared.Namespace(t), t: t, controller: controller, link: kubetest.NewLink(t, shared.Address)}
	b.example("rbac.yaml")
	b.logIn()
	return b
}

// logIn makes a kubeconfig once the roles made so far are in force.
func (b *fixture) logIn() { b.kubeconfig = b.Kubeconfig("kube-sync-"+b.controller, b.link.Address) }

// proxy returns the URL of a server that adds the controller's credentials, as `kubectl proxy` does.
func (b *fixture) proxy(modify func(*http.Response) error) string {
	b.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", b.kubeconfig)
	if err != nil {
		b.t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: shared.Address})
	proxy.ErrorLog, proxy.ModifyResponse = log.New(io.Discard, "", 0), modify
	if proxy.Transport, err = rest.TransportFor(config); err != nil {
		b.t.Fatal(err)
	}
	server := httptest.NewServer(proxy)
	b.t.Cleanup(server.Close)
	return server.URL
}

var (
	exampleNamespace = regexp.MustCompile(`(namespace"?: "?)(?:lb|shop)\b`)
	clusterBinding   = regexp.MustCompile(`(kind: ClusterRoleBinding\nmetadata:\n  name: \S+)`)
)

// example applies one of the controller's examples, moved to this namespace.
func (b *fixture) example(file string, replacements ...string) {
	b.t.Helper()
	text := exampleNamespace.ReplaceAllString(read(b.t, examples, b.controller, file), "${1}"+b.Name)
	text = clusterBinding.ReplaceAllString(text, "${1}-"+b.Name)
	b.Apply(strings.NewReplacer(replacements...).Replace(text))
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// testBinary stands in for kube-sync, unless a benchmark names the real one, which is smaller.
func testBinary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("BENCH_KUBE_SYNC"); path != "" {
		return path
	}
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// kubeSync runs the program in an environment that leads to no cluster.
func kubeSync(t testing.TB, dir string, env []string, args ...string) *kubetest.Process {
	t.Helper()
	env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}, env...)
	p := kubetest.Start(t, &exec.Cmd{Path: testBinary(t), Args: append([]string{"kube-sync"}, args...), Env: env, Dir: dir})
	t.Cleanup(func() {
		if p.CountLog("DATA RACE")+p.CountLog("panic") > 0 {
			t.Errorf("kube-sync went wrong:\n%s", &p.Stderr)
		}
	})
	return p
}

// A controller is a kube-sync with its endpoints.
type controller struct {
	*kubetest.Process
	url string
}

func (b *fixture) run(flags ...string) *kubetest.Process {
	b.t.Helper()
	args := append([]string{b.controller, "--kubeconfig", b.kubeconfig}, b.flags...)
	return kubeSync(b.t, b.dir, b.env, append(args, flags...)...)
}

// launch starts the controller, and start also waits until it is ready.
func (b *fixture) launch(flags ...string) controller {
	b.t.Helper()
	address := kubetest.Address(b.t)
	return controller{b.run(append(flags, "--listen", address)...), "http://" + address}
}

func (b *fixture) start(flags ...string) controller {
	b.t.Helper()
	c := b.launch(flags...)
	kubetest.AwaitOK(b.t, c.url+"/readyz")
	return c
}

// dry returns what a dry run prints.
func (b *fixture) dry(status int, flags ...string) string {
	b.t.Helper()
	p := b.run(append(flags, "--dry")...)
	if got := p.Wait(b.t); got != status {
		b.t.Fatalf("a dry run ended with status %d, want %d", got, status)
	}
	return p.Stdout.String()
}

func (c controller) stop(t testing.TB) {
	t.Helper()
	if status := c.Stop(t); status != 0 {
		t.Fatalf("kube-sync ended with status %d", status)
	}
}

// metric returns the value of a series, or nothing.
func (c controller) metric(series string) string {
	_, rest, _ := strings.Cut(get(c.url+"/metrics", ""), "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (c controller) awaitMetric(t testing.TB, series, want string) {
	t.Helper()
	await(t, series, want, func() string { return c.metric(series) })
}

func await(t testing.TB, what, want string, got func() string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if got := got(); got != want {
			return fmt.Errorf("%s: got %q, want %q", what, got, want)
		}
		return nil
	})
}

func contains(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func lacks(t testing.TB, text string, unwanted ...string) {
	t.Helper()
	for _, bad := range unwanted {
		if strings.Contains(text, bad) {
			t.Errorf("want no %q in:\n%s", bad, text)
		}
	}
}

// get returns the body of a good answer, and otherwise the status or the error.
func get(url, host string) string {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err.Error()
	}
	request.Host = host
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return fmt.Sprint(response.StatusCode)
	}
	return string(body)
}

// serve answers each request with a text, or to ?host with the Host header.
func serve(t testing.TB, address, text string) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("host") {
			fmt.Fprint(w, r.Host)
		} else {
			fmt.Fprint(w, text)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

// load sends requests until the returned function is called, and fails the test
// at an answer that is not among the good ones. Call it before the test ends:
// cleanups would first close the servers that were started under the load.
func load(t testing.TB, request func() string, good ...string) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			if answer := request(); !slices.Contains(good, answer) {
				t.Errorf("under load, got %q, want one of %q", answer, good)
				return
			}
			select {
			case <-done:
				return
			case <-time.After(2 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); running.Wait() })
	t.Cleanup(stop)
	return stop
}

// A keyPair is PEM text without a last line break.
type keyPair struct{ cert, key string }

func newKeyPair(t testing.TB) (pair keyPair) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pair.pem")
	if err := certs.SelfSigned(path); err != nil {
		t.Fatal(err)
	}
	for block, rest := pem.Decode([]byte(read(t, path))); block != nil; block, rest = pem.Decode(rest) {
		if text := strings.TrimSpace(string(pem.EncodeToMemory(block))); block.Type == "CERTIFICATE" {
			pair.cert = text
		} else {
			pair.key = text
		}
	}
	return pair
}

// servedCert returns the certificate that an address presents, or the error.
func servedCert(address string) string {
	conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true, ServerName: "www.example.com"})
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	block := &pem.Block{Type: "CERTIFICATE", Bytes: conn.ConnectionState().PeerCertificates[0].Raw}
	return strings.TrimSpace(string(pem.EncodeToMemory(block)))
}
