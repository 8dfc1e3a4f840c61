package rig

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

// A Cert is a certificate and its key, both as PEM.
type Cert struct{ Certificate, Key string }

// NewCert returns a new self-signed certificate for a host name.
func NewCert(t testing.TB, host string) Cert {
	t.Helper()
	return NewCertUntil(t, time.Now().AddDate(1, 0, 0), host)
}

// NewCertUntil is NewCert with an expiry date, for any number of names.
func NewCertUntil(t testing.TB, notAfter time.Time, hosts ...string) Cert {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: hosts[0]}, DNSNames: hosts, NotAfter: notAfter}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)
	return Cert{
		Certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		Key:         string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
}

// WriteCert writes a NewCert with its key to a file.
func WriteCert(t testing.TB, path, host string) Cert {
	t.Helper()
	return NewCert(t, host).Write(t, path)
}

// Write saves the certificate and its key in one file.
func (c Cert) Write(t testing.TB, path string) Cert {
	t.Helper()
	testbed.WriteFile(t, filepath.Dir(path), filepath.Base(path), c.PEM())
	return c
}

// WriteApart saves the certificate in a file, and its key in a .key file beside it.
func (c Cert) WriteApart(t testing.TB, path string) Cert {
	t.Helper()
	testbed.WriteFile(t, filepath.Dir(path), filepath.Base(path), c.Certificate)
	testbed.WriteFile(t, filepath.Dir(path), filepath.Base(path)+".key", c.Key)
	return c
}

// PEM returns the certificate and then its key, as HAProxy reads them from one file.
func (c Cert) PEM() string { return c.Certificate + c.Key }

// WantCert checks that HAProxy presents that very certificate.
func (r Request) WantCert(cert Cert) {
	r.t.Helper()
	Must(r.t, r.presents(cert))
}

// AwaitCert waits until HAProxy presents that very certificate. Every request until then must be answered.
func (r Request) AwaitCert(cert Cert) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error { return r.presents(cert) })
}

func (r Request) presents(cert Cert) error {
	r.t.Helper()
	want, _ := pem.Decode([]byte(cert.Certificate))
	if got := r.Get().TLS.PeerCertificates[0]; !bytes.Equal(got.Raw, want.Bytes) {
		return fmt.Errorf("%s: got another certificate, for %q", r, got.DNSNames)
	}
	return nil
}

// AdminPayload sends a command with a payload to HAProxy's admin socket.
func (b *Balancer) AdminPayload(command, payload string) {
	b.t.Helper()
	_, err := socket.RunWithPayload(b.t.Context(), b.adminSocket(), command, payload)
	Must(b.t, err)
}
