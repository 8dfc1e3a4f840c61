package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func issueCertPair(t *testing.T, host string) (cert, key []byte) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: host}, DNSNames: []string{host}, NotBefore: time.Now(), NotAfter: time.Now().Add(time.Hour)}
	cert, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	rig.Must(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	rig.Must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

// issueCertFile writes a new certificate with its key, and returns the certificate.
func issueCertFile(t *testing.T, path, host string) []byte {
	t.Helper()
	cert, key := issueCertPair(t, host)
	rig.Must(t, os.WriteFile(path, slices.Concat(cert, key), 0o600))
	return cert
}

func awaitCertServed(t *testing.T, r rig.Request, cert []byte) {
	t.Helper()
	block, _ := pem.Decode(cert)
	awaitTrue(t, r.String()+" shows the certificate", func() bool { return bytes.Equal(r.Get().TLS.PeerCertificates[0].Raw, block.Bytes) })
}

func TestBadCertificatesAreSkippedAndNamed(t *testing.T) {
	t.Parallel()
	dir := testbed.Dir(t)
	good := issueCertFile(t, filepath.Join(dir, "shop.pem"), "shop.test")
	cert, _ := issueCertPair(t, "blog.test")
	_, otherKey := issueCertPair(t, "blog.test")
	rig.Must(t, os.WriteFile(filepath.Join(dir, "keyless.pem"), cert, 0o600))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "mismatched.pem"), slices.Concat(cert, otherKey), 0o600))
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.Serve(t, sim, "--ssl-certs", "/nonexistent/absent.pem,"+dir)
	awaitCertServed(t, b.HTTPS("shop.test", "/"), good)

	load := b.HTTPS("shop.test", "/").Load(2)
	addHostedApp(t, sim, b, "/blog")
	awaitCertServed(t, b.HTTPS("blog.test", "/"), issueCertFile(t, filepath.Join(dir, "keyless.pem"), "blog.test"))
	load.Stop()
	for name, why := range map[string]string{"absent.pem": "cannot be read", "keyless.pem": "no private key", "mismatched.pem": "does not belong"} {
		wantLogLines(t, b, 1, name, "is skipped", why)
	}
}

func TestManyCertificateFoldersAreServed(t *testing.T) {
	t.Parallel()
	var (
		folders []string
		last    []byte
	)
	for i := range 40 {
		folders = append(folders, testbed.Dir(t))
		last = issueCertFile(t, filepath.Join(folders[i], "site.pem"), fmt.Sprint("site", i, ".test"))
	}
	b := rig.Serve(t, rig.Marathon(t), "--ssl-certs", strings.Join(folders, ","))
	awaitCertServed(t, b.HTTPS("site39.test", "/"), last)
}

func TestRenewedCertificatesAreServed(t *testing.T) {
	t.Parallel()
	files, folder := testbed.Dir(t), testbed.Dir(t)
	shared, own := filepath.Join(files, "shop.pem"), filepath.Join(files, "own.pem")
	issueCertFile(t, shared, "shop.test")
	issueCertFile(t, own, "own.test")
	issueCertFile(t, filepath.Join(folder, "other.pem"), "other.test")
	sim := rig.Marathon(t, hostedApp("/shop", 1), hostedApp("/blog", 1), hostedApp("/own", 1, "0_SSL_CERT", own))
	b := rig.Serve(t, sim, "--ssl-certs", shared+","+folder)
	load := b.HTTPS("shop.test", "/").Load(2)
	awaitCertServed(t, b.HTTPS("shop.test", "/"), issueCertFile(t, shared, "shop.test"))
	awaitCertServed(t, b.HTTPS("blog.test", "/"), issueCertFile(t, filepath.Join(folder, "blog.pem"), "blog.test"))
	awaitCertServed(t, b.Port(rig.ServicePort(t, sim, "/own", 0), "/").OverTLS(), issueCertFile(t, own, "own.test"))
	load.Stop()
	wantLogLines(t, b, 3, "reloading: a certificate changed")
}
