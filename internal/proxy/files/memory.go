package files

import "os"

const memoryFile = "memory.json"

// Memory returns what SetMemory last stored, or else fs.ErrNotExist.
func (s *Store) Memory() ([]byte, error) { return os.ReadFile(s.statePath(memoryFile)) }

// SetMemory stores what the caller has to know after a restart.
func (s *Store) SetMemory(text []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.displaced != nil {
		return s.displaced
	}
	return replaceFile(s.statePath(memoryFile), text)
}
