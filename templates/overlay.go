package templates

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// originalFolder is where the original copies the files of its Mesos sandbox.
const originalFolder = "templates"

// An overlay makes the files of a folder, such as error pages, appear in the folders
// that it wins over. Copying them there would need the right to write, and would
// destroy the files that they override, so it changes the paths in the config instead.
type overlay struct {
	workDir string
	// files maps the absolute path at which a file appears to the one at which it is.
	files map[string]string
}

func newOverlay(folders []string) (overlay, error) {
	if len(folders) < 2 {
		return overlay{}, nil
	}
	workDir, err := os.Getwd()
	if err != nil {
		return overlay{}, fmt.Errorf("locate the templates: %w", err)
	}
	o := overlay{workDir, map[string]string{}}
	for i, folder := range slices.Backward(folders[:len(folders)-1]) {
		below := append([]string{originalFolder}, folders[i+1:]...)
		// The function returns no error: a folder that cannot be listed overrides nothing.
		_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				for _, lower := range below {
					o.files[o.absolute(filepath.Join(lower, name))] = o.absolute(filepath.Join(folder, name))
				}
			}
			return nil
		})
	}
	return o, nil
}

func (o overlay) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(o.workDir, path)
}

// pathInWord finds a path that is a whole word, or an argument as in map(templates/hosts.map).
var pathInWord = regexp.MustCompile(`[^(),]*/[^(),]*`)

// Relocate returns config text in which each path into the templates' folders leads
// to the first folder that has the file.
func (s *Set) Relocate(text string) string {
	if len(s.overlay.files) == 0 {
		return text
	}
	return conf.EditLines(text, s.overlay.relocateLine)
}

func (o overlay) relocateLine(line string) string {
	words, open := conf.Split(line)
	if open != conf.Bare || !strings.Contains(line, "/") {
		return line
	}
	raw, changed := conf.RawWords(line), false
	for i, word := range words {
		if moved := pathInWord.ReplaceAllStringFunc(word.Value, o.locate); moved != word.Value {
			raw[i], changed = conf.Quote(moved), true
		}
	}
	if !changed {
		return line
	}
	return conf.Directive(raw...)
}

func (o overlay) locate(path string) string {
	if file, ok := o.files[o.absolute(path)]; ok {
		return file
	}
	return path
}
