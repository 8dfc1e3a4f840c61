package haproxy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// A savedTemplate is the last good template on disk, for a start while the one in the cluster is broken.
type savedTemplate struct{ path, text string }

func loadTemplate(dir string) (*savedTemplate, error) {
	path := filepath.Join(dir, templateFile)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("load the last good template: %w", err)
	}
	return &savedTemplate{path, string(text)}, nil
}

func (t *savedTemplate) save(text string) error {
	if text == t.text {
		return nil
	}
	if err := renameio.WriteFile(t.path, []byte(text), 0o600); err != nil {
		return fmt.Errorf("save the last good template: %w", err)
	}
	t.text = text
	return nil
}
