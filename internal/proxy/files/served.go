package files

import (
	"os"

	"github.com/google/renameio/v2"
)

const servedFile = "apps.json"

// ServedApps returns what SetServedApps last stored, or else fs.ErrNotExist.
func (s *Store) ServedApps() ([]byte, error) { return os.ReadFile(s.statePath(servedFile)) }

// SetServedApps stores the definitions and tasks that are served. Only we may read them,
// since labels can hold secrets. It does not hold up the other methods while it writes.
func (s *Store) SetServedApps(text []byte) error {
	s.mu.Lock()
	displaced := s.displaced
	s.mu.Unlock()
	if displaced != nil {
		return displaced
	}
	return renameio.WriteFile(s.statePath(servedFile), text, 0o600, renameio.WithTempDir(s.stateDir))
}
