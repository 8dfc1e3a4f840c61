package certs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	// keySuffix makes the name where HAProxy looks for a key that the file itself lacks.
	keySuffix = ".key"
	// maxSize is far above any chain of certificates.
	maxSize = 1 << 20
)

var errTooLarge = fmt.Errorf("larger than the limit of %d bytes", maxSize)

// A Fingerprint stands for some content.
type Fingerprint [sha256.Size]byte

// A file is the result of reading one certificate file and those beside it that complete it.
type file struct {
	cert        Cert
	pem         Secret // standard PEM with the key, unless err is set
	err         error
	deleted     bool
	needsCopy   bool
	fingerprint Fingerprint

	seen [4]status
	// stable is set if reading again is of no use until the status changes.
	stable bool
}

// status is what stat says of a file. It follows symlinks, so a swapped link shows as a new inode.
type status struct {
	device, inode     uint64
	size              int64
	modified, changed syscall.Timespec
}

func statusOf(path string) status {
	var s syscall.Stat_t
	if syscall.Stat(path, &s) != nil {
		return status{}
	}
	return status{s.Dev, s.Ino, s.Size, s.Mtim, s.Ctim}
}

// stable reports whether another write would change the status. File times are coarse,
// so a file that has just changed can change again and look the same.
func (s status) stable() bool { return time.Since(time.Unix(s.changed.Unix())) > 2*time.Second }

// loadIfChanged returns the earlier result unless the file may have changed since.
func (k kind) loadIfChanged(path string, earlier file) file {
	key, issuer := companions(path)
	seen := [4]status{statusOf(path), statusOf(path + keySuffix), statusOf(key), statusOf(issuer)}
	if earlier.stable && earlier.seen == seen {
		return earlier
	}
	stable := !slices.ContainsFunc(seen[:], func(s status) bool { return !s.stable() })
	f := k.load(path)
	_, ioFailed := errors.AsType[syscall.Errno](f.err) // that can pass with no change to the file
	f.seen, f.stable = seen, stable && !ioFailed
	return f
}

func load(path string) file {
	data, err := read(path)
	if err != nil {
		return failed(unreadable(err), errors.Is(err, fs.ErrNotExist) && isDeleted(path))
	}
	c, keyPath, issuerPath := parse(data), path+keySuffix, ""
	if key, issuer := companions(path); key != "" && c.key == nil && isDeleted(keyPath) {
		keyPath, issuerPath, c.needsCopy = key, issuer, true
	}
	keyData, keyErr := read(keyPath)
	if issuerPath != "" && len(c.blocks) == 1 { // lego --no-bundle leaves the chain out
		chain, err := read(issuerPath)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return failed(fmt.Errorf("its %s file: %w", legoIssuer, unreadable(err)), false)
		}
		issuers := parse(chain)
		c.blocks, c.err, data = append(c.blocks, issuers.blocks...), issuers.err, append(data, chain...)
	}
	if c.key == nil && c.err == nil {
		if keyErr != nil && !errors.Is(keyErr, fs.ErrNotExist) {
			return failed(fmt.Errorf("its key file %s: %w", filepath.Base(keyPath), unreadable(keyErr)), false)
		}
		beside := parse(keyData)
		c.key, c.err, c.needsCopy = beside.key, beside.err, c.needsCopy || beside.needsCopy
		if c.key != nil {
			c.blocks = append(c.blocks, c.key)
		}
	}
	f := file{needsCopy: c.needsCopy, fingerprint: sha256.Sum256(fmt.Appendf(nil, "%d %s%s", len(data), data, keyData))}
	if f.cert, f.err = c.verify(); f.err == nil {
		f.cert.Path, f.pem = path, Secret(c.encode())
	}
	return f
}

// failed is the result for a file whose content is not known.
func failed(err error, deleted bool) file {
	return file{err: err, deleted: deleted, fingerprint: sha256.Sum256(fmt.Append(nil, err, deleted))}
}

func read(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a named pipe would wait for a writer
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if len(data) > maxSize {
		return nil, errTooLarge
	}
	return data, err
}

func unreadable(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("it cannot be read (%w); check its path and permissions", err)
}
