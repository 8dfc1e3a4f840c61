package logging

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A record is what a pattern can show of an entry.
type record struct {
	time     time.Time
	age      time.Duration // since the logger was made
	severity severity
	message  string
}

// An attribute is a field of Python's LogRecord: either a text or a number.
type attribute struct {
	text   func(record) string
	number func(record) float64
}

var attributes = map[string]attribute{
	"asctime":         {text: func(r record) string { return r.time.Format("2006-01-02 15:04:05,000") }},
	"message":         {text: func(r record) string { return r.message }},
	"msg":             {text: func(r record) string { return r.message }},
	"levelname":       {text: func(r record) string { return r.severity.name }},
	"levelno":         {number: func(r record) float64 { return float64(r.severity.python) }},
	"created":         {number: func(r record) float64 { return float64(r.time.UnixMicro()) / 1e6 }},
	"msecs":           {number: func(r record) float64 { return float64(r.time.Nanosecond() / 1e6) }},
	"relativeCreated": {number: func(r record) float64 { return float64(r.age.Milliseconds()) }},
	"process":         {number: func(record) float64 { return float64(os.Getpid()) }},
	"name":            fixed(loggerName),

	// These describe Python's runtime, and only keep old patterns working.
	"lineno":      {number: func(record) float64 { return 0 }},
	"thread":      {number: func(record) float64 { return 0 }},
	"module":      fixed(loggerName),
	"filename":    fixed(loggerName),
	"pathname":    fixed(loggerName),
	"funcName":    fixed("main"),
	"processName": fixed("MainProcess"),
	"threadName":  fixed("MainThread"),
	"taskName":    fixed("None"),
	"args":        fixed("()"),
	"exc_info":    fixed("None"),
	"exc_text":    fixed("None"),
	"stack_info":  fixed("None"),
}

func fixed(text string) attribute {
	return attribute{text: func(record) string { return text }}
}

// A pattern is a parsed %-format, one function for each of its parts.
type pattern []func(record) string

var placeholder = regexp.MustCompile(`^%\((\w+)\)([-+ #0]*\d{0,3}(?:\.\d{0,3})?)[hlL]?([sradiuoxXeEfFgG])`)

func parsePattern(format string) (pattern, error) {
	if !strings.Contains(format, "%(") {
		return nil, errors.New(`want the log format "json" or a pattern such as "%(levelname)s %(message)s"`)
	}
	var p pattern
	for {
		literal, rest, found := strings.Cut(format, "%")
		p = append(p, fixed(literal).text)
		if !found {
			return p, nil
		}
		if after, doubled := strings.CutPrefix(rest, "%"); doubled {
			p, format = append(p, fixed("%").text), after
			continue
		}
		match := placeholder.FindStringSubmatch("%" + rest)
		if match == nil {
			return nil, fmt.Errorf("log format is broken at %q: want %%(name)s, or %%%% for a percent sign", "%"+rest)
		}
		part, err := convert(match[1], "%"+match[2], match[3])
		if err != nil {
			return nil, err
		}
		p, format = append(p, part), rest[len(match[0])-1:]
	}
}

// convert uses fmt, whose flags, widths and verbs are nearly the same as Python's.
func convert(name, width, verb string) (func(record) string, error) {
	a, known := attributes[name]
	if !known {
		return nil, fmt.Errorf("log format has no attribute %q: try asctime, name, levelname, process or message", name)
	}
	if strings.ContainsAny(verb, "sra") {
		width = strings.TrimLeft(width[1:], "0") // Python pads text with spaces only
		return func(r record) string { return fmt.Sprintf("%"+width+"s", a.show(r, verb != "s")) }, nil
	}
	switch {
	case a.number == nil:
		return nil, fmt.Errorf("log format takes %s for a number, but it is text: write %%(%s)s", name, name)
	case strings.ContainsAny(verb, "eEfFgG"):
		return func(r record) string { return fmt.Sprintf(width+verb, a.number(r)) }, nil
	case strings.ContainsAny(verb, "iu"):
		verb = "d"
	}
	return func(r record) string { return fmt.Sprintf(width+verb, int64(a.number(r))) }, nil
}

func (a attribute) show(r record, quoted bool) string {
	switch {
	case a.number != nil:
		return strconv.FormatFloat(a.number(r), 'f', -1, 64)
	case quoted:
		return "'" + strings.ReplaceAll(a.text(r), "'", `\'`) + "'"
	}
	return a.text(r)
}

func (p pattern) render(r record) string {
	var b strings.Builder
	for _, part := range p {
		b.WriteString(part(r))
	}
	return b.String()
}
