package kubetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus"
	"k8s.io/client-go/util/cert"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

const certName = "apiserver.crt"

// A Cluster is an API server with RBAC, the garbage collector and the controllers of
// Deployments and EndpointSlices. It takes seconds to start, so tests share one.
type Cluster struct {
	Address string
	Admin   *cluster.Client

	dir        string
	processes  []*Process
	namespaces atomic.Int32
}

// Programs returns the paths of the API server and the controller manager. It
// skips or fails a test if they or etcd are missing.
func Programs(t testing.TB) (apiServer, manager string) {
	t.Helper()
	testbed.Program(t, "etcd", "TEST_ETCD")
	return testbed.Program(t, "kube-apiserver", "TEST_KUBE_APISERVER"),
		testbed.Program(t, "kube-controller-manager", "TEST_KUBE_CONTROLLER_MANAGER")
}

// Start starts a cluster that outlives the test: Stop ends it, even if Start failed.
// The garbage collector takes most of a minute to notice a kind that is defined
// after its start, so definitions are given here.
func (c *Cluster) Start(t testing.TB, definitions string) {
	t.Helper()
	apiServer, manager := Programs(t)
	var err error
	if c.dir, err = os.MkdirTemp("", "mlb"); err != nil {
		t.Fatal(err)
	}
	token, etcd := rand.Text(), "http://"+Address(t)
	c.Address = Address(t)
	key := Write(t, c.dir, "sa.key", signingKey(t))
	certFile, keyFile := c.writeCertificate(t)
	c.run(t, etcdCommand(t, filepath.Join(c.dir, "etcd"), etcd))
	c.run(t, exec.Command(apiServer, "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--secure-port="+strings.TrimPrefix(c.Address, "127.0.0.1:"), "--endpoint-reconciler-type=none",
		"--tls-cert-file="+certFile, "--tls-private-key-file="+keyFile,
		"--token-auth-file="+Write(t, c.dir, "tokens", token+",admin,1,system:masters\n"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://localhost", "--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--service-cluster-ip-range=10.0.0.0/16,fd00:10::/112", "--disable-admission-plugins=ServiceAccount"))

	admin := Write(t, c.dir, "admin", c.kubeconfig(c.Address, token, "default"))
	c.connect(t, admin)
	for _, definition := range c.Apply(t, definitions) {
		c.AwaitEstablished(t, definition.GetName())
	}
	c.run(t, exec.Command(manager, "--kubeconfig="+admin, "--leader-elect=false", "--secure-port=0",
		"--controllers=garbagecollector,deployment,endpointslice", "--kube-api-qps=500", "--kube-api-burst=500"))
}

// writeCertificate does not leave that to the API server: client-go keeps what it
// first reads of the file, and a client could find it still empty.
func (c *Cluster) writeCertificate(t testing.TB) (certFile, keyFile string) {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return Write(t, c.dir, certName, string(certificate)), Write(t, c.dir, "apiserver.key", string(key))
}

func (c *Cluster) run(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	c.processes = append(c.processes, launch(t, cmd))
}

func (c *Cluster) connect(t testing.TB, kubeconfig string) {
	t.Helper()
	quiet := logrus.New()
	quiet.SetLevel(logrus.ErrorLevel)
	testbed.Eventually(t, func() (err error) {
		if c.Admin, err = cluster.Connect(cluster.Options{Kubeconfig: kubeconfig}, quiet); err == nil {
			err = c.Admin.Core.Get().AbsPath("/readyz").Do(t.Context()).Error()
		}
		if err != nil {
			return fmt.Errorf("%w\n%s", err, c.processes[1].tail())
		}
		return nil
	})
}

// Stop ends the cluster's processes and deletes its files.
func (c *Cluster) Stop() {
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	_ = os.RemoveAll(c.dir)
}

func (c *Cluster) kubeconfig(address, token, namespace string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}, {name: stranger, user: {token: wrong}}]
contexts:
  - {name: test, context: {cluster: test, user: test, namespace: %q}}
  - {name: stranger, context: {cluster: test, user: stranger}}
`, address, filepath.Join(c.dir, certName), token, namespace)
}

func signingKey(t testing.TB) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}

// Write saves a file, and returns its path.
func Write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
