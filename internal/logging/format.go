package logging

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sirupsen/logrus"
)

const loggerName = "marathon_lb"

// A line is a formatted entry, without its line break.
type line struct {
	level logrus.Level
	text  string
}

type formatter struct {
	pattern pattern // nil means JSON
	redact  func(string) string
	started time.Time
}

func newFormatter(format string, secrets []string) (*formatter, error) {
	f := &formatter{redact: Redactor(secrets), started: time.Now()}
	if strings.EqualFold(format, "json") {
		return f, nil
	}
	var err error
	f.pattern, err = parsePattern(format)
	return f, err
}

func (f *formatter) line(entry *logrus.Entry) line {
	r := record{
		time:     entry.Time,
		age:      entry.Time.Sub(f.started),
		severity: severityOf(entry.Level),
		message:  f.redact(strings.TrimRight(entry.Message, "\r\n")),
	}
	if f.pattern == nil {
		return line{entry.Level, f.json(r, entry.Data)}
	}
	r.message = escape(r.message) + f.pairs(entry.Data)
	return line{entry.Level, f.pattern.render(r)}
}

// pairs returns the fields as " key=value", sorted by key.
func (f *formatter) pairs(fields logrus.Fields) string {
	var b strings.Builder
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := f.redact(fmt.Sprint(fields[key]))
		if value == "" || strings.ContainsAny(value, ` "=`) || escape(value) != value {
			value = strconv.Quote(value)
		}
		fmt.Fprintf(&b, " %s=%s", escape(key), value)
	}
	return b.String()
}

func (f *formatter) json(r record, fields logrus.Fields) string {
	var b strings.Builder
	fmt.Fprintf(&b, `{"time":%q,"level":%q,"name":%q,"message":%s`,
		r.time.Format("2006-01-02T15:04:05.000Z07:00"), r.severity.name, loggerName, jsonString(r.message))
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		text := fmt.Sprint(fields[key])
		value := jsonString(f.redact(text))
		switch fields[key].(type) {
		case bool, int, int32, int64, uint, uint16, uint32, uint64:
			value = text
		}
		switch key {
		case "time", "level", "name", "message":
			key = "fields." + key
		}
		fmt.Fprintf(&b, ",%s:%s", jsonString(key), value)
	}
	return b.String() + "}"
}

func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // every string has a JSON form
	return string(quoted)
}

// escape spells out whatever could end a line, move a terminal's cursor or
// turn the direction of writing.
func escape(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(text[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return b.String()
}
