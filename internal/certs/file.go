package certs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// keySuffix makes the name where HAProxy looks for a key that the file itself lacks.
	keySuffix = ".key"
	// maxSize is far above any chain of certificates.
	maxSize = 1 << 20
)

// A file is the result of reading one certificate file and the key file beside it.
type file struct {
	use  string // the path to give to HAProxy, unless err is set
	cert Cert
	err  error
	sum  [sha256.Size]byte

	seen   [2]status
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

func load(path, dir string) file {
	data, err := read(path)
	if err != nil {
		return file{err: unreadable(err)}
	}
	keyData, keyErr := read(path + keySuffix)
	f := file{sum: sha256.Sum256(fmt.Appendf(nil, "%d %s%s", len(data), data, keyData))}
	b := parse(data)
	if b.key == nil && b.err == nil {
		if keyErr != nil && !errors.Is(keyErr, fs.ErrNotExist) {
			f.err = fmt.Errorf("its %s file: %w", keySuffix, unreadable(keyErr))
			return f
		}
		beside := parse(keyData)
		b.key, b.err, b.needsCopy = beside.key, beside.err, b.needsCopy || beside.needsCopy
		if b.key != nil {
			b.blocks = append(b.blocks, b.key)
		}
	}
	f.cert, f.err = b.verify()
	if f.err != nil {
		return f
	}
	f.cert.Path, f.use = path, path
	if b.needsCopy {
		id := sha256.Sum256([]byte(path))
		f.use = filepath.Join(dir, fmt.Sprintf("cleaned-%x.pem", id[:8]))
		if err := writePrivate(f.use, b.encode()); err != nil {
			f.use, f.err = "", fmt.Errorf("HAProxy cannot read it as it is saved, and no copy could be made (%w); save it as plain PEM", err)
		}
	}
	return f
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
		return nil, fmt.Errorf("larger than the limit of %d bytes", maxSize)
	}
	return data, err
}

func unreadable(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("it cannot be read (%w); check its path and permissions", err)
}
