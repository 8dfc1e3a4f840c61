package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/marathonlb/marathon-lb/internal/logging"
)

// tempSuffix marks a file that is still to be renamed. A temp file's name follows
// from its target's, so the journal only has to list the targets.
const tempSuffix = ".mlb-new"

func tempPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+tempSuffix)
}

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
	private bool
}

// Install puts the files in place, and reports whether any differed. Every new
// file is on disk before the first is renamed, and a journal lets OpenStore
// finish the renames after a crash, so the config and its maps stay together.
func (s *Store) Install(f Set) (changed bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var targets []string
	defer func() {
		for _, path := range targets {
			_ = os.Remove(tempPath(path))
		}
	}()
	for _, w := range s.writes(f) {
		if w.path, err = followLinks(w.path); err != nil {
			return false, fmt.Errorf("install the config: %w", err)
		}
		if w.isDone() {
			continue
		}
		targets = append(targets, w.path)
		if err := w.toTemp(); err != nil {
			return false, fmt.Errorf("write %s: %w", w.path, err)
		}
	}
	return s.commit(targets)
}

// writes lists the config first: it is the likeliest to refuse its rename, and
// then nothing has changed.
func (s *Store) writes(f Set) []write {
	writes := []write{{s.configPath, bytes.NewReader(f.Config), logging.HoldsSecret(f.Config)}}
	for _, m := range f.Maps {
		path := s.mapPath(m.Name)
		if _, err := os.Stat(path); err == nil || m.Text != "" || len(FindPath(f.Config, path, "")) > 0 {
			writes = append(writes, write{path: path, text: strings.NewReader(m.Text)})
		}
	}
	return writes
}

func (s *Store) commit(targets []string) (changed bool, err error) {
	if len(targets) > 1 {
		journal := s.statePath(journalFile)
		defer func() { err = errors.Join(err, removeIfThere(journal)) }()
		if err := replaceFile(journal, []byte(strings.Join(targets, "\x00"))); err != nil {
			return false, fmt.Errorf("write %s: %w", journal, err)
		}
	}
	for i, path := range targets {
		if err := os.Rename(tempPath(path), path); errors.Is(err, syscall.EBUSY) {
			return i > 0, fmt.Errorf("replace %s: %w; mount its folder instead of the file", path, err)
		} else if err != nil {
			return i > 0, fmt.Errorf("replace %s: %w", path, err)
		}
	}
	if len(targets) > 0 {
		syncDir(targets[0])
	}
	return len(targets) > 0, nil
}

// resume finishes the renames of an install that wrote its journal, and drops
// the temp files of one that did not get that far.
func (s *Store) resume() error {
	journal, err := os.ReadFile(s.statePath(journalFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, path := range strings.FieldsFunc(string(journal), func(r rune) bool { return r == 0 }) {
		if err := os.Rename(tempPath(path), path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("finish an interrupted install: %w", err)
		}
		syncDir(path)
	}
	if path, err := followLinks(s.configPath); err == nil {
		_ = os.Remove(tempPath(path))
	}
	for _, dir := range []string{filepath.Dir(s.configPath), s.stateDir} {
		for _, name := range namesEnding(dir, tempSuffix) {
			_ = os.Remove(filepath.Join(dir, name))
		}
	}
	return removeIfThere(s.statePath(journalFile))
}

// isDone reports whether the file already has the text. It closes such a file to
// other users if it has to be, and has it written anew if that is not allowed.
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

func (w write) toTemp() error {
	if err := removeIfThere(tempPath(w.path)); err != nil {
		return err
	}
	file, err := os.OpenFile(tempPath(w.path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	old, _ := os.Stat(w.path)
	if old != nil {
		// Only root may give a file away, but a member of its group may keep that.
		if owner := old.Sys().(*syscall.Stat_t); file.Chown(int(owner.Uid), int(owner.Gid)) != nil {
			_ = file.Chown(-1, int(owner.Gid))
		}
	}
	if _, err := w.text.WriteTo(file); err != nil {
		return err
	}
	return errors.Join(file.Chmod(w.mode(old)), file.Sync(), file.Close())
}

// replaceFile writes one file of our own atomically.
func replaceFile(path string, text []byte) error {
	defer os.Remove(tempPath(path))
	if err := (write{path: path, text: bytes.NewReader(text)}).toTemp(); err != nil {
		return err
	}
	if err := os.Rename(tempPath(path), path); err != nil {
		return err
	}
	syncDir(path)
	return nil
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
