// Package jinja renders users' Jinja2 templates, as text or as YAML that values
// cannot break out of. It wraps gonja, and fixes those differences from Python
// that would otherwise go unnoticed. It limits recursion, loops and output, and
// gives templates no access to the disk.
package jinja

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/loaders"
)

const (
	maxDepth  = 200 // of nested tags; a stack overflow cannot be recovered from
	maxRange  = 100_000
	maxOutput = 64 << 20
	maxTime   = 30 * time.Second
)

// Files are templates by their slash-separated names. They are all that include,
// import and extends can reach.
type Files map[string]string

// Check reports the first syntax error in the named template.
func (f Files) Check(name string) error {
	return newRun(f, nil).do(name, func(*exec.Template) error { return nil })
}

// Text renders the named template.
func (f Files) Text(name string, vars Dict) (string, error) {
	return newRun(f, nil).render(name, vars)
}

// A run is the state of one rendering.
type run struct {
	files    Files
	values   *valueStore // nil unless the output is YAML
	deadline time.Time
	depth    int
	printed  int
	fatal    error // the limit that was reached; gonja drops some errors
}

func newRun(files Files, v *valueStore) *run {
	return &run{files: files, values: v, deadline: time.Now().Add(maxTime)}
}

func (r *run) render(name string, vars Dict) (string, error) {
	var out strings.Builder
	err := r.do(name, func(t *exec.Template) error {
		return t.Execute(&out, exec.NewContext(maps.Clone(vars)))
	})
	return out.String(), err
}

// do parses a template and hands it to use.
func (r *run) do(name string, use func(*exec.Template) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // gonja panics on 1 % 0, for one
			err = fmt.Errorf("%v", cause)
		}
		if r.fatal != nil {
			err = r.fatal
		}
		if err != nil {
			err = fmt.Errorf("template %s: %s", name, r.explain(err))
		}
	}()
	t, err := exec.NewTemplate(name, config.New(), loader(r.files), &exec.Environment{
		Context:           globals(),
		Filters:           r.filters(),
		Tests:             builtins.Tests,
		ControlStructures: r.tags(),
		Methods:           methods(),
	})
	if err != nil {
		return err
	}
	return use(t)
}

// enter increments the depth and checks the limits. The caller decrements it
// again.
func (r *run) enter() error {
	r.depth++
	switch {
	case r.fatal != nil:
	case r.depth > maxDepth:
		r.fatal = fmt.Errorf("nested more than %d deep: does a macro or template call itself?", maxDepth)
	case r.printed > maxOutput:
		r.fatal = fmt.Errorf("prints more than %d MiB", maxOutput>>20)
	case time.Now().After(r.deadline):
		r.fatal = fmt.Errorf("takes more than %s", maxTime)
	}
	return r.fatal
}

var (
	tagContext = regexp.MustCompile(`(?s)^.*Unable to (?:execute controlStructure at (line \d+): [^:]*|parse controlStructure "\w+"): `)
	receiver   = regexp.MustCompile(`(?s)(?:invalid call to method ('\w+') of |('\w+') is not callable on ).*`)
)

// explain cuts gonja's error down to the innermost line and its cause. Left
// whole, it would quote the template and values, either of which may hold secrets.
func (r *run) explain(err error) string {
	text := err.Error()
	for _, source := range r.files {
		text = strings.ReplaceAll(text, "failed to parse template '"+rewrite(source)+"': ", "")
	}
	text = receiver.ReplaceAllString(text, "cannot call the method $1$2 on this value with these arguments")
	return strings.TrimPrefix(tagContext.ReplaceAllString(text, "$1: "), ": ")
}

// loader serves Files to gonja. As in Jinja2, names do not depend on which
// template asks.
type loader Files

func (l loader) Inherit(string) (loaders.Loader, error) { return l, nil }

func (l loader) Resolve(name string) (string, error) {
	name = path.Clean(name)
	if _, ok := l[name]; !ok {
		return "", errors.New("there is no template named " + name)
	}
	return name, nil
}

func (l loader) Read(name string) (io.Reader, error) {
	name, err := l.Resolve(name)
	return strings.NewReader(rewrite(l[name])), err
}
