package conf

import (
	"strconv"
	"strings"
)

// MaxWords is the most words that HAProxy reads on one line.
const MaxWords = 64

// blanks separate the words of a line.
const blanks = " \t\v\f"

// Quoting says which quotes, if any, surround a position on a line.
type Quoting byte

// The kinds of quoting.
const (
	Bare         Quoting = 0
	SingleQuoted Quoting = '\''
	DoubleQuoted Quoting = '"'
)

// A Word is one argument of a directive.
type Word struct {
	Raw   string // as written
	Value string // as HAProxy reads it, with variables left unexpanded
}

// Split cuts a line into words the way HAProxy does, and drops its comment.
// It also reports the quoting that is still open at the end of the line.
func Split(line string) (words []Word, open Quoting) {
	for i := 0; i < len(line) && line[i] != '#'; {
		if isSpace(line[i]) {
			i++
			continue
		}
		if words == nil { // every backend's lines come through here at each resync
			words = make([]Word, 0, min(1+strings.Count(line[i:], " "), MaxWords))
		}
		var word Word
		word, open = readWord(line[i:])
		words = append(words, word)
		i += len(word.Raw)
	}
	return words, open
}

// Words returns the values of a line's words.
func Words(line string) []string {
	words, _ := Split(line)
	values := make([]string, len(words))
	for i, w := range words {
		values[i] = w.Value
	}
	return values
}

// Keyword returns the first word of a line, as written, without allocating.
func Keyword(line string) string {
	line = strings.TrimLeft(line, blanks)
	if end := strings.IndexAny(line, blanks+"\r\n#"); end >= 0 {
		return line[:end]
	}
	return line
}

func readWord(s string) (Word, Quoting) {
	end := strings.IndexAny(s, blanks+"\r\n#'\"\\")
	if end < 0 {
		return Word{s, s}, Bare
	}
	if isSpace(s[end]) || s[end] == '#' {
		return Word{s[:end], s[:end]}, Bare
	}
	var value []byte
	in, i := Bare, 0
	for ; i < len(s); i++ {
		switch c := s[i]; {
		case in == Bare && (isSpace(c) || c == '#'):
			return Word{s[:i], string(value)}, Bare
		case in == Bare && (c == '\'' || c == '"'):
			in = Quoting(c)
		case in != Bare && c == byte(in):
			in = Bare
		case c == '\\' && in != SingleQuoted:
			b, n := unescape(s[i+1:], in)
			value, i = append(value, b), i+n
		default:
			value = append(value, c)
		}
	}
	return Word{s, string(value)}, in
}

// unescape reads what follows a backslash, and returns the escaped byte and the
// length read. An unknown escape keeps its backslash.
func unescape(s string, in Quoting) (byte, int) {
	if s == "" {
		return '\\', 0
	}
	if i := strings.IndexByte(" #\\'\"rnt", s[0]); i >= 0 {
		return " #\\'\"\r\n\t"[i], 1
	}
	if s[0] == '$' && in == DoubleQuoted {
		return '$', 1
	}
	if s[0] == 'x' && len(s) >= 3 {
		if b, err := strconv.ParseUint(s[1:3], 16, 8); err == nil {
			return byte(b), 3
		}
	}
	return '\\', 0
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

// Escape writes text so that HAProxy reads it back unchanged, as part of one
// word, in the given quoting. Text that needs no escaping is returned as it is.
func Escape(text string, in Quoting) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r == 0x7f || strings.ContainsRune(`#'"\$`, r) }) {
		return text
	}
	var out strings.Builder
	for i := range len(text) {
		c := text[i]
		switch escaped := escapeByte(c, text[i+1:], in); {
		case escaped == "":
			out.WriteByte(c)
		case in == SingleQuoted:
			out.WriteString("'" + escaped + "'")
		default:
			out.WriteString(escaped)
		}
	}
	return out.String()
}

// escapeByte returns the escape for c, or "" if c needs none.
func escapeByte(c byte, rest string, in Quoting) string {
	const hex = "0123456789abcdef"
	switch {
	case c < ' ' || c == 0x7f:
		return `\x` + string(hex[c>>4]) + string(hex[c&15])
	case c == '\\' && in != SingleQuoted:
		// `\3` and `\.` are not escapes, and regexes read better left alone.
		if rest == "" || rest[0] <= ' ' || rest[0] == 0x7f || strings.IndexByte(`#\'"$rntx`, rest[0]) >= 0 {
			return `\\`
		}
	case in == Bare && strings.IndexByte(` #'"`, c) >= 0,
		in == SingleQuoted && c == '\'',
		in == DoubleQuoted && (c == '"' || c == '$'):
		return `\` + string(c)
	}
	return ""
}

// Quote writes text as one whole word.
func Quote(text string) string {
	if text != "" && Escape(text, Bare) == text {
		return text
	}
	return "'" + Escape(text, SingleQuoted) + "'"
}
