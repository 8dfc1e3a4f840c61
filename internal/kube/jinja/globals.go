package jinja

var globals = map[string]function{
	"range":     rangeOf,
	"dict":      func(c *call) value { return new(dict).update(c) },
	"namespace": func(c *call) value { return namespace{new(dict).update(c)} },
	"cycler":    func(c *call) value { return &cycler{items: c.atLeastOne()} },
	"joiner":    joiner,
	"lipsum":    func(c *call) value { panic(c.failf(isRandom + ": write the text itself")) },
}

const isRandom = "not supported, because the output would change on every pass"

// rangeOf is bounded, as the count may come from a resource.
func rangeOf(c *call) value {
	start, stop := 0, integer(c.need("stop"))
	if second, ok := c.take("stop"); ok {
		start, stop = stop, integer(second)
	}
	step := c.intOr("step", 1)
	if step == 0 {
		panic(c.failf("the step cannot be 0"))
	}
	var numbers []value
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i = intArithmetic("+", i, step) {
		if numbers = append(numbers, i); len(numbers) > maxRange {
			panic(c.failf("more than %d numbers", maxRange))
		}
	}
	return newList(numbers)
}

type namespace struct{ fields *dict }

func (n namespace) attribute(name string) (value, bool) { return n.fields.get(name) }

type cycler struct {
	items []value
	at    int
}

func (c *cycler) attribute(name string) (value, bool) {
	switch name {
	case "current":
		return c.items[c.at], true
	case "next":
		return function(func(*call) value {
			item := c.items[c.at]
			c.at = (c.at + 1) % len(c.items)
			return item
		}), true
	case "reset":
		return function(func(*call) value {
			c.at = 0
			return nil
		}), true
	}
	return nil, false
}

func joiner(c *call) value {
	next, separator := value(""), c.optional("sep", ", ")
	return function(func(*call) (text value) {
		text, next = next, separator
		return text
	})
}
