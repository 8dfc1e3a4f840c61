package templates

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

const prefix = "HAPROXY_"

// settings are the balancer's HAPROXY_ variables that are not templates.
var settings = []string{"GLOBAL_DEFAULT_OPTIONS", "SSL_CERT", "SYSLOGD", "SYSCTL_PARAMS", "SYSCTL_NONSTRICT"}

// textExtensions are those that people give a template by habit. A file with any
// other is taken for an error page, a script or a backup.
var textExtensions = []string{"", ".txt", ".cfg", ".conf", ".tpl", ".tmpl", ".template"}

var (
	numberedCert = regexp.MustCompile(`^HAPROXY_SSL_CERT([1-9]?[0-9]|100)$`)
	portIndex    = regexp.MustCompile(`^HAPROXY_[0-9]+_`)
)

// Problems returns a warning for each file or variable that seems to be meant as a
// template, but does nothing because of its name.
func (s *Set) Problems() []problem.Problem { return slices.Clone(s.problems) }

// WithEnviron returns the set with the problems of an environment, which is in the
// form of os.Environ. Load cannot find those, since it asks only for correct names.
func (s *Set) WithEnviron(environ []string) *Set {
	with := *s
	with.problems = s.Problems()
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if message := misspeltVariable(name); message != "" && value != "" && !s.reads(name) {
			with.problems = append(with.problems, problem.Warn("", name, message))
		}
	}
	return &with
}

// reads reports whether a template has HAProxy expand the variable.
func (s *Set) reads(variable string) bool {
	for _, t := range s.byName {
		if strings.Contains(t.source, "$"+variable) || strings.Contains(t.source, "${"+variable) {
			return true
		}
	}
	return false
}

// misspeltVariable says nothing of a name that is far from all of ours. Images,
// schedulers and operators set many that start with HAPROXY_.
func misspeltVariable(name string) string {
	if index := portIndex.FindString(name); index != "" {
		if _, ok := Lookup(name[len(index):]); ok {
			return "only labels have a port index, so this variable does nothing; did you mean " + prefix + name[len(index):] + "?"
		}
	}
	if guess := nearest(name, append(names(), settings...)); guess != "" && guess != name && !numberedCert.MatchString(name) {
		return "no such variable; did you mean " + guess + "?"
	}
	return ""
}

func misspeltFiles(folder string) (problems []problem.Problem) {
	entries, _ := os.ReadDir(folder) // Load has reported any error that matters
	for _, entry := range entries {
		guess, meant := meantAs(entry.Name())
		if !meant || entry.IsDir() || slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == guess }) {
			continue
		}
		fix := "--longhelp lists them all"
		if guess != "" {
			fix = "did you mean " + guess + "?"
		}
		problems = append(problems, problem.Warn("", "",
			"the file "+problem.Quote(entry.Name())+" in "+folder+" is named after no template, and does nothing; "+fix))
	}
	return problems
}

// meantAs reports whether a file seems to be meant as a template, and as which if that is clear.
func meantAs(file string) (guess string, meant bool) {
	extension := filepath.Ext(file)
	if !slices.Contains(textExtensions, strings.ToLower(extension)) || strings.HasSuffix(file, "~") {
		return "", false
	}
	stem := strings.TrimSuffix(file, extension)
	if _, ok := Lookup(stem); ok {
		return prefix + stem, true
	}
	guess = nearest(portIndex.ReplaceAllString(stem, prefix), names())
	return guess, guess != "" || extension == "" && strings.HasPrefix(file, prefix)
}

// nearest returns the full name that is closest to a mistyped one, or "". Either
// the prefix or the rest may be mistyped.
func nearest(name string, known []string) string {
	start, rest, _ := strings.Cut(strings.ToUpper(strings.ReplaceAll(name, "-", "_")), "_")
	switch {
	case start+"_" == prefix:
		rest = problem.Nearest(rest, known)
	case problem.Nearest(start+"_", []string{prefix}) == "":
		return ""
	}
	if !slices.Contains(known, rest) {
		return ""
	}
	return prefix + rest
}

func names() []string {
	all := make([]string, len(table))
	for i, info := range table {
		all[i] = info.Name
	}
	return all
}
