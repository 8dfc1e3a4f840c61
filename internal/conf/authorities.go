package conf

import (
	"path/filepath"
	"slices"
)

// SystemCA stands for the system's authorities, in the place of a CA file.
const SystemCA = "@system-ca"

// CAPaths returns the files that backends load with a line `default-server ca-file PATH`,
// each once. That is how BACKEND_CA_FILE is rendered.
func CAPaths(d *Document) (paths []string) {
	for _, s := range d.Sections {
		if !s.mayNameCAs() {
			continue
		}
		for args := range s.Directives("default-server") {
			if len(args) == 2 && args[0] == "ca-file" && filepath.IsAbs(args[1]) {
				paths = append(paths, args[1])
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (s *Section) mayNameCAs() bool { return s.IsBackend() && s.Contains("ca-file") }

// WithCAPaths is WithCertPaths for the CA files of servers.
func WithCAPaths(d *Document, change func(path string) string) *Document {
	next := &Document{Sections: slices.Clone(d.Sections), Maps: d.Maps}
	for i, s := range d.Sections {
		if !s.mayNameCAs() {
			continue
		}
		next.Sections[i] = s.Edit(func(line string, _ Origin) string {
			if keyword := Keyword(line); keyword != "server" && keyword != "default-server" {
				return line
			}
			return withPaths(line, "ca-file", change)
		})
	}
	if slices.Equal(next.Sections, d.Sections) {
		return d
	}
	return next
}
