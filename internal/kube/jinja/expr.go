package jinja

// An expr is a parsed expression. Evaluate it through its scope's methods.
type expr interface{ eval(*scope) value }

// describe names an expression in an error.
func describe(e expr) string {
	switch e := e.(type) {
	case variable:
		return string(e)
	case attributeExpr:
		return describe(e.of) + "." + e.name
	case itemExpr:
		return describe(e.of) + "[...]"
	}
	return "(...)"
}

type literal struct{ value value }

func (e literal) eval(*scope) value { return e.value }

type variable string

func (e variable) eval(s *scope) value { return s.lookup(string(e)) }

type listExpr struct {
	items []expr
	tuple bool
}

func (e listExpr) eval(s *scope) value {
	return &list{items: mapped(e.items, s.eval), tuple: e.tuple}
}

type dictExpr [][2]expr

func (e dictExpr) eval(s *scope) value {
	d := &dict{}
	for _, pair := range e {
		d.set(s.eval(pair[0]), s.eval(pair[1]))
	}
	return d
}

type attributeExpr struct {
	of   expr
	name string
}

func (e attributeExpr) eval(s *scope) value { return s.member(e, e.of, e.name) }

type itemExpr struct{ of, key expr }

func (e itemExpr) eval(s *scope) value { return s.member(e, e.of, s.eval(e.key)) }

// member evaluates whole, which is a.b or a[b].
func (s *scope) member(whole, of expr, key value) value {
	switch parent := s.evalMarked(of).(type) {
	case missingParent:
		return parent
	case undefined:
		return missingParent{parent}
	default:
		if v, ok := member(s.plain(parent), key); ok {
			return v
		}
		return undefined{name: describe(whole)}
	}
}

type sliceExpr struct {
	of     expr
	bounds [3]expr
}

func (e sliceExpr) eval(s *scope) value {
	return slice(s.eval(e.of), s.eval(e.bounds[0]), s.eval(e.bounds[1]), s.eval(e.bounds[2]))
}

type conditional struct{ condition, then, otherwise expr }

func (e conditional) eval(s *scope) value {
	if truth(s.eval(e.condition)) {
		return s.evalMarked(e.then)
	}
	return s.evalMarked(e.otherwise)
}

type unary struct {
	operator string
	operand  expr
}

func (e unary) eval(s *scope) value {
	switch v := s.eval(e.operand); e.operator {
	case "not":
		return !truth(v)
	case "-":
		return arithmetic("*", -1, number(v))
	default:
		return number(v)
	}
}

type binary struct {
	operator    string
	left, right expr
}

func (e binary) eval(s *scope) value {
	if e.operator != "and" && e.operator != "or" {
		return operate(e.operator, s.eval(e.left), s.eval(e.right))
	}
	if left := s.evalMarked(e.left); truth(s.plain(left)) == (e.operator == "or") {
		return left
	}
	return s.evalMarked(e.right)
}

// A comparison is a chain such as a < b <= c.
type comparison struct {
	operands  []expr
	operators []string
}

func (e comparison) eval(s *scope) value {
	left := s.eval(e.operands[0])
	for i, operator := range e.operators {
		right := s.eval(e.operands[i+1])
		if !holds(operator, left, right) {
			return false
		}
		left = right
	}
	return true
}

type callExpr struct {
	callee    expr
	arguments []argument
}

func (e callExpr) eval(s *scope) value {
	name := describe(e.callee)
	switch callee := e.target(s).(type) {
	case function:
		return s.newCall(name, e.arguments, s.eval).to(callee)
	case macro:
		return s.newCall(name, e.arguments, s.evalMarked).to(callee.call)
	case *loop:
		return s.newCall(name, e.arguments, s.eval).to(callee.recurse)
	case undefined:
		panic(callee.failure())
	default:
		panic(failf("cannot call %s, which is %s", name, kindOf(callee)))
	}
}

// target prefers a method to a key of the same name, which could not be called.
func (e callExpr) target(s *scope) value {
	dotted, ok := e.callee.(attributeExpr)
	if !ok {
		return s.eval(e.callee)
	}
	receiver := defined(s.eval(dotted.of))
	if f, ok := method(receiver, dotted.name); ok {
		return f
	}
	if v, ok := member(receiver, dotted.name); ok {
		return v
	}
	panic(noSuchMethod(receiver, dotted.name))
}

type filterExpr struct {
	input     expr
	name      string
	arguments []argument
}

func (e filterExpr) eval(s *scope) value {
	input, evalArgument := s.evalMarked(e.input), s.eval
	if e.name == "default" || e.name == "d" {
		input, evalArgument = testable(input), s.evalStored
	}
	return s.newCall(e.name, e.arguments, evalArgument).markedFilter(input)
}

type testExpr struct {
	input     expr
	name      string
	arguments []argument
}

func (e testExpr) eval(s *scope) value {
	input := s.evalMarked(e.input)
	if e.name == "defined" || e.name == "undefined" {
		input = testable(input)
	}
	return s.newCall(e.name, e.arguments, s.eval).test(s.plain(input))
}

// testable lets a.b count as undefined if a is.
func testable(v value) value {
	if missing, ok := v.(missingParent); ok {
		return missing.parent
	}
	return v
}

// A captureExpr is the body of a set or filter block.
type captureExpr struct {
	body    body
	printed bool
}

func (e *captureExpr) eval(s *scope) value {
	if e.printed && s.muted() {
		return fragment("")
	}
	return e.body.capture(s.child())
}
