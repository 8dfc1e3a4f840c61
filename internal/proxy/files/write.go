package files

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

// content is a file's text, read in place: a config has many megabytes.
type content interface {
	io.ReaderAt
	io.WriterTo
	Size() int64
}

// A write is a file that is to be replaced.
type write struct {
	path    string
	text    content
	private bool // other users must not read it
}

// isDone reports whether the file already has the text. If that file must be
// private and its mode cannot be changed, it counts as not done.
func (w write) isDone() bool {
	file, err := os.Open(w.path)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() != w.text.Size() || !sameBytes(file, w.text, info.Size()) {
		return false
	}
	return w.mode(info) == info.Mode().Perm() || file.Chmod(w.mode(info)) == nil
}

func sameBytes(a, b io.ReaderAt, size int64) bool {
	const chunk = 64 << 10
	x, y := make([]byte, chunk), make([]byte, chunk)
	for at := int64(0); at < size; at += chunk {
		n, _ := a.ReadAt(x, at)
		m, _ := b.ReadAt(y, at)
		if n == 0 || !bytes.Equal(x[:n], y[:m]) {
			return false
		}
	}
	return true
}

// mode returns the permissions of the file that replaces old, which may be nil.
func (w write) mode(old fs.FileInfo) fs.FileMode {
	mode := fs.FileMode(0o644)
	if old != nil {
		mode = old.Mode().Perm()
	}
	if w.private {
		mode &^= 0o007
	}
	return mode
}

// stagingSuffix marks the folder in which a new file waits to be renamed. renameio
// gives the file a random name; the folder's name lets us find it after a crash.
const stagingSuffix = ".mlb-staging"

func stagingDir(path string) string { return hiddenBeside(path, stagingSuffix) }

func hiddenBeside(path, suffix string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+suffix)
}

// stage puts the new file on disk, with the owner and mode of the old one. The
// caller renames it, and calls os.RemoveAll on the staging folder in any case.
func (w write) stage() (*renameio.PendingFile, error) {
	dir := stagingDir(w.path)
	for _, name := range namesEnding(dir, "") { // left by a crash
		_ = os.Remove(filepath.Join(dir, name))
	}
	_ = os.Remove(dir) // if it stays, Mkdir says so
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	old, _ := os.Stat(w.path)
	file, err := renameio.NewPendingFile(w.path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(w.mode(old)))
	if err != nil {
		return nil, problem.Cause(err)
	}
	if old != nil {
		// Only root may give a file away, but a member of its group may keep that.
		if owner := old.Sys().(*syscall.Stat_t); file.Chown(int(owner.Uid), int(owner.Gid)) != nil {
			_ = file.Chown(-1, int(owner.Gid))
		}
	}
	if _, err = w.text.WriteTo(file); err == nil {
		err = file.Sync()
	}
	if err != nil {
		_ = file.Cleanup()
		return nil, problem.Cause(err)
	}
	return file, nil
}

// replaceFile writes one file of our own atomically.
func replaceFile(path string, text []byte) error {
	return write{path: path, text: bytes.NewReader(text)}.do()
}

// do replaces the file atomically.
func (w write) do() error {
	defer os.RemoveAll(stagingDir(w.path))
	file, err := w.stage()
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	defer syncDir(w.path)
	return problem.Cause(file.CloseAtomicallyReplace())
}

// syncDir makes a rename to path last, on file systems that can.
func syncDir(path string) {
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

// followLinks returns the absolute path that a symlink leads to, also when there
// is no file there yet.
func followLinks(path string) (string, error) {
	for range 40 {
		dir, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, filepath.Base(path))
		target, err := os.Readlink(path)
		if err != nil {
			return filepath.Abs(path)
		}
		path = target
		if !filepath.IsAbs(target) {
			path = filepath.Join(dir, target)
		}
	}
	return "", fmt.Errorf("%s: %w", path, syscall.ELOOP)
}
