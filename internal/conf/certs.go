package conf

import (
	"path/filepath"
	"slices"
	"strings"
)

// These are functions and not methods, because a Document's methods are public API.

// IsCertList tells a crt-list, which has the path of a certificate on each line, from a real map.
func IsCertList(m Map) bool { return filepath.Ext(m.Name) == ".crt-list" }

// CertLists returns the text of the document's crt-lists.
func CertLists(d *Document) (text string) {
	for _, m := range d.Maps {
		if IsCertList(m) {
			text += m.Text
		}
	}
	return text
}

// A CertRef is a `crt` or `crt-list` on a bind line.
type CertRef struct {
	Path string
	// Listed are the paths in a crt-list. It is nil for a `crt`.
	Listed []string
}

// CertRefs returns those of each bind line that has any. It leaves out a crt-list that
// is not among the document's maps.
func CertRefs(d *Document) (binds [][]CertRef) {
	for _, s := range d.Sections {
		if !s.mayNameCerts() {
			continue
		}
		for words := range s.Directives("bind") {
			if refs := d.certRefsIn(words); len(refs) > 0 {
				binds = append(binds, refs)
			}
		}
	}
	return binds
}

func (s *Section) mayNameCerts() bool {
	return (s.Kind == "frontend" || s.Kind == "listen") && s.Contains("crt")
}

func (d *Document) certRefsIn(words []string) (refs []CertRef) {
	for i := 1; i < len(words); i++ {
		switch path := words[i]; words[i-1] {
		case "crt":
			refs = append(refs, CertRef{Path: path})
		case "crt-list":
			if at := slices.IndexFunc(d.Maps, func(m Map) bool { return IsCertList(m) && m.Name == filepath.Base(path) }); at >= 0 {
				refs = append(refs, CertRef{path, append([]string{}, strings.Fields(d.Maps[at].Text)...)})
			}
		}
	}
	return refs
}

// CertPaths returns the files and folders of all CertRefs, each once.
func CertPaths(d *Document) (paths []string) {
	for _, ref := range slices.Concat(CertRefs(d)...) {
		if ref.Listed == nil {
			paths = append(paths, ref.Path)
		}
		paths = append(paths, ref.Listed...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// WithCertPaths returns the document with each certificate's path replaced by the result
// of change. Lines keep their numbers. If no path changes, it returns d itself.
func WithCertPaths(d *Document, change func(path string) string) *Document {
	next := &Document{Sections: slices.Clone(d.Sections), Maps: slices.Clone(d.Maps)}
	for i, s := range d.Sections {
		if s.mayNameCerts() {
			next.Sections[i] = s.Edit(func(line string, _ Origin) string { return bindWithCertPaths(line, change) })
		}
	}
	for i, m := range d.Maps {
		if IsCertList(m) {
			next.Maps[i].Text = EditLines(m.Text, func(line string) string {
				path := strings.TrimSpace(line)
				if changed := change(path); !strings.ContainsAny(changed, blanks) { // a crt-list has no quoting
					return strings.Replace(line, path, changed, 1)
				}
				return line
			})
		}
	}
	if slices.Equal(next.Sections, d.Sections) && slices.Equal(next.Maps, d.Maps) {
		return d
	}
	return next
}

func bindWithCertPaths(line string, change func(string) string) string {
	if Keyword(line) != "bind" {
		return line
	}
	return withPaths(line, "crt", change)
}

// withPaths changes the argument of an option, wherever a line has it.
func withPaths(line, option string, change func(string) string) string {
	words, _ := Split(line)
	raw := rawOf(words)
	for i := 1; i < len(words); i++ {
		if path := words[i].Value; words[i-1].Value == option {
			if changed := change(path); changed != path {
				raw[i], line = Escape(changed, Bare), ""
			}
		}
	}
	if line == "" {
		return Directive(raw...)
	}
	return line
}
