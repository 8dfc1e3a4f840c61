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

	"github.com/google/renameio/v2"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// tempSuffix marks a folder that is being filled. The first release also gave it to a
// new file that waited to be renamed.
const tempSuffix = ".mlb-new"

func tempPath(path string) string { return hiddenBeside(path, tempSuffix) }

// Install puts the files in place, and reports whether any differed. Every new
// file is on disk before the first is renamed, and a journal lets OpenStore
// finish the renames after a crash, so the config and its maps stay together.
func (s *Store) Install(f Set) (changed bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.displaced != nil {
		return false, s.displaced
	}
	var (
		targets []string
		staged  []*renameio.PendingFile
	)
	defer func() {
		for _, file := range staged {
			_ = file.Cleanup()
		}
		for _, path := range targets {
			_ = os.RemoveAll(stagingDir(path))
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
		file, err := w.stage()
		if err != nil {
			return false, fmt.Errorf("write %s: %w", w.path, err)
		}
		staged = append(staged, file)
	}
	return s.commit(targets, staged)
}

// writes lists the config first: its rename is the likeliest to fail, and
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

// commit renames each staged file to its target. If one fails, it puts the others back.
func (s *Store) commit(targets []string, staged []*renameio.PendingFile) (changed bool, err error) {
	journal := s.statePath(journalFile)
	if len(targets) > 1 {
		if err := replaceFile(journal, []byte(strings.Join(targets, "\x00"))); err != nil {
			return false, fmt.Errorf("write %s: %w", journal, err)
		}
	}
	var replaced []oldFile
	for i, path := range targets {
		old := openOld(path)
		defer old.file.Close()
		if err = replaceError(path, staged[i].CloseAtomicallyReplace()); err != nil {
			break
		}
		replaced = append(replaced, old)
	}
	if len(replaced) > 0 {
		syncDir(targets[0])
	}
	journalErr := removeIfThere(journal) // first, or a crash would have it rename what we put back
	if err == nil {
		return len(replaced) > 0, journalErr
	}
	for _, old := range replaced {
		if undoErr := old.putBack(); undoErr != nil {
			changed, err = true, fmt.Errorf("%w; put back %s: %w", err, old.path, undoErr)
		}
	}
	return changed, errors.Join(err, journalErr)
}

func replaceError(path string, err error) error {
	switch err = problem.Cause(err); {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EBUSY):
		return fmt.Errorf("replace %s: %w; mount its folder instead of the file", path, err)
	}
	return fmt.Errorf("replace %s: %w", path, err)
}

// An oldFile is held open, so that it can still be read once it has been replaced.
type oldFile struct {
	path string
	file *os.File
	err  error // why it is not open
}

func openOld(path string) oldFile {
	file, err := os.Open(path)
	return oldFile{path, file, err}
}

func (o oldFile) putBack() error {
	if errors.Is(o.err, fs.ErrNotExist) {
		return os.Remove(o.path)
	} else if o.err != nil {
		return o.err
	}
	text, err := io.ReadAll(o.file)
	if err != nil {
		return err
	}
	return write{o.path, bytes.NewReader(text), logging.HoldsSecret(text)}.do()
}

// resume finishes the renames of an install that wrote its journal, and drops
// the new files of one that did not get that far.
func (s *Store) resume() error {
	journal, err := os.ReadFile(s.statePath(journalFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, path := range strings.FieldsFunc(string(journal), func(r rune) bool { return r == 0 }) {
		if err := os.Rename(waitingFile(path), path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("finish an interrupted install: %w", err)
		}
		syncDir(path)
		_ = os.Remove(stagingDir(path))
	}
	s.removeLeftovers()
	return removeIfThere(s.statePath(journalFile))
}

// waitingFile returns the file that was to be renamed to path. It no longer
// exists if that was done.
func waitingFile(path string) string {
	if names := namesEnding(stagingDir(path), ""); len(names) > 0 {
		return filepath.Join(stagingDir(path), names[0])
	}
	return tempPath(path)
}

func (s *Store) removeLeftovers() {
	if path, err := followLinks(s.configPath); err == nil {
		_ = os.Remove(tempPath(path))
		_ = os.RemoveAll(stagingDir(path))
	}
	for _, dir := range []string{s.Dir(), s.stateDir} {
		entries, _ := os.ReadDir(dir)
		for _, e := range entries {
			if suffix := filepath.Ext(e.Name()); suffix == tempSuffix || suffix == stagingSuffix {
				_ = os.RemoveAll(filepath.Join(dir, e.Name()))
			}
		}
	}
}
