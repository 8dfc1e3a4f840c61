package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// siteHash is the crypt hash of "sesame".
const siteHash = "$5$salt$OxrE/YB.T.kfQ1.N18zgYj6WnkiUTfkNCacavC5DfVC"

// A site is one balancer with many apps. In labels and hosts, ~ stands for a
// domain of its own, since grouped mode names sockets of the machine after vhosts.
type site struct {
	*rig.Balancer
	t   *testing.T
	sim *marathonsim.Sim
}

func newSite(t *testing.T) site {
	sim := rig.Marathon(t)
	return site{rig.New(t, sim), t, sim}
}

// A siteCase loads its apps, and returns what to check once they are served.
type siteCase func(s site) (check func(s site))

// runSiteCases serves all cases from one balancer for each way of routing.
func runSiteCases(t *testing.T, cases map[string]siteCase, ways ...string) {
	t.Parallel()
	flags := map[string][]string{
		"maps": {"--haproxy-map"}, "grouped": {"--group-https-by-vhost"}, "by host": {"--route-https-by-host"},
		"grouped maps": {"--group-https-by-vhost", "--haproxy-map"}, "by host maps": {"--route-https-by-host", "--haproxy-map"},
	}
	for _, way := range ways {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			s, checks := newSite(t), map[string]func(site){}
			for name, load := range cases {
				checks[name] = load(s)
			}
			s.Serve(flags[way]...)
			for name, check := range checks {
				t.Run(name, func(t *testing.T) { check(site{s.Balancer, t, s.sim}) })
			}
		})
	}
}

func (s site) host(text string) string {
	return strings.ReplaceAll(text, "~", fmt.Sprintf(".p%d.test", s.HTTPPort))
}

func (s site) app(id string, instances int, labels ...string) marathonsim.App {
	app := rig.App(id, instances, labels...)
	for key, value := range app.Labels {
		app.Labels[key] = s.host(value)
	}
	return app
}

// add loads an app with one task.
func (s site) add(id string, labels ...string) { s.load(s.app(id, 1, labels...)) }

func (s site) load(apps ...marathonsim.Definition) { s.must(s.sim.Load(apps...)) }

func (s site) must(err error) {
	s.t.Helper()
	rig.Must(s.t, err)
}

// both returns a request over HTTP and one over HTTPS.
func (s site) both(host, path string) []rig.Request {
	return []rig.Request{s.HTTP(s.host(host), path), s.HTTPS(s.host(host), path)}
}

// own returns a request to an app's first service port.
func (s site) own(id string) rig.Request { return s.Port(rig.ServicePort(s.t, s.sim, id, 0), "/") }

func (s site) get(r rig.Request) rig.Response {
	s.t.Helper()
	response, err := r.Do()
	s.must(err)
	return response
}

// routes checks that a host and path lead to an app, over HTTP and HTTPS.
func (s site) routes(host, path, id string) {
	s.t.Helper()
	for _, r := range s.both(host, path) {
		s.must(r.Reaches(id))
	}
}

// unrouted checks that a host and path lead nowhere. Grouped mode hangs up on an unknown name.
func (s site) unrouted(host, path string) {
	s.t.Helper()
	s.must(s.HTTP(s.host(host), path).HasStatus(503))
	if response, err := s.HTTPS(s.host(host), path).Do(); err == nil && response.Status != 503 {
		s.t.Errorf("https://%s%s: status %d from %q", host, path, response.Status, response.Echo.AppID)
	}
}

func (s site) refuses(r rig.Request) {
	s.t.Helper()
	if response, err := r.Do(); err == nil {
		s.t.Errorf("%s: status %d from %q, want no answer", r, response.Status, response.Echo.AppID)
	}
}

func (s site) same(what, got, want string) {
	s.t.Helper()
	if want = s.host(want); got != want {
		s.t.Errorf("%s is %q, want %q", what, got, want)
	}
}

func (s site) presents(r rig.Request, name string) {
	s.t.Helper()
	s.same("the certificate", s.get(r).TLS.PeerCertificates[0].Subject.CommonName, name)
}

// cert writes a certificate and its key for a name, and returns the file's full path.
func (s site) cert(file, name string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.must(err)
	name = s.host(name)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().AddDate(1, 0, 0)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	s.must(err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	s.must(err)
	path := filepath.Join(s.Dir, file)
	s.must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.must(os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...), 0o600))
	return path
}
