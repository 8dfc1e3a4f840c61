package acme

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/marathonlb/marathon-lb/internal/certs"
)

// A folder holds:
//
//	account.key
//	AUTHORITY/HOST.pem    the chain and its key
//	AUTHORITY/HOST.json   the failures since
//	AUTHORITY/lock        held by the balancer that is ordering
//
// Each authority has its own, so that a certificate from a staging server is not served after the switch.
type folder struct {
	root, dir string
	key       crypto.Signer
	keyPEM    []byte

	mu sync.Mutex
	// files has the last reading of each file by its name. It stands while the folder cannot be read.
	files map[string]reading
}

const (
	keyFile        = "account.key"
	certSuffix     = ".pem"
	failuresSuffix = ".json"
)

// A record is what the folder holds for one host. leaf is nil without a certificate.
type record struct {
	certificate
	failures failures
}

type certificate struct {
	leaf *x509.Certificate
	pem  []byte
}

// A reading fills the part of a record that one file holds.
type reading struct {
	info fs.FileInfo
	record
}

func openFolder(root, directory string) (*folder, error) {
	authority, err := url.Parse(directory)
	if err != nil {
		return nil, fmt.Errorf("--acme-directory: %w", err)
	}
	f := &folder{root: root, dir: filepath.Join(root, strings.NewReplacer(":", "_", "[", "", "]", "").Replace(authority.Host))}
	if _, f.keyPEM, err = newKey(); err != nil {
		return nil, err
	}
	if err = errors.Join(os.MkdirAll(f.dir, 0o700), f.offerKey()); err == nil {
		f.keyPEM, err = os.ReadFile(f.keyPath())
	}
	if err != nil {
		return nil, fmt.Errorf("keep the ACME account key: %w; name a folder that you can write to in --acme-dir", err)
	}
	if f.key = certs.ParseKey(f.keyPEM); f.key == nil {
		return nil, fmt.Errorf("%s holds no private key; put back the one of the account, or delete the file to get a new account", f.keyPath())
	}
	return f, nil
}

func (f *folder) keyPath() string             { return filepath.Join(f.root, keyFile) }
func (f *folder) certPath(host string) string { return filepath.Join(f.dir, host+certSuffix) }

// offerKey saves the key unless there is one. Of balancers that start together, the first wins.
func (f *folder) offerKey() error {
	if _, err := os.Lstat(f.keyPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	offer := f.keyPath() + "." + rand.Text()
	defer os.Remove(offer)
	if err := certs.Write(offer, string(f.keyPEM)); err != nil {
		return err
	}
	if err := os.Link(offer, f.keyPath()); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// restore makes a deleted folder again from memory. It waits for the folder around it, whose owner knows which mode that needs.
func (f *folder) restore() error {
	if _, err := os.Stat(f.dir); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if _, err := os.Stat(filepath.Dir(f.root)); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	err := errors.Join(os.MkdirAll(f.dir, 0o700), f.offerKey())
	for name, r := range f.files {
		if r.leaf != nil {
			err = errors.Join(err, certs.Write(filepath.Join(f.dir, name), string(r.pem)))
		}
	}
	return err
}

// read returns the records by host. It parses only the files that have changed.
func (f *folder) read() map[string]record {
	f.mu.Lock()
	defer f.mu.Unlock()
	if entries, err := os.ReadDir(f.dir); err == nil {
		files := make(map[string]reading, len(entries))
		for _, entry := range entries {
			if name := entry.Name(); !strings.HasPrefix(name, ".") { // one that is being written
				files[name] = readIfChanged(filepath.Join(f.dir, name), f.files[name])
			}
		}
		f.files = files
	}
	records := make(map[string]record, len(f.files))
	for name := range f.files {
		host := strings.TrimSuffix(name, filepath.Ext(name))
		records[host] = record{f.files[host+certSuffix].certificate, f.files[host+failuresSuffix].failures}
	}
	return records
}

// readIfChanged keeps the earlier reading of a file that cannot be read. A damaged one counts as missing.
func readIfChanged(path string, earlier reading) reading {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || os.SameFile(info, earlier.info) && info.ModTime().Equal(earlier.info.ModTime()) {
		return earlier
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return earlier
	}
	r := reading{info: info}
	switch filepath.Ext(path) {
	case certSuffix:
		r.certificate, _ = parseCertificate(text)
	case failuresSuffix:
		_ = json.Unmarshal(text, &r.failures)
	}
	return r
}

func parseCertificate(text []byte) (certificate, error) {
	pair, err := tls.X509KeyPair(text, text)
	return certificate{pair.Leaf, text}, err
}

func (f *folder) save(host string, pem []byte) error {
	return certs.Write(f.certPath(host), string(pem))
}

func (f *folder) setFailures(host string, failed failures) error {
	path := filepath.Join(f.dir, host+failuresSuffix)
	if failed == (failures{}) {
		return os.RemoveAll(path)
	}
	text, err := json.MarshalIndent(failed, "", "  ")
	if err != nil {
		return err
	}
	return certs.Write(path, string(text)+"\n")
}

// tryLock returns nil if another balancer has the lock.
func (f *folder) tryLock() (unlock func(), err error) {
	lock := flock.New(filepath.Join(f.dir, "lock"))
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil // it goes with the process at the latest
}

func newKey() (crypto.Signer, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
