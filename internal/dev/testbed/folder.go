package testbed

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// ReadFolder returns the text of each file below a folder, by its relative path.
func ReadFolder(t testing.TB, dir string) map[string]string {
	t.Helper()
	texts, root := map[string]string{}, os.DirFS(dir)
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := fs.ReadFile(root, path)
		texts[path] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

// CopyFolder copies the files below a folder. The replacements are pairs of old
// and new text, such as the paths and ports of the machine that wrote the files.
func CopyFolder(t testing.TB, from, to string, replacements ...string) {
	t.Helper()
	replacer := strings.NewReplacer(replacements...)
	for name, text := range ReadFolder(t, from) {
		WriteFile(t, to, name, replacer.Replace(text))
	}
}

// WriteFile writes a file below a folder, with the folders between them, and returns its path.
func WriteFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path, []byte(text), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}
