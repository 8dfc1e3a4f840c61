package jinja

// A macroExpr is the definition of a macro, or the body of a call tag.
type macroExpr struct {
	name       string
	parameters []parameter
	body       body
	// A macro takes these extra arguments only if its body reads them.
	varargs, kwargs, caller bool
}

type parameter struct {
	name     string
	fallback expr // may be nil
}

func (e *macroExpr) eval(s *scope) value { return macro{e, s} }

// A macro sees the variables of the place where it was defined.
type macro struct {
	*macroExpr
	outer *scope
}

func (m macro) call(c *call) value {
	s := m.outer.child()
	if m.caller {
		s.vars["caller"] = undefined{name: "caller"}
		if caller, ok := c.named.remove("caller"); ok {
			s.vars["caller"] = caller
		}
	}
	for _, p := range m.parameters {
		v, given := c.take(p.name)
		switch {
		case given:
		case p.fallback != nil:
			s.nested(func() { v = s.evalStored(p.fallback) })
		default:
			v = undefined{name: p.name}
		}
		s.vars[p.name] = v
	}
	if m.varargs {
		s.vars["varargs"] = newTuple(mapped(c.rest(), s.plain)...)
	}
	if m.kwargs {
		kwargs := &dict{}
		for _, named := range c.keywords().entries {
			kwargs.set(named.key, s.plain(named.value))
		}
		s.vars["kwargs"] = kwargs
	}
	return m.body.capture(s)
}
