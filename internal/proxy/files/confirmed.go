package files

import (
	"fmt"
	"path/filepath"
)

// confirmedDir holds the files that HAProxy last loaded, while those in place are pending.
const confirmedDir = "confirmed"

// KeepConfirmed saves the files that HAProxy runs, before others take their place.
// SetPending(false) drops them.
func (s *Store) KeepConfirmed(f Set) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.keep(confirmedDir, f); err != nil {
		return fmt.Errorf("keep a copy of the running config: %w", err)
	}
	return nil
}

// LoadConfirmed is Load for what KeepConfirmed has saved.
func (s *Store) LoadConfirmed(mapNames ...string) (Set, error) {
	return s.load(filepath.Join(s.statePath(confirmedDir), filepath.Base(s.configPath)), mapNames)
}
