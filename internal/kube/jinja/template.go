package jinja

import (
	"path"
	"strings"
)

// A template is a parsed file.
type template struct {
	body   body
	blocks map[string]*blockTag
}

// A page is one rendering of a template, with those that it extends.
type page struct {
	top    *scope
	blocks map[string][]*blockTag // each one's versions, the child's first
	parent *template              // the next to render, once extends has run
	out    *strings.Builder
}

// render prints a template, and returns the scope with its top-level variables.
func (t *template) render(outer *scope) *scope {
	p := &page{blocks: map[string][]*blockTag{}, out: outer.out}
	p.top = &scope{outer.run, p, outer, map[string]value{"self": p}}
	p.addBlocks(t)
	p.render(t)
	return p.top
}

func (p *page) addBlocks(t *template) {
	for name, block := range t.blocks {
		p.blocks[name] = append(p.blocks[name], block)
	}
}

func (p *page) render(t *template) {
	p.top.nested(func() {
		t.body.execute(p.top)
		if parent := p.parent; parent != nil {
			p.parent = nil
			p.render(parent)
		}
	})
}

// attribute gives self.name(), which renders a block again.
func (p *page) attribute(name string) (value, bool) {
	return function(func(*call) value { return renderBlock(p.top, p.blocks[name]) }), p.blocks[name] != nil
}

type extendsTag struct{ name expr }

func (t extendsTag) execute(s *scope) jump {
	if s != s.page.top || s.page.parent != nil {
		panic(failf("extends may run only once, at the top level of a template"))
	}
	s.page.parent = s.load(str(defined(s.eval(t.name))))
	s.page.addBlocks(s.page.parent)
	return noJump
}

// muted reports whether this is the top level of a child template, where text,
// values and blocks print nothing. As in Jinja2, include, call and filter still do.
func (s *scope) muted() bool { return s.page.parent != nil && s.out == s.page.out }

type blockTag struct {
	name             string
	scoped, required bool
	body             body
}

func (t *blockTag) execute(s *scope) jump {
	if s.muted() {
		return noJump
	}
	if !t.scoped {
		s = s.page.top
	}
	s.print(renderBlock(s, s.page.blocks[t.name]))
	return noJump
}

func renderBlock(outer *scope, versions []*blockTag) fragment {
	if versions[0].required {
		panic(failf("the block %s is required", versions[0].name))
	}
	s := outer.child()
	if len(versions) > 1 {
		s.vars["super"] = function(func(*call) value { return renderBlock(outer, versions[1:]) })
	}
	return versions[0].body.capture(s)
}

// context returns what an included or imported template sees.
func (s *scope) context(isolated bool) *scope {
	if isolated {
		return &scope{run: s.run}
	}
	return s
}

type includeTag struct {
	names              expr // one, or a list of which the first that exists counts
	optional, isolated bool
}

func (t includeTag) execute(s *scope) jump {
	names := []value{s.eval(t.names)}
	if l, ok := names[0].(*list); ok && len(l.items) > 0 {
		names = l.items
	}
	for i, name := range names {
		_, exists := s.files[path.Clean(str(name))]
		if exists || i == len(names)-1 && !t.optional {
			s.load(str(defined(name))).render(s.context(t.isolated))
			break
		}
	}
	return noJump
}

type importExpr struct {
	name     expr
	isolated bool
}

func (e importExpr) eval(s *scope) value { return e.module(s) }

func (e importExpr) module(s *scope) (m module) {
	t := s.load(str(defined(s.eval(e.name))))
	s.capture(func() { m.top = t.render(s.context(e.isolated)) })
	return m
}

// A module is an imported template.
type module struct{ top *scope }

func (m module) attribute(name string) (value, bool) {
	v, ok := m.top.vars[name]
	return v, ok
}

type fromTag struct {
	source importExpr
	names  []importedName
}

type importedName struct{ name, alias string }

func (t fromTag) execute(s *scope) jump {
	m := t.source.module(s)
	for _, n := range t.names {
		v, ok := m.attribute(n.name)
		if !ok {
			v = undefined{name: n.name}
		}
		s.vars[n.alias] = v
	}
	return noJump
}
