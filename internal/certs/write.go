package certs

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
	"time"

	"github.com/google/renameio/v2"
)

// Write saves PEM text in a file that only we can read.
func Write(path, pem string) error { return writePrivate(path, []byte(pem)) }

// SelfSigned makes a certificate and its key at path, unless a valid pair is there.
func SelfSigned(path string) error {
	if data, err := read(path); err == nil {
		c := parse(data)
		if c.key == nil {
			beside, _ := read(path + keySuffix)
			c.key = parse(beside).key
		}
		if cert, err := c.verify(); err == nil && (cert.NotAfter.IsZero() || cert.NotAfter.After(time.Now())) {
			return nil
		}
	}
	text, err := selfSigned(time.Now().AddDate(10, 0, 0))
	if err != nil {
		return fmt.Errorf("make a self-signed certificate: %w", err)
	}
	return writePrivate(path, text)
}

func selfSigned(notAfter time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		NotBefore:   time.Now().AddDate(0, 0, -1), // clients' clocks may be behind
		NotAfter:    notAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return contents{blocks: []*pem.Block{{Type: "CERTIFICATE", Bytes: cert}, {Type: "PRIVATE KEY", Bytes: der}}}.encode(), nil
}

// writePrivate replaces a file atomically with one that only we can read.
func writePrivate(path string, text []byte) error {
	if old, err := read(path); err == nil && bytes.Equal(old, text) {
		if info, err := os.Stat(path); err == nil && (info.Mode().Perm() == 0o600 || os.Chmod(path, 0o600) == nil) {
			return nil
		}
	}
	if err := replace(path, text); err != nil {
		return fmt.Errorf("write certificate %s: %w", path, err)
	}
	return nil
}

// replace does not use renameio.WriteFile, which would keep the wider mode of an old file.
func replace(path string, text []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(text); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
