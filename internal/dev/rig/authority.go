package rig

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// An Authority is Pebble, an ACME server for tests, with a name server that sends every name
// to 127.0.0.1. Balancers reach it through a proxy, which counts their orders and can fail.
type Authority struct {
	// Flags have a balancer use it.
	Flags []string
	// Down makes it answer 502.
	Down atomic.Bool

	t                 testing.TB
	client            *http.Client
	management, names string
	orders            atomic.Int32
}

// AuthorityOptions change what Pebble does.
type AuthorityOptions struct {
	// Life is that of its certificates: 90 days if zero.
	Life time.Duration
	// NoAdvice hides that it can say when to renew.
	NoAdvice bool
	Refuses  []string
}

// NewAuthority starts one that sends its challenges to an HTTP port.
func NewAuthority(t testing.TB, httpPort int, o AuthorityOptions) *Authority {
	t.Helper()
	address := func() string { return fmt.Sprint("127.0.0.1:", testbed.Port(t)) }
	dir, pebble, dns := testbed.Dir(t), address(), address()
	insecure := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	a := &Authority{t: t, client: &http.Client{Transport: insecure}, management: address(), names: address()}

	cert := filepath.Join(dir, "pebble.pem")
	WriteCert(t, cert, "pebble.test")
	refuses, err := json.Marshal(o.Refuses)
	Must(t, err)
	config := testbed.WriteFile(t, dir, "pebble.json", fmt.Sprintf(`{"pebble": {"listenAddress": %q, "managementListenAddress": %q,
		"certificate": %[3]q, "privateKey": %[3]q, "httpPort": %d, "keyAlgorithm": "ecdsa", "domainBlocklist": %s,
		"profiles": {"default": {"validityPeriod": %d}}}}`, pebble, a.management, cert, httpPort, refuses, int(o.Life.Seconds())))
	runUntilTheEnd(t, testbed.Program(t, "pebble-challtestsrv", "TEST_PEBBLE_CHALLTESTSRV"), "-dnsserver", dns, "-management", a.names,
		"-defaultIPv4", "127.0.0.1", "-defaultIPv6", "", "-http01", "", "-https01", "", "-tlsalpn01", "", "-doh", "")
	runUntilTheEnd(t, testbed.Program(t, "pebble", "TEST_PEBBLE"), "-config", config, "-dnsserver", dns)
	for _, address := range []string{pebble, dns, a.management, a.names} {
		awaitListener(t, address)
	}

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: pebble}) // it keeps the Host, from which Pebble makes its URLs
	if proxy.Transport = insecure; o.NoAdvice {
		proxy.ModifyResponse = hideAdvice
	}
	front := httptest.NewTLSServer(a.watch(proxy))
	t.Cleanup(front.Close)
	a.Flags = []string{"--acme-email", "ops@example.test", "--acme-directory", front.URL + "/dir",
		"--acme-ca-cert", testbed.WriteFile(t, dir, "ca.pem", certPEM(front.Certificate()))}
	return a
}

func runUntilTheEnd(t testing.TB, program string, args ...string) {
	t.Helper()
	cmd, output := exec.Command(program, args...), &testbed.Output{}
	cmd.Env = []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=0", "PEBBLE_WFE_NONCEREJECT=0"}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s:\n%s", program, output)
		}
	})
}

func awaitListener(t testing.TB, address string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (a *Authority) watch(pebble http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.Down.Load() {
			http.Error(w, "out of order", http.StatusBadGateway)
			return
		}
		if r.URL.Path == "/order-plz" {
			a.orders.Add(1)
		}
		pebble.ServeHTTP(w, r)
	})
}

// hideAdvice keeps the length of the body.
func hideAdvice(response *http.Response) error {
	body, err := io.ReadAll(response.Body)
	response.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(`"renewalInfo"`), []byte(`"notOnOffer!"`), 1)))
	return err
}

func certPEM(cert *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}))
}

// Orders counts those that it has got.
func (a *Authority) Orders() int { return int(a.orders.Load()) }

func (a *Authority) call(method, url, body string) []byte {
	a.t.Helper()
	request, err := http.NewRequestWithContext(a.t.Context(), method, url, strings.NewReader(body))
	Must(a.t, err)
	response, err := a.client.Do(request)
	Must(a.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		a.t.Fatalf("%s: %s: %s (%v)", url, response.Status, text, err)
	}
	return text
}

// Resolve sends the challenges for a host to another loopback address.
func (a *Authority) Resolve(host, addr string) {
	a.t.Helper()
	a.call(http.MethodPost, "http://"+a.names+"/add-a", fmt.Sprintf(`{"host": %q, "addresses": [%q]}`, host, addr))
}

// AdviseRenewal has it say that a certificate's time to be renewed has come.
func (a *Authority) AdviseRenewal(cert *x509.Certificate) {
	a.t.Helper()
	window := `{"suggestedWindow": {"start": "2020-01-01T00:00:00Z", "end": "2020-01-02T00:00:00Z"}}`
	a.call(http.MethodPost, "https://"+a.management+"/set-renewal-info/", fmt.Sprintf(`{"certificate": %q, "ariResponse": %q}`, certPEM(cert), window))
}

// Verify returns the certificate that a request gets, or an error unless that is the authority's, with its chain, for that name.
func (a *Authority) Verify(r Request) (*x509.Certificate, error) {
	a.t.Helper()
	chain := r.Get().TLS.PeerCertificates
	options := x509.VerifyOptions{DNSName: r.SNI, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM(a.call(http.MethodGet, "https://"+a.management+"/roots/0", ""))
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	return chain[0], err
}

// AwaitCert waits until Verify passes with another certificate than old, which may be nil.
func (a *Authority) AwaitCert(r Request, old *x509.Certificate) (cert *x509.Certificate) {
	a.t.Helper()
	testbed.Eventually(a.t, func() (err error) {
		if cert, err = a.Verify(r); err == nil && cert.Equal(old) {
			return fmt.Errorf("%s still gets the old certificate", r)
		}
		return err
	})
	return cert
}
