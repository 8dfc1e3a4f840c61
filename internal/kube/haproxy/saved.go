package haproxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// saved is the last good template and services on disk, for a start while those in the cluster are unusable.
type saved struct{ template, services savedFile }

// loadSaved also returns what the files hold, without certificates.
func loadSaved(dir string) (*saved, selection, error) {
	s := &saved{savedFile{path: filepath.Join(dir, templateFile)}, savedFile{path: filepath.Join(dir, servicesFile)}}
	if err := errors.Join(s.template.load(), s.services.load()); err != nil {
		return nil, selection{}, fmt.Errorf("load the last good template and services: %w", err)
	}
	var entries map[string]string
	unknown := json.Unmarshal([]byte(s.services.text), &entries) != nil // the first release did not save them
	services, _ := parseServices(entries)
	return s, selection{template: s.template.text, services: services, servicesUnknown: unknown}, nil
}

func (s *saved) save(good selection) error {
	entries := map[string]string{}
	for _, service := range good.services {
		entries[service.name] = service.entry
	}
	text, _ := json.Marshal(entries) // strings cannot fail
	if err := errors.Join(s.template.save(good.template), s.services.save(string(text))); err != nil {
		return fmt.Errorf("save the last good template and services: %w", err)
	}
	return nil
}

type savedFile struct{ path, text string }

func (f *savedFile) load() error {
	text, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	f.text = string(text)
	return err
}

func (f *savedFile) save(text string) error {
	if text == f.text {
		return nil
	}
	if err := renameio.WriteFile(f.path, []byte(text), 0o600); err != nil {
		return err
	}
	f.text = text
	return nil
}
