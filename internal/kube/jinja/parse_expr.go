package jinja

import (
	"strconv"
	"strings"
)

// tuple reads one item, or several with commas and no brackets.
func (p *parser) tuple(item func() expr) expr {
	first := item()
	if !p.sees(",") {
		return first
	}
	items := []expr{first}
	for p.accept(",") && !p.sees("}}", "%}", ")", "in", "=") {
		items = append(items, item())
	}
	return listExpr{items, true}
}

// expression and the methods after it go from the loosest operator to the tightest.
func (p *parser) expression() expr {
	defer p.descend()()
	e := p.or()
	for p.accept("if") {
		choice := conditional{p.or(), e, literal{undefined{name: "an if without else"}}}
		if p.accept("else") {
			choice.otherwise = p.expression()
		}
		e = choice
	}
	return e
}

func (p *parser) or() expr  { return p.binary(p.and, "or") }
func (p *parser) and() expr { return p.binary(p.not, "and") }

func (p *parser) not() expr {
	if p.accept("not") {
		defer p.descend()()
		return unary{"not", p.not()}
	}
	return p.comparison()
}

func (p *parser) comparison() expr {
	chain := comparison{operands: []expr{p.sum()}}
	for {
		switch {
		case p.sees("==", "!=", "<", "<=", ">", ">=", "in"):
			chain.operators = append(chain.operators, p.next().text)
		case p.accept("not", "in"):
			chain.operators = append(chain.operators, "not in")
		case len(chain.operators) == 0:
			return chain.operands[0]
		default:
			return chain
		}
		chain.operands = append(chain.operands, p.sum())
	}
}

func (p *parser) sum() expr     { return p.binary(p.concat, "+", "-") }
func (p *parser) concat() expr  { return p.binary(p.product, "~") }
func (p *parser) product() expr { return p.binary(p.power, "*", "/", "//", "%") }
func (p *parser) power() expr   { return p.binary(p.filtered, "**") }

func (p *parser) binary(operand func() expr, operators ...string) expr {
	e := operand()
	for p.sees(operators...) {
		e = binary{p.next().text, e, operand()}
	}
	return e
}

func (p *parser) filtered() expr {
	for e := p.filters(p.signed()); ; e = p.filters(e) {
		switch {
		case p.accept("is", "not"):
			e = unary{"not", p.test(e)}
		case p.accept("is"):
			e = p.test(e)
		case p.accept("("):
			e = callExpr{e, p.arguments()}
		default:
			return e
		}
	}
}

func (p *parser) filters(e expr) expr {
	for p.accept("|") {
		e = p.filter(e)
	}
	return e
}

func (p *parser) filter(input expr) expr {
	e := filterExpr{input: input, name: p.name()}
	if p.accept("(") {
		e.arguments = p.arguments()
	}
	return e
}

func (p *parser) test(input expr) expr {
	e := testExpr{input: input, name: p.name()}
	switch {
	case p.accept("("):
		e.arguments = p.arguments()
	case p.sees("else", "or", "and", "if", "is"):
	case p.sees("[", "{"), p.peek().kind != symbolToken:
		e.arguments = []argument{{value: p.postfix(p.primary())}}
	}
	return e
}

func (p *parser) signed() expr {
	if p.sees("-", "+") {
		defer p.descend()()
		return unary{p.next().text, p.signed()}
	}
	return p.postfix(p.primary())
}

func (p *parser) postfix(e expr) expr {
	for {
		switch {
		case p.accept("("):
			e = callExpr{e, p.arguments()}
		case p.accept("["):
			e = p.subscript(e)
			p.expect("]")
		case !p.accept("."):
			return e
		case p.peek().kind == integerToken:
			e = itemExpr{e, p.primary()}
		default:
			e = attributeExpr{e, p.name()}
		}
	}
}

func (p *parser) subscript(of expr) expr {
	e := sliceExpr{of, [3]expr{literal{}, literal{}, literal{}}}
	if !p.sees(":") {
		if e.bounds[0] = p.tuple(p.expression); !p.sees(":") {
			return itemExpr{of, e.bounds[0]}
		}
	}
	for i := 1; i < len(e.bounds) && p.accept(":"); i++ {
		if !p.sees(":", "]") {
			e.bounds[i] = p.expression()
		}
	}
	return e
}

func (p *parser) arguments() (all []argument) {
	p.commas(")", func() {
		var name string
		if p.sees("*", "**") {
			name = p.next().text
		} else if p.peek().kind == nameToken && p.tokens[1].is("=") {
			name = p.name()
			p.next()
		}
		all = append(all, argument{name, p.expression()})
	})
	return all
}

var constants = map[string]value{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func (p *parser) primary() expr {
	switch p.peek().kind {
	case nameToken:
		name := p.name()
		if v, ok := constants[name]; ok {
			return literal{v}
		}
		p.names = append(p.names, name)
		return variable(name)
	case stringToken:
		var text strings.Builder
		for p.peek().kind == stringToken {
			text.WriteString(p.next().text)
		}
		return literal{text.String()}
	case integerToken:
		n, err := strconv.ParseInt(p.next().text, 0, 0)
		if err != nil {
			panic(tooLarge)
		}
		return literal{int(n)}
	case floatToken:
		f, _ := strconv.ParseFloat(p.next().text, 64) // out of range gives Inf
		return literal{finite(f)}
	default:
		return p.bracketed()
	}
}

func (p *parser) bracketed() expr {
	switch {
	case p.accept("(", ")"):
		return listExpr{tuple: true}
	case p.accept("("):
		e := p.tuple(p.expression)
		p.expect(")")
		return e
	case p.accept("["):
		var e listExpr
		p.commas("]", func() { e.items = append(e.items, p.expression()) })
		return e
	case p.accept("{"):
		var e dictExpr
		p.commas("}", func() {
			key := p.expression()
			p.expect(":")
			e = append(e, [2]expr{key, p.expression()})
		})
		return e
	}
	panic(p.unexpected("an expression"))
}
