package jinja

// A function is a global, or a method with its receiver.
type function func(*call) value

// An argument has a keyword, "*", "**" or no name.
type argument struct {
	name  string
	value expr
}

// A call holds the arguments of a function, filter or test. The callee takes
// each of its parameters in order; an argument that is left over is an error.
type call struct {
	*run
	name       string
	positional []value
	named      *dict
}

func (s *scope) newCall(name string, arguments []argument, eval func(expr) value) *call {
	c := &call{run: s.run, name: name, named: &dict{}}
	for _, a := range arguments {
		switch a.name {
		case "":
			c.positional = append(c.positional, eval(a.value))
		case "*":
			c.positional = append(c.positional, itemsOf(s.eval(a.value))...)
		case "**":
			for _, e := range pairsOf(s.eval(a.value)) {
				c.addKeyword(c.asText(e.key), e.value)
			}
		default:
			c.addKeyword(a.name, eval(a.value))
		}
	}
	return c
}

func (c *call) addKeyword(name string, v value) {
	if _, repeated := c.named.get(name); repeated {
		panic(c.failf("a keyword argument is repeated"))
	}
	c.named.set(name, v)
}

func (c *call) to(f function) value {
	result := f(c)
	if len(c.positional) > 0 {
		panic(c.failf("too many arguments"))
	}
	if c.named.size() > 0 {
		panic(c.failf("unexpected argument %s", str(c.named.entries[0].key)))
	}
	if text, ok := result.(string); ok {
		checkSize(len(text))
	}
	return result
}

// forward returns a maker of calls that pass the remaining arguments to a filter or test.
func (c *call) forward(name string) func() *call {
	positional, named := c.rest(), c.keywords()
	return func() *call {
		c.checkTime()
		return &call{c.run, name, positional, copyOf(named)}
	}
}

func (c *call) failf(format string, args ...any) failure {
	return failure(c.name+": ") + failf(format, args...)
}

func (c *call) take(name string) (value, bool) {
	if len(c.positional) == 0 {
		return c.named.remove(name)
	}
	v := c.positional[0]
	c.positional = c.positional[1:]
	return v, true
}

func (c *call) need(name string) value {
	v, ok := c.take(name)
	if !ok {
		panic(c.failf("the argument %s is missing", name))
	}
	return v
}

func (c *call) optional(name string, fallback value) value {
	if v, ok := c.take(name); ok {
		return v
	}
	return fallback
}

func (c *call) flag(name string) bool { return truth(c.optional(name, false)) }

func (c *call) intOr(name string, fallback int) int { return integer(c.optional(name, fallback)) }

func (c *call) text(name string) string { return c.asText(c.need(name)) }

func (c *call) textOr(name, fallback string) string { return c.asText(c.optional(name, fallback)) }

func (c *call) asText(v value) string {
	text, ok := defined(v).(string)
	if !ok {
		panic(c.failf("want a string, not %s: add |string", kindOf(v)))
	}
	return text
}

// rest takes the remaining positional arguments.
func (c *call) rest() (all []value) {
	all, c.positional = c.positional, nil
	return all
}

func (c *call) atLeastOne() []value { return append([]value{c.need("item")}, c.rest()...) }

// keywords takes the remaining keyword arguments.
func (c *call) keywords() (all *dict) {
	all, c.named = c.named, &dict{}
	return all
}
