package logging

import (
	"bytes"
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

func newFormatter(format string, secrets []string) (logrus.Formatter, error) {
	if strings.EqualFold(format, "json") {
		return redacting{newJSONFormatter(), Redactor(secrets)}, nil
	}
	p, err := parsePattern(format)
	if err != nil {
		return nil, err
	}
	// The default pattern is the original's, which does not show the level. Someone
	// who wrote a pattern of their own has chosen whether to, and may parse the result.
	return redacting{patternFormatter{pattern: p, started: time.Now(), levelInMessage: format == DefaultFormat}, Redactor(secrets)}, nil
}

// redacting hides the secrets in an entry before it is formatted. Afterwards,
// escaping would have changed how they look.
type redacting struct {
	next   logrus.Formatter
	redact func(string) string
}

func (f redacting) Format(entry *logrus.Entry) ([]byte, error) {
	clean := &logrus.Entry{
		Time: entry.Time, Level: entry.Level, Data: maps.Clone(entry.Data),
		Message: f.redact(strings.TrimRight(entry.Message, "\r\n")),
	}
	for key, value := range entry.Data {
		switch value.(type) {
		case bool, int, int32, int64, uint, uint16, uint32, uint64: // these keep their type in JSON
		default:
			clean.Data[key] = f.redact(fmt.Sprint(value))
		}
	}
	return f.next.Format(clean)
}

// jsonFormatter is logrus's, with the logger's name and Python's names for the levels.
type jsonFormatter struct{ *logrus.JSONFormatter }

func newJSONFormatter() jsonFormatter {
	return jsonFormatter{&logrus.JSONFormatter{
		TimestampFormat: "2006-01-02T15:04:05.000Z07:00",
		FieldMap:        logrus.FieldMap{logrus.FieldKeyMsg: "message"},
	}}
}

func (f jsonFormatter) Format(entry *logrus.Entry) ([]byte, error) {
	named := &logrus.Entry{Time: entry.Time, Level: entry.Level, Message: entry.Message, Data: logrus.Fields{"name": loggerName}}
	for key, value := range entry.Data {
		if key == "name" {
			key = "fields.name" // as logrus does for its own keys
		}
		named.Data[key] = value
	}
	text, err := f.JSONFormatter.Format(named)
	// logrus has no setting for the names of levels. Inside a string the quotes would be escaped.
	const level = `"level":%q`
	return bytes.Replace(text, fmt.Appendf(nil, level, entry.Level), fmt.Appendf(nil, level, severityOf(entry.Level).name), 1), err
}

// patternFormatter writes an entry as one line of text, with its fields after the message.
type patternFormatter struct {
	pattern        pattern
	started        time.Time
	levelInMessage bool // for warnings and worse
}

func (f patternFormatter) Format(entry *logrus.Entry) ([]byte, error) {
	r := record{
		time:     entry.Time,
		age:      entry.Time.Sub(f.started),
		severity: severityOf(entry.Level),
		message:  escape(entry.Message) + pairs(entry.Data),
	}
	if f.levelInMessage && entry.Level <= logrus.WarnLevel {
		r.message = r.severity.name + ": " + r.message
	}
	return []byte(f.pattern.render(r) + "\n"), nil
}

// pairs returns the fields as " key=value", sorted by key.
func pairs(fields logrus.Fields) string {
	var b strings.Builder
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := fmt.Sprint(fields[key])
		if value == "" || strings.ContainsAny(value, ` "=`) || escape(value) != value {
			value = strconv.Quote(value)
		}
		fmt.Fprintf(&b, " %s=%s", escape(key), value)
	}
	return b.String()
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
