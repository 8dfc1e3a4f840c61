package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/google/renameio/v2"
)

// Archive keeps the config in place, and each *.map beside it, in a numbered
// folder under archive/ in the state folder, and drops the oldest such folders.
// Files that are already the newest archive are not kept twice, so a reload that
// is retried does not push the history out.
func (s *Store) Archive() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := os.Stat(s.configPath); s.archives <= 0 || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := s.archive(); err != nil {
		return fmt.Errorf("archive the config: %w", err)
	}
	return nil
}

// ArchiveBeforeRemoval keeps the same files in archive/before-removal, where only the next mass
// removal replaces them. The reloads that follow one soon push the numbered archives out.
func (s *Store) ArchiveBeforeRemoval() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.copyTo(filepath.Join(s.statePath(archiveDir), "before-removal")); err != nil {
		return fmt.Errorf("archive the config from before the removal: %w", err)
	}
	return nil
}

func (s *Store) archivedNames() []string {
	return append(namesEnding(s.Dir(), ".map"), filepath.Base(s.configPath))
}

func (s *Store) copyTo(archive string) error {
	return replaceDir(archive, func(temp string) error {
		for _, name := range s.archivedNames() {
			if err := copyFile(filepath.Join(s.Dir(), name), filepath.Join(temp, name)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Store) archive() error {
	numbers := s.archiveNumbers()
	last := slices.Max(append(numbers, 0))
	if !slices.ContainsFunc(s.archivedNames(), func(name string) bool {
		return !sameFiles(filepath.Join(s.Dir(), name), filepath.Join(s.archivePath(last), name))
	}) {
		return nil
	}
	err := s.copyTo(s.archivePath(last + 1))
	if err != nil {
		return err
	}
	for _, old := range numbers[:max(0, len(numbers)+1-s.archives)] {
		err = errors.Join(err, os.RemoveAll(s.archivePath(old)))
	}
	return err
}

func (s *Store) archivePath(number int) string {
	return filepath.Join(s.stateDir, archiveDir, fmt.Sprintf("%06d", number))
}

func (s *Store) archiveNumbers() []int {
	entries, _ := os.ReadDir(s.statePath(archiveDir))
	var numbers []int
	for _, e := range entries {
		if n, err := strconv.Atoi(e.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// KeepRefused saves files that HAProxy refused, replacing those saved before, and
// returns the path of the config.
func (s *Store) KeepRefused(f Set) (path string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.keep(refusedDir, f); err != nil {
		return "", fmt.Errorf("keep the refused config: %w", err)
	}
	return filepath.Join(s.statePath(refusedDir), filepath.Base(s.configPath)), nil
}

// keep replaces a folder of the state folder with the files.
func (s *Store) keep(dir string, f Set) error {
	return replaceDir(s.statePath(dir), func(temp string) error {
		err := renameio.WriteFile(filepath.Join(temp, filepath.Base(s.configPath)), f.Config, 0o600)
		for _, m := range f.Maps {
			err = errors.Join(err, renameio.WriteFile(filepath.Join(temp, m.Name), []byte(m.Text), 0o600))
		}
		return err
	})
}

// replaceDir lets fill write a private folder, and renames that to path once it is complete.
func replaceDir(path string, fill func(temp string) error) error {
	temp := tempPath(path)
	defer os.RemoveAll(temp)
	if err := errors.Join(os.RemoveAll(temp), os.MkdirAll(temp, 0o700)); err != nil {
		return err
	}
	if err := fill(temp); err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.Rename(temp, path)
}

// copyFile does not make a hard link, which an edit by hand would change too.
func copyFile(from, to string) error {
	source, err := os.Open(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source) // within the kernel, and not synced
	return errors.Join(err, target.Close())
}

func sameFiles(a, b string) bool {
	x, errX := os.Open(a)
	y, errY := os.Open(b)
	defer x.Close()
	defer y.Close()
	if errX != nil || errY != nil {
		return false
	}
	sizeX, errX := x.Seek(0, io.SeekEnd)
	sizeY, errY := y.Seek(0, io.SeekEnd)
	return errX == nil && errY == nil && sizeX == sizeY && sameBytes(x, y, sizeX)
}
