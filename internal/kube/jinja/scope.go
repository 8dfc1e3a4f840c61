package jinja

// A scope holds the variables of a template, a macro call or one turn of a loop.
type scope struct {
	*run
	page   *page
	parent *scope
	vars   map[string]value
}

func (s *scope) child() *scope { return &scope{s.run, s.page, s, map[string]value{}} }

func (s *scope) lookup(name string) value {
	for ; s != nil; s = s.parent {
		if v, ok := s.vars[name]; ok {
			return v
		}
	}
	if f, ok := globals[name]; ok {
		return f
	}
	return undefined{name: name}
}

func (s *scope) assign(target expr, v value) {
	switch target := target.(type) {
	case variable:
		s.vars[string(target)] = v
	case listExpr:
		items := itemsOf(s.plain(v))
		if len(items) != len(target.items) {
			panic(failf("cannot unpack %d values into %d names; for the pairs of a dict, write .items()", len(items), len(target.items)))
		}
		for i, item := range items {
			s.assign(target.items[i], item)
		}
	case attributeExpr:
		s.namespace(target.of).set(target.name, s.plain(v))
	case itemExpr:
		s.namespace(target.of).set(s.eval(target.key), s.plain(v))
	default:
		panic(failf("can only assign to a name"))
	}
}

func (s *scope) namespace(e expr) *dict {
	n, ok := s.eval(e).(namespace)
	if !ok {
		panic(failf("cannot assign into %s: use a namespace()", describe(e)))
	}
	return n.fields
}

// eval evaluates an expression to a plain value.
func (s *scope) eval(e expr) value { return s.plain(s.evalMarked(e)) }

// evalMarked may also give a fragment, a jsonText or a missingParent.
func (s *scope) evalMarked(e expr) value {
	if s.operands++; s.operands > maxOperands {
		panic(failf("the expression is too long: split it with set"))
	}
	v := e.eval(s)
	s.operands--
	return v
}

// evalStored evaluates what goes into a variable, where only JSON keeps its mark.
func (s *scope) evalStored(e expr) value {
	v := s.evalMarked(e)
	if _, ok := v.(jsonText); ok {
		return v
	}
	return s.plain(v)
}

// plain removes a value's mark.
func (r *run) plain(v value) value {
	switch v := v.(type) {
	case fragment:
		if r.values != nil {
			return r.values.expand(string(v))
		}
		return string(v)
	case jsonText:
		return string(v)
	case missingParent:
		panic(v.parent.failure())
	}
	return v
}
