package files

import (
	"bytes"
	"os"
)

// A Record is a file in the state folder that holds what the caller has to know after a restart.
type Record struct {
	Name  string
	store *Store
}

// Record returns the record with that file name.
func (s *Store) Record(name string) Record { return Record{name, s} }

// Read returns what was last written, or else fs.ErrNotExist.
func (r Record) Read() ([]byte, error) { return os.ReadFile(r.store.statePath(r.Name)) }

// Write replaces the text. Other users cannot read it, since labels can hold secrets.
// It does not hold up the store, and must not run twice at once for one name.
func (r Record) Write(text []byte) error {
	r.store.mu.Lock()
	displaced := r.store.displaced
	r.store.mu.Unlock()
	if displaced != nil {
		return displaced
	}
	w := write{path: r.store.statePath(r.Name), text: bytes.NewReader(text), private: true}
	if w.isDone() {
		return nil
	}
	return w.do()
}
