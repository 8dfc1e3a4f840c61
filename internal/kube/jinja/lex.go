package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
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
	escapeInText = regexp.MustCompile(`(?s)\\(?:[0-7]{1,3}|x..|u.{4}|U.{8}|.)`)
	stringForm   = regexp.MustCompile(`(?s)^(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")`)
	floatForm    = regexp.MustCompile(`(?i)^` + digits + `(?:(?:\.` + digits + `)?e[-+]?` + digits + `|\.` + digits + `)`)
	integerForm  = regexp.MustCompile(`(?i)^(?:0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9](?:_?\d)*|0(?:_?0)*)`)

	tagEnds = []string{"}}", "%}", "-}}", "-%}", "+%}"}
	symbols = strings.Fields("// ** == != <= >= - + / * % ~ [ ] ( ) { } < > = . : | ,") // longest first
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
		if end := l.firstOf(tagEnds); end != "" && braces == 0 {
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

// firstOf returns the first of the texts that comes next, or nothing.
func (l *lexer) firstOf(texts []string) string {
	for _, text := range texts {
		if strings.HasPrefix(l.rest, text) {
			return text
		}
	}
	return ""
}

// token goes by the first character, since each try of a pattern clears a buffer
// that grows with the rest of the template.
func (l *lexer) token() {
	switch char, _ := utf8.DecodeRuneInString(l.rest); {
	case char == '_' || unicode.IsLetter(char):
		n := len(l.rest) - len(strings.TrimLeftFunc(l.rest, inName))
		l.emit(nameToken, l.rest[:n], n)
	case '0' <= char && char <= '9':
		l.number()
	case char == '\'' || char == '"':
		l.quoted()
	default:
		l.symbol(char)
	}
}

func inName(char rune) bool { return char == '_' || unicode.IsLetter(char) || unicode.IsNumber(char) }

func (l *lexer) number() {
	previous := l.tokens[len(l.tokens)-1]
	afterDot := previous.kind == symbolToken && previous.text == "." // a.0.1 has two indexes
	kind, text := floatToken, floatForm.FindString(l.rest)
	if text == "" || afterDot {
		kind, text = integerToken, integerForm.FindString(l.rest)
	}
	l.emit(kind, text, len(text))
}

func (l *lexer) quoted() {
	written := stringForm.FindString(l.rest)
	if written == "" {
		panic(failf("the string has no closing quote"))
	}
	text := written[1 : len(written)-1]
	if strings.Contains(text, `\`) {
		text = escapeInText.ReplaceAllStringFunc(text, unescape)
	}
	l.emit(stringToken, text, len(written))
}

func (l *lexer) symbol(first rune) {
	switch text := l.firstOf(symbols); {
	case text != "":
		l.emit(symbolToken, text, len(text))
	case first == '&' || first == '!':
		panic(failf("unexpected %q: write and, or and not", first))
	default:
		panic(failf("unexpected %q", first))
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
