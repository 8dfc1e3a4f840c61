package templates

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/textfile"
)

// maxSize bounds a template from the environment or a file.
const maxSize = 1 << 20

// A Set holds one template for each name. It is never changed once made.
type Set struct {
	byName   map[string]*Template
	overlay  overlay
	problems []problem.Problem
}

// Defaults returns our own templates.
func Defaults() *Set {
	set := &Set{byName: make(map[string]*Template, len(table))}
	for _, info := range table {
		set.byName[info.Name] = parse(info, info.Default)
	}
	return set
}

// Load takes each template from the environment, else from the first folder
// that has a file of its name, else from our defaults.
func Load(getenv func(string) string, folders ...string) (*Set, error) {
	set := Defaults()
	for _, info := range table {
		source, found, err := find(prefix+info.Name, getenv, folders)
		if err != nil {
			return nil, fmt.Errorf("read template HAPROXY_%s: %w", info.Name, err)
		}
		if found {
			set.byName[info.Name] = override(info, source)
		}
	}
	for _, folder := range folders {
		set.problems = append(set.problems, misspeltFiles(folder)...)
	}
	var err error
	if set.overlay, err = newOverlay(folders); err != nil {
		return nil, err
	}
	return set, nil
}

func find(name string, getenv func(string) string, folders []string) (string, bool, error) {
	switch source := getenv(name); {
	case len(source) > maxSize:
		return "", false, fmt.Errorf("the variable holds %d bytes; the limit is %d", len(source), maxSize)
	case source != "":
		return unescapeNewlines(source), true, nil
	}
	for _, folder := range folders {
		source, err := textfile.Read(filepath.Join(folder, name), maxSize)
		if !errors.Is(err, fs.ErrNotExist) {
			return source, true, err
		}
	}
	return "", false, nil
}

// Get returns the template of a name without HAPROXY_, or nil if there is none.
func (s *Set) Get(name string) *Template { return s.byName[name] }

// FromLabel parses the value of a label that overrides a template.
func FromLabel(info Info, value string) *Template { return override(info, unescapeNewlines(value)) }

func override(info Info, source string) *Template {
	if strings.TrimSpace(source) == "" {
		source = ""
	}
	t := parse(info, source)
	t.override = true
	return t
}

// unescapeNewlines cleans text from a label or variable, and turns `\n` into a
// line break. In `\r\n` and inside quotes, `\n` is HAProxy's own escape and is
// kept.
func unescapeNewlines(source string) string {
	source = textfile.Clean([]byte(source))
	var (
		out    strings.Builder
		quotes quoteTracker
	)
	for i := 0; i < len(source); i++ {
		c := source[i]
		if strings.HasPrefix(source[i:], `\n`) && quotes.in == conf.Bare && !quotes.escaping && !strings.HasSuffix(source[:i], `\r`) {
			c, i = '\n', i+1
		}
		out.WriteByte(c)
		quotes.read(c)
	}
	return out.String()
}
