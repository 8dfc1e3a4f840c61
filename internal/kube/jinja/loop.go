package jinja

import "math"

type forTag struct {
	target, items   expr
	condition       expr // may be nil
	recursive       bool
	body, otherwise body
}

func (t *forTag) execute(s *scope) jump { return t.iterate(s, s.eval(t.items), 0) }

func (t *forTag) iterate(s *scope, items value, depth int) jump {
	source, ok := items.(*list) // a list may grow while the loop runs
	if !ok {
		source = newList(itemsOf(items))
	}
	l := &loop{tag: t, outer: s, at: s.at, source: source, depth: depth}
	for ; l.has(l.index); l.index++ {
		inner := l.scopeFor(l.items[l.index])
		inner.vars["loop"] = l
		if t.body.execute(inner) == breakLoop {
			break
		}
	}
	if len(l.items) == 0 {
		return t.otherwise.execute(s.child())
	}
	return noJump
}

// A loop is a running for tag, and the value of its variable loop.
type loop struct {
	tag    *forTag
	outer  *scope
	at     position
	source *list
	read   int     // items of source
	items  []value // those that met the condition
	index  int
	depth  int
	last   *list // the arguments of changed
}

func (l *loop) scopeFor(item value) *scope {
	s := l.outer.child()
	s.at = l.at
	s.checkTime()
	s.assign(l.tag.target, item)
	return s
}

// has reports whether there is an i-th item. It tests the condition as late as
// it can, as Jinja2 does, because the body may change what the condition reads.
func (l *loop) has(i int) bool {
	for ; i >= len(l.items) && l.read < len(l.source.items); l.read++ {
		item := l.source.items[l.read]
		if l.tag.condition == nil || truth(l.scopeFor(item).eval(l.tag.condition)) {
			l.items = append(l.items, item)
		}
	}
	return 0 <= i && i < len(l.items)
}

func (l *loop) length() int {
	l.has(math.MaxInt)
	return len(l.items)
}

func (l *loop) item(i int) (value, bool) {
	if !l.has(i) {
		return nil, false
	}
	return l.items[i], true
}

func (l *loop) attribute(name string) (value, bool) {
	switch name {
	case "index":
		return l.index + 1, true
	case "index0":
		return l.index, true
	case "revindex":
		return l.length() - l.index, true
	case "revindex0":
		return l.length() - l.index - 1, true
	case "first":
		return l.index == 0, true
	case "last":
		return !l.has(l.index + 1), true
	case "length":
		return l.length(), true
	case "depth":
		return l.depth + 1, true
	case "depth0":
		return l.depth, true
	case "previtem":
		return l.item(l.index - 1)
	case "nextitem":
		return l.item(l.index + 1)
	case "cycle":
		return function(l.cycle), true
	case "changed":
		return function(l.changed), true
	}
	return nil, false
}

func (l *loop) cycle(c *call) value {
	items := c.atLeastOne()
	return items[l.index%len(items)]
}

func (l *loop) changed(c *call) value {
	before := l.last
	l.last = newList(c.rest())
	return before == nil || !equal(before, l.last)
}

func (l *loop) recurse(c *call) value {
	if !l.tag.recursive {
		panic(failf("to call loop, write recursive at the end of its for tag"))
	}
	return c.capture(func() { c.nested(func() { l.tag.iterate(l.outer, c.need("items"), l.depth+1) }) })
}
