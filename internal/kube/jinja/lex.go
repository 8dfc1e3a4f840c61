package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

type tokenKind int

const (
	endOfFile    tokenKind = iota
	textToken              // what lies between tags
	nameToken              // keywords too
	symbolToken            // operators, brackets, and the delimiters of tags
	stringToken            // without quotes and escapes
	integerToken           // as written
	floatToken             // as written
)

type token struct {
	kind tokenKind
	text string
	line int
}

const digits = `\d+(?:_\d+)*`

var (
	newlines     = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	tagStart     = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart     = regexp.MustCompile(`^\s*raw\s*(?:-%\}\s*|%\})`)
	rawEnd       = regexp.MustCompile(`(?:\s*\{%-|\{%\+?)\s*endraw\s*(?:-%\}\s*|\+?%\})`)
	tagEnd       = regexp.MustCompile(`^(?:[-+]?%\}|-?\}\})`)
	escapeInText = regexp.MustCompile(`(?s)\\(?:[0-7]{1,3}|x..|u.{4}|U.{8}|.)`)
	tokenForms   = []struct {
		kind tokenKind
		form *regexp.Regexp
	}{
		{nameToken, regexp.MustCompile(`^[\pL_][\pL\pN_]*`)},
		{symbolToken, regexp.MustCompile(`^(?://|\*\*|[=!<>]=|[-+/*%~\[\](){}<>=.:|,])`)},
		{stringToken, regexp.MustCompile(`(?s)^(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")`)},
		{floatToken, regexp.MustCompile(`(?i)^` + digits + `(?:(?:\.` + digits + `)?e[-+]?` + digits + `|\.` + digits + `)`)},
		{integerToken, regexp.MustCompile(`(?i)^(?:0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9](?:_?\d)*|0(?:_?0)*)`)},
	}
)

type lexer struct {
	rest   string
	at     *position
	tokens []token
}

// lex splits a template into tokens. It applies whitespace control and drops comments.
func lex(source string, at *position) []token {
	l := lexer{rest: strings.TrimSuffix(newlines.Replace(source), "\n"), at: at}
	for {
		found := tagStart.FindStringIndex(l.rest)
		if found == nil {
			l.emit(textToken, l.rest, len(l.rest))
			l.emit(endOfFile, "", 0)
			return l.tokens
		}
		text, start := l.rest[:found[0]], l.rest[found[0]:found[1]]
		if strings.HasSuffix(start, "-") {
			text = strings.TrimRightFunc(text, isSpace)
		}
		l.emit(textToken, text, found[1])
		switch start = start[:2]; {
		case start == "{#":
			l.comment()
		case start == "{%" && rawStart.MatchString(l.rest):
			l.raw()
		default:
			l.tag(start)
		}
	}
}

// emit adds a token and moves on by n bytes.
func (l *lexer) emit(kind tokenKind, text string, n int) {
	if kind != textToken || text != "" {
		l.tokens = append(l.tokens, token{kind, text, l.at.line})
	}
	l.skip(n)
}

func (l *lexer) skip(n int) {
	l.at.line += strings.Count(l.rest[:n], "\n")
	l.rest = l.rest[n:]
}

func (l *lexer) skipSpace() { l.skip(len(l.rest) - len(strings.TrimLeftFunc(l.rest, isSpace))) }

func (l *lexer) comment() {
	body, _, closed := strings.Cut(l.rest, "#}")
	if !closed {
		panic(failf("the comment has no closing #}"))
	}
	l.skip(len(body) + len("#}"))
	if strings.HasSuffix(body, "-") {
		l.skipSpace()
	}
}

func (l *lexer) raw() {
	l.skip(len(rawStart.FindString(l.rest)))
	end := rawEnd.FindStringIndex(l.rest)
	if end == nil {
		panic(failf("raw has no endraw"))
	}
	l.emit(textToken, l.rest[:end[0]], end[1])
}

// tag reads to the end of a tag, or of the file, which the parser then reports.
func (l *lexer) tag(start string) {
	l.emit(symbolToken, start, 0)
	braces := 0 // inside a dict, }} does not end the tag
	for l.skipSpace(); l.rest != ""; l.skipSpace() {
		if end := tagEnd.FindString(l.rest); end != "" && braces == 0 {
			l.emit(symbolToken, end[len(end)-2:], len(end))
			if end[0] == '-' {
				l.skipSpace()
			}
			return
		}
		switch l.rest[0] {
		case '{':
			braces++
		case '}':
			braces--
		}
		l.token()
	}
}

func (l *lexer) token() {
	previous := l.tokens[len(l.tokens)-1]
	afterDot := previous.kind == symbolToken && previous.text == "." // a.0.1 has two indexes
	for _, f := range tokenForms {
		switch text := f.form.FindString(l.rest); {
		case text == "", f.kind == floatToken && afterDot:
		case f.kind == stringToken:
			l.emit(f.kind, escapeInText.ReplaceAllStringFunc(text[1:len(text)-1], unescape), len(text))
			return
		default:
			l.emit(f.kind, text, len(text))
			return
		}
	}
	switch char, _ := utf8.DecodeRuneInString(l.rest); char {
	case '\'', '"':
		panic(failf("the string has no closing quote"))
	case '&', '!':
		panic(failf("unexpected %q: write and, or and not", char))
	default:
		panic(failf("unexpected %q", char))
	}
}

// unescape reads one escape. As in Python, an unknown one keeps its backslash.
func unescape(escape string) string {
	switch kind := escape[1]; {
	case kind == '\n':
		return ""
	case kind == '\'', kind == '"':
		return escape[1:]
	case '0' <= kind && kind <= '7':
		code, _ := strconv.ParseInt(escape[1:], 8, 32) // the pattern took only octal digits
		return string(rune(code))
	case kind < utf8.RuneSelf && !strings.ContainsRune(`\abfnrtvxuUN`, rune(kind)):
		return escape
	}
	char, _, _, err := strconv.UnquoteChar(escape, 0)
	if err != nil {
		panic(failf(`cannot read the escape %.2s: write the character itself, or \\ for a backslash`, escape))
	}
	return string(char)
}
