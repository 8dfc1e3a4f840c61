package jinja

import (
	"slices"
	"strconv"
)

// A parser reads tokens by recursive descent. It keeps at on the last one read, for errors.
type parser struct {
	tokens []token
	at     *position
	depth  int
	inLoop bool
	blocks map[string]*blockTag
	names  []string // the variables read so far
}

func parse(source string, at *position) *template {
	p := &parser{tokens: lex(source, at), at: at, blocks: map[string]*blockTag{}}
	body, _ := p.bodyUntil()
	return &template{body, p.blocks}
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.peek()
	if p.at.line = t.line; t.kind != endOfFile {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (t token) is(word string) bool {
	return t.text == word && (t.kind == nameToken || t.kind == symbolToken)
}

// sees reports whether the next token is one of these keywords or symbols.
func (p *parser) sees(words ...string) bool { return slices.ContainsFunc(words, p.peek().is) }

// accept reads a run of keywords and symbols, if all of it is there.
func (p *parser) accept(words ...string) bool {
	if !slices.EqualFunc(p.tokens[:min(len(words), len(p.tokens))], words, token.is) {
		return false
	}
	for range words {
		p.next()
	}
	return true
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		panic(p.unexpected(strconv.Quote(word)))
	}
}

func (p *parser) name() string {
	if p.peek().kind != nameToken {
		panic(p.unexpected("a name"))
	}
	return p.next().text
}

func (p *parser) unexpected(want string) failure {
	switch t := p.next(); t.kind {
	case endOfFile:
		return failf("want %s, not the end of the template", want)
	case nameToken, symbolToken:
		return failf("want %s, not %q", want, t.text)
	default:
		return failf("want %s, not a string or number", want)
	}
}

// descend counts a level of nesting, until its result is called.
func (p *parser) descend() func() {
	if p.depth++; p.depth > maxDepth {
		panic(failf("tags or brackets are nested more than %d deep", maxDepth))
	}
	return func() { p.depth-- }
}

// commas reads items up to a closing symbol. A comma may follow the last one.
func (p *parser) commas(closing string, item func()) {
	for !p.accept(closing) {
		if item(); !p.accept(",") {
			p.expect(closing)
			return
		}
	}
}

// bodyUntil reads statements up to one of these tags, and returns the tag's name.
func (p *parser) bodyUntil(ends ...string) (b body, end string) {
	defer p.descend()()
	for {
		t := p.next()
		at := *p.at
		switch {
		case t.kind == endOfFile && len(ends) > 0:
			panic(failf("the template ends without {%% %s %%}", ends[0]))
		case t.kind == endOfFile:
			return b, ""
		case t.kind == textToken:
			b = append(b, located{at, printTag{value: literal{fragment(t.text)}}})
		case t.is("{{"):
			b = append(b, located{at, printTag{value: asTemplateText(p.tuple(p.expression))}})
			p.expect("}}")
		case p.sees(ends...):
			return b, p.name()
		default:
			b = append(b, located{at, p.statement(p.name())})
			p.expect("%}")
		}
	}
}

// asTemplateText marks the string literals that an expression prints directly.
func asTemplateText(e expr) expr {
	switch e := e.(type) {
	case literal:
		if text, ok := e.value.(string); ok {
			return literal{fragment(text)}
		}
	case conditional:
		return conditional{e.condition, asTemplateText(e.then), asTemplateText(e.otherwise)}
	}
	return e
}

// inner reads the end of an opening tag, and the body after it.
func (p *parser) inner(ends ...string) (body, string) {
	p.accept(":")
	p.expect("%}")
	return p.bodyUntil(ends...)
}

// captured reads a body that break and continue cannot leave.
func (p *parser) captured(end string) body {
	outer := p.inLoop
	p.inLoop = false
	b, _ := p.inner(end)
	p.inLoop = outer
	return b
}
