// Package files keeps the config and maps that HAProxy runs from, and the state folder.
package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// What the state folder holds.
const (
	lockFile    = "lock"
	formatFile  = "format"
	pendingFile = "pending"
	journalFile = "journal"
	archiveDir  = "archive"
	refusedDir  = "refused"

	format = 1
)

// ErrLocked means that another instance has the state folder.
var ErrLocked = errors.New("another instance is using it")

// A Set is a config and its maps. The maps lie beside the config, which names
// them as <folder of the config>/<name of the map>.
type Set struct {
	Config []byte
	Maps   []conf.Map
}

// A Store keeps the files that HAProxy runs from, and their history. It is safe
// for concurrent use.
type Store struct {
	configPath, stateDir string
	archives             int
	mode                 fs.FileMode // of the state folder

	mu   sync.Mutex
	lock *flock.Flock
	// displaced is set while another instance has the folder, which it took after ours was deleted.
	displaced error
}

// OpenStore creates the folders, locks the state folder until Close, and
// finishes or drops an install that a crash interrupted.
func OpenStore(configPath, stateDir string, archives int) (*Store, error) {
	s := &Store{configPath: configPath, stateDir: stateDir, archives: archives, mode: 0o755}
	if err := s.claim(); err != nil {
		return nil, err
	}
	if info, err := os.Stat(stateDir); err == nil {
		s.mode = info.Mode().Perm()
	}
	err := s.checkFormat()
	if err == nil {
		err = s.resume()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("state folder %s: %w", stateDir, err), s.Close())
	}
	return s, nil
}

// claim creates the folders, and locks the state folder unless we still hold its lock.
func (s *Store) claim() error {
	err := os.MkdirAll(filepath.Dir(s.stateDir), 0o755)
	if err == nil {
		err = os.MkdirAll(s.stateDir, s.mode)
	}
	if err != nil {
		return fmt.Errorf("create the state folder: %w; name a writable one with --state-dir", err)
	}
	if err := os.MkdirAll(s.Dir(), 0o755); err != nil {
		return fmt.Errorf("create the config's folder: %w; name a writable place with --haproxy-config", err)
	}
	if s.holdsLock() {
		return nil
	}
	lock := flock.New(s.statePath(lockFile))
	if locked, err := lock.TryLock(); err != nil {
		return fmt.Errorf("lock the state folder: %w; name a writable one with --state-dir", err)
	} else if !locked {
		return fmt.Errorf("state folder %s: %w; stop that one, or give this one its own --state-dir", s.stateDir, ErrLocked)
	}
	if s.lock != nil {
		_ = s.lock.Unlock()              // its file is gone
		_ = os.Chmod(s.stateDir, s.mode) // saving an archive may have made the folder first
	}
	s.lock = lock
	return nil
}

// holdsLock reports whether the file that we have locked is still the folder's.
func (s *Store) holdsLock() bool {
	if s.lock == nil {
		return false
	}
	held, _ := s.lock.Stat()
	now, _ := os.Stat(s.statePath(lockFile))
	return os.SameFile(held, now)
}

// Lost returns the paths that OpenStore made and that someone has deleted since.
func (s *Store) Lost() (paths []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range []string{s.stateDir, s.Dir(), s.statePath(formatFile)} {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			paths = append(paths, path)
		}
	}
	if !s.holdsLock() {
		paths = append(paths, s.statePath(lockFile))
	}
	return paths
}

// Restore makes again what is Lost. If another instance has taken the folder meanwhile,
// the store leaves its config alone until a later Restore succeeds.
func (s *Store) Restore() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.displaced = nil
	if err := s.claim(); errors.Is(err, ErrLocked) {
		s.displaced = err
		return err
	} else if err != nil {
		return err
	}
	return s.checkFormat()
}

// Dir returns the folder of the config and its maps.
func (s *Store) Dir() string { return filepath.Dir(s.configPath) }

// Close releases the state folder. A second call does nothing.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lock.Unlock()
}

func (s *Store) checkFormat() error {
	path := s.statePath(formatFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return replaceFile(path, fmt.Appendln(nil, format))
	} else if err != nil {
		return err
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return fmt.Errorf("%s holds no format number; remove it, or use another --state-dir", path)
	}
	if found > format {
		return fmt.Errorf("a newer release left it in format %d, and this one reads format %d; upgrade, or use another --state-dir", found, format)
	}
	return nil
}

// Load returns the config in place with the named maps. A missing map is empty.
// Without a config the error is fs.ErrNotExist.
func (s *Store) Load(mapNames ...string) (Set, error) { return s.load(s.configPath, mapNames) }

func (s *Store) load(configPath string, mapNames []string) (Set, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	config, err := os.ReadFile(configPath)
	if err != nil {
		return Set{}, fmt.Errorf("load the config: %w", err)
	}
	f := Set{Config: config}
	for _, name := range mapNames {
		text, err := os.ReadFile(filepath.Join(filepath.Dir(configPath), name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Set{}, fmt.Errorf("load a map: %w", err)
		}
		f.Maps = append(f.Maps, conf.Map{Name: name, Text: string(text)})
	}
	return f, nil
}

// SetPending records whether the files in place still wait to be confirmed as
// loaded. The mark survives a restart.
func (s *Store) SetPending(pending bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.displaced != nil {
		return s.displaced
	}
	path := s.statePath(pendingFile)
	var err error
	if pending {
		err = os.WriteFile(path, nil, 0o600)
		syncDir(path)
	} else {
		err = errors.Join(removeIfThere(path), os.RemoveAll(s.statePath(confirmedDir)))
	}
	if err != nil {
		return fmt.Errorf("record whether a reload is due: %w", err)
	}
	return nil
}

// Pending reports what SetPending last recorded.
func (s *Store) Pending() bool {
	_, err := os.Stat(s.statePath(pendingFile))
	return err == nil
}

func (s *Store) statePath(name string) string { return filepath.Join(s.stateDir, name) }

func (s *Store) mapPath(name string) string { return filepath.Join(filepath.Dir(s.configPath), name) }

// namesEnding lists the files of a folder that have a suffix. Unlike a glob, it
// takes the folder's own name literally.
func namesEnding(dir, suffix string) []string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, e := range entries {
		if !e.IsDir() && strings.HasSuffix(e.Name(), suffix) {
			names = append(names, e.Name())
		}
	}
	return names
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
