// Package jinja renders users' Jinja2 templates, as text or as YAML that values
// cannot break out of. It gives Jinja2's answer or an error, except for the
// differences in docs/jinja2.md. It limits recursion, loops and output, and
// gives templates no access to the disk.
//
// A template goes through lex and parse, and its statements then execute in a
// scope. A mistake in it panics with a failure, which run.do turns into an error.
package jinja

import (
	"fmt"
	"path"
	"strings"
	"time"
)

const (
	maxDepth    = 200    // of tags, brackets, calls and values; a stack overflow cannot be recovered from
	maxOperands = 50_000 // being evaluated at once, for the same reason
	maxRange    = 100_000
	maxItems    = 1_000_000
	maxOutput   = 64 << 20
	maxTime     = 30 * time.Second
)

// Files are templates by their slash-separated names. They are all that include,
// import and extends can reach.
type Files map[string]string

// Check reports the first syntax error in the named template.
func (f Files) Check(name string) error {
	return newRun(f, nil).do(name, func(*template) {})
}

// Text renders the named template. A variable may be what Decode gives, a slice
// of strings or of Dicts, or a func(string) (string, error).
func (f Files) Text(name string, vars Dict) (string, error) {
	return newRun(f, nil).render(name, vars)
}

// A failure is a mistake in a template. It never quotes a value, which may be a secret.
type failure string

func failf(format string, args ...any) failure { return failure(fmt.Sprintf(format, args...)) }

// A position is a line of a template.
type position struct {
	file string
	line int
}

// A run is the state of one rendering.
type run struct {
	files    Files
	parsed   map[string]*template
	values   *valueStore // nil unless the output is YAML
	out      *strings.Builder
	at       position
	deadline time.Time
	depth    int
	operands int
	printed  int
}

func newRun(files Files, v *valueStore) *run {
	return &run{files: files, parsed: map[string]*template{}, values: v, out: &strings.Builder{}, deadline: time.Now().Add(maxTime)}
}

func (r *run) render(name string, vars Dict) (string, error) {
	input := &scope{run: r, vars: map[string]value{}}
	for name, v := range vars {
		input.vars[name] = fromGo(v)
	}
	if err := r.do(name, func(t *template) { t.render(input) }); err != nil {
		return "", err
	}
	return r.out.String(), nil
}

// do parses a template and hands it to use.
func (r *run) do(name string, use func(*template)) (err error) {
	defer func() {
		// Any panic counts: a fault of ours in one template must not stop the process.
		switch cause := recover(); {
		case cause == nil:
		case r.at.line == 0:
			err = fmt.Errorf("template %s: %v", name, cause)
		case r.at.file == path.Clean(name):
			err = fmt.Errorf("template %s: line %d: %v", name, r.at.line, cause)
		default:
			err = fmt.Errorf("template %s: in %s, line %d: %v", name, r.at.file, r.at.line, cause)
		}
	}()
	use(r.load(name))
	return nil
}

// load parses a template once. As in Jinja2, names do not depend on which template asks.
func (r *run) load(name string) *template {
	name = path.Clean(name)
	source, ok := r.files[name]
	if !ok {
		panic(failf("there is no template named %s", name))
	}
	if r.parsed[name] == nil {
		from := r.at
		r.at = position{name, 1}
		r.parsed[name] = parse(source, &r.at)
		r.at = from
	}
	return r.parsed[name]
}

// nested runs a macro, a block or another template.
func (r *run) nested(body func()) {
	if r.depth++; r.depth > maxDepth {
		panic(failf("nested more than %d deep: does a macro or template call itself?", maxDepth))
	}
	r.checkTime()
	from := r.at
	body()
	r.at = from
	r.depth--
}

func (r *run) checkTime() {
	if time.Now().After(r.deadline) {
		panic(failf("takes more than %s", maxTime))
	}
}

// capture returns what body prints.
func (r *run) capture(body func()) fragment {
	outer, inner := r.out, &strings.Builder{}
	r.out = inner
	body()
	r.out = outer
	return fragment(inner.String())
}

// print writes a value to the output. None prints as nothing.
func (r *run) print(v value) {
	if v == nil {
		return
	}
	text := str(v)
	r.printed += len(text)
	checkSize(r.printed)
	if r.values != nil {
		text = r.values.store(v, text)
	}
	r.out.WriteString(text)
}

func checkSize(bytes int) {
	if bytes > maxOutput {
		panic(failf("makes more than %d MiB of text", maxOutput>>20))
	}
}

func checkItems(n int) {
	if n > maxItems {
		panic(failf("makes a list of more than %d items", maxItems))
	}
}

// deeper counts a step into a list or dict.
func deeper(depth int) int {
	if depth >= maxDepth {
		panic(failf("a value is nested more than %d deep: does a list or dict hold itself?", maxDepth))
	}
	return depth + 1
}
