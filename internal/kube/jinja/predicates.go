package jinja

type predicate func(value, *call) bool

// tests are what may follow "is". They are set in init, because two of them read the tables.
var tests map[string]predicate

func init() {
	tests = map[string]predicate{
		"defined":     only(func(v value) bool { return !isMissing(v) }),
		"undefined":   only(isMissing),
		"none":        only(func(v value) bool { return v == nil }),
		"true":        only(func(v value) bool { return v == true }),
		"false":       only(func(v value) bool { return v == false }),
		"boolean":     only(isA[bool]),
		"integer":     only(isA[int]),
		"float":       only(isA[float64]),
		"number":      only(isNumber),
		"string":      only(isA[string]),
		"mapping":     only(isA[mapping]),
		"sequence":    only(isSequence),
		"iterable":    only(isSequence),
		"callable":    only(func(v value) bool { return isA[function](v) || isA[macro](v) || isA[*loop](v) || isA[undefined](v) }),
		"lower":       only(func(v value) bool { return allCased(str(v), isLower) }),
		"upper":       only(func(v value) bool { return allCased(str(v), isUpper) }),
		"odd":         only(func(v value) bool { return equal(operate("%", v, 2), 1) }),
		"even":        only(func(v value) bool { return equal(operate("%", v, 2), 0) }),
		"filter":      only(func(v value) bool { return filters[str(v)] != nil }),
		"test":        only(func(v value) bool { return tests[str(v)] != nil }),
		"divisibleby": func(v value, c *call) bool { return equal(operate("%", v, c.need("num")), 0) },
		"in":          func(v value, c *call) bool { return contains(c.need("seq"), v) },
		"sameas":      sameAs,
		"escaped": func(_ value, c *call) bool {
			panic(c.failf("not supported, as no text is marked as escaped: remove the test"))
		},
	}
	for operator, names := range map[string][]string{
		"==": {"eq", "equalto"}, "!=": {"ne"}, "<": {"lt", "lessthan"}, "<=": {"le"}, ">": {"gt", "greaterthan"}, ">=": {"ge"},
	} {
		for _, name := range append(names, operator) {
			tests[name] = func(v value, c *call) bool { return holds(operator, v, c.need("other")) }
		}
	}
}

// test applies the test that the call names.
func (c *call) test(in value) bool {
	test, ok := tests[c.name]
	if !ok {
		panic(failf("there is no test named %s: %s", c.name, oneOf(tests)))
	}
	return truth(c.to(func(c *call) value { return test(in, c) }))
}

func only(is func(value) bool) predicate { return func(v value, _ *call) bool { return is(v) } }

func isSequence(v value) bool {
	return isA[string](v) || isA[*list](v) || isA[mapping](v) || isA[undefined](v)
}

// sameAs answers only where Python's answer does not depend on how it stores values.
func sameAs(v value, c *call) bool {
	other := c.need("other")
	if kindOf(v) != kindOf(other) || !equal(v, other) {
		return false
	}
	switch v := v.(type) {
	case nil, bool:
		return true
	case int:
		if -5 <= v && v <= 256 { // Python keeps one of each
			return true
		}
	case *list, *dict:
		if v == other {
			return true
		}
	}
	panic(c.failf("cannot tell equal values apart: write =="))
}
