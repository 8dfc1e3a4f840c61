// Package templates holds the HAPROXY_* templates: their defaults, the
// overrides from labels, environment and files, and their placeholders, which
// follow Python's str.format.
package templates

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A Value is the text that replaces a placeholder.
type Value struct {
	text string
	kind valueKind
}

type valueKind byte

const (
	text valueKind = iota
	phrase
	code
)

// Text is a user's text. It is escaped to suit the quotes around the
// placeholder, so that it stays within one word.
func Text(s string) Value { return Value{s, text} }

// Phrase is like Text, but keeps its spaces.
func Phrase(s string) Value { return Value{s, phrase} }

// Code is config that is already escaped.
func Code(s string) Value { return Value{s, code} }

func (v Value) escaped(in conf.Quoting) string {
	switch {
	case v.kind == text:
		return conf.Escape(v.text, in)
	case v.kind == phrase:
		return escapeEach(strings.Split(v.text, " "), in)
	case in != conf.Bare && strings.ContainsAny(v.text, `'"\$`):
		// Code is escaped for use outside quotes. Inside them, it could close them
		// or expand a variable.
		indent := len(v.text) - len(strings.TrimLeft(v.text, " "))
		return v.text[:indent] + escapeEach(conf.Words(v.text), in)
	default:
		return v.text
	}
}

func escapeEach(words []string, in conf.Quoting) string {
	for i, word := range words {
		words[i] = conf.Escape(word, in)
	}
	return strings.Join(words, " ")
}

// Values maps the names of placeholders to their values.
type Values map[string]Value

// ErrNoValue marks a placeholder that exists, but not for this service.
var ErrNoValue = errors.New("has no value here")

// A Template is the parsed text of one template.
type Template struct {
	source string
	parts  []part
	// err is reported only on use, since an unused template harms nothing.
	err      error
	override bool
}

// A part is literal text followed by at most one placeholder.
type part struct {
	literal, placeholder string
	quoting              conf.Quoting
}

// Overridden reports whether the template is anything but our default.
func (t *Template) Overridden() bool { return t.override }

// String returns the template as it was written.
func (t *Template) String() string { return t.source }

// Execute fills in the placeholders. The result is empty or ends in a line break.
func (t *Template) Execute(values Values) (string, error) {
	if t.err != nil {
		return "", t.err
	}
	if len(t.parts) == 1 {
		return t.parts[0].literal, nil
	}
	var buffer [512]byte
	out := buffer[:0]
	for _, p := range t.parts {
		out = append(out, p.literal...)
		if p.placeholder == "" {
			continue
		}
		value, ok := values[p.placeholder]
		if !ok {
			return "", fmt.Errorf("the placeholder %s %w; remove it, or set the label that gives it one",
				problem.Quote("{"+p.placeholder+"}"), ErrNoValue)
		}
		out = append(out, value.escaped(p.quoting)...)
	}
	return string(out), nil
}

// Size returns how long the result of Execute is at least, without building it.
func (t *Template) Size(values Values) (bytes int) {
	for _, p := range t.parts {
		bytes += len(p.literal) + len(values[p.placeholder].text)
	}
	return bytes
}

func parse(info Info, source string) *Template {
	if source != "" && !strings.HasSuffix(source, "\n") {
		source += "\n"
	}
	if info.Verbatim {
		return &Template{source: source, parts: []part{{literal: source}}}
	}
	parts, err := parseFormat(source)
	return &Template{source: source, parts: parts, err: err}
}

// formatFlags matches the flags of an item in HAProxy's log format, such as %{+Q,-E} or
// %(name){+Q}. No placeholder starts with a sign, so these braces can only be HAProxy's.
var formatFlags = regexp.MustCompile(`^%(\([\w:.-]*\))?\{[+-]\w+(,[+-]?\w+)*\}`)

func parseFormat(source string) ([]part, error) {
	var (
		parts     []part
		literal   []byte
		quotes    quoteTracker
		copyUntil int
	)
	for i := 0; i < len(source); i++ {
		c, next := source[i], source[min(i+1, len(source)-1)]
		switch {
		case i < copyUntil:
		case c == '%':
			copyUntil = i + len(formatFlags.FindString(source[i:]))
		case (c == '{' || c == '}') && next == c:
			i++
		case c == '{' && !isBlank(next):
			name, size, err := readPlaceholder(source[i:])
			if err != nil {
				return nil, err
			}
			// A backslash before the value would pair with its first escape and undo it.
			if quotes.escaping {
				literal = append(literal, '\\')
			}
			parts = append(parts, part{string(literal), name, quotes.in})
			literal, quotes.escaping, i = literal[:0], false, i+size-1
			continue
		case c == '}' && (i == 0 || !isBlank(source[i-1])):
			line, _, _ := strings.Cut(source[strings.LastIndexByte(source[:i], '\n')+1:], "\n")
			return nil, fmt.Errorf("a single } closes no placeholder in %s; write }} for a brace",
				problem.Quote(logging.RedactConfig(strings.TrimSpace(line))))
		}
		literal = append(literal, c)
		quotes.read(c)
	}
	return append(parts, part{literal: string(literal)}), nil
}

// readPlaceholder reads {name} at the start of s, and returns the name and the size of the whole.
func readPlaceholder(s string) (string, int, error) {
	end := strings.IndexAny(s, "}\n")
	if s[end] != '}' {
		return "", 0, fmt.Errorf("%s is not closed; add a }, or write {{ for a brace", problem.Quote(s[:end]))
	}
	name := s[1:end]
	// These conversions change nothing in Python either.
	for _, plain := range []string{":", ":s", ":d", "!s"} {
		name = strings.TrimSuffix(name, plain)
	}
	if !isPlaceholder(name) {
		return "", 0, fmt.Errorf("unknown placeholder %s; --longhelp lists them all, and {{ and }} give braces",
			problem.Quote(s[:end+1]))
	}
	return name, end + 1, nil
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

// A quoteTracker follows HAProxy's quoting through a text, a byte at a time.
type quoteTracker struct {
	in                conf.Quoting
	escaping, comment bool
}

func (q *quoteTracker) read(c byte) {
	switch {
	case c == '\n':
		*q = quoteTracker{}
	case q.comment:
	case q.escaping:
		q.escaping = false
	case c == '\\':
		q.escaping = q.in != conf.SingleQuoted
	case q.in == conf.Bare && c == '#':
		q.comment = true
	case q.in == conf.Bare && (c == '\'' || c == '"'):
		q.in = conf.Quoting(c)
	case c == byte(q.in):
		q.in = conf.Bare
	}
}
