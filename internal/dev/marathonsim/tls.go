package marathonsim

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// An authority signs the certificates of nodes and tasks.
type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newAuthority() (*authority, error) {
	return issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "marathon-sim CA"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
}

// issue makes a key and its certificate, which signs itself if parent is nil.
func issue(template *x509.Certificate, parent *authority) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make a key: %w", err)
	}
	if parent == nil {
		parent = &authority{cert: template, key: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, parent.cert, &key.PublicKey, parent.key)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate: %w", err)
	}
	cert, err := x509.ParseCertificate(der)
	return &authority{cert: cert, key: key}, err
}

// listen opens a port, which speaks TLS if secure is set.
func (a *authority) listen(addr netip.AddrPort, secure bool, alpn ...string) (net.Listener, error) {
	if !secure {
		return net.Listen("tcp", addr.String())
	}
	config, err := a.serverConfig(addr.Addr())
	if err != nil {
		return nil, err
	}
	config.NextProtos = alpn
	return tls.Listen("tcp", addr.String(), config)
}

func (a *authority) serverConfig(ip netip.Addr) (*tls.Config, error) {
	leaf, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "marathon"}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{ip.AsSlice()},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a)
	if err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.cert.Raw}, PrivateKey: leaf.key}}}, nil
}

// CAPEM returns the certificate that signs those of nodes and tasks.
func (s *Sim) CAPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.ca.cert.Raw})
}
