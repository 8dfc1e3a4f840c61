package jinja

import "slices"

// statement reads a tag, from after its name to before its last %}.
func (p *parser) statement(name string) statement {
	switch name {
	case "if":
		return p.ifTag()
	case "for":
		return p.forTag()
	case "break", "continue":
		if !p.inLoop {
			panic(failf("%s must be directly inside a for loop", name))
		}
		return jump(name)
	case "set":
		return p.setTag()
	case "with":
		return p.withTag()
	case "do":
		return doTag{p.tuple(p.expression)}
	case "print":
		return printTag{value: asTemplateText(p.expression())}
	case "filter":
		block := &captureExpr{printed: true}
		filtered := p.filters(p.filter(block))
		block.body = p.captured("endfilter")
		return printTag{value: filtered, always: true}
	case "macro":
		name := p.name()
		p.expect("(")
		return setTag{variable(name), p.macro(name, p.parameters(), "endmacro")}
	case "call":
		return p.callTag()
	case "block":
		return p.blockTag()
	case "extends":
		return extendsTag{p.expression()}
	case "include":
		return includeTag{p.expression(), p.accept("ignore", "missing"), p.withoutContext()}
	case "import":
		return p.importTag()
	case "from":
		return p.fromTag()
	case "autoescape":
		if !p.accept("false") && !p.accept("False") {
			panic(failf("autoescape is not supported: write |escape after each value"))
		}
		b, _ := p.inner("endautoescape")
		return withTag{body: b}
	case "trans":
		panic(failf("trans is not supported: write the text itself"))
	}
	panic(failf("unexpected tag %q: check its spelling, and that the tags before it are closed", name))
}

func (p *parser) ifTag() statement {
	var tag ifTag
	end := "elif"
	for end == "elif" {
		b := branch{at: *p.at, condition: p.tuple(p.or)}
		b.body, end = p.inner("endif", "elif", "else")
		tag.branches = append(tag.branches, b)
	}
	if end == "else" {
		tag.otherwise, _ = p.inner("endif")
	}
	return tag
}

func (p *parser) forTag() statement {
	tag := &forTag{target: p.target()}
	p.expect("in")
	tag.items = p.tuple(p.or)
	if p.accept("if") {
		tag.condition = p.expression()
	}
	tag.recursive = p.accept("recursive")
	outer, end := p.inLoop, ""
	p.inLoop = true
	tag.body, end = p.inner("endfor", "else")
	if p.inLoop = outer; end == "else" {
		tag.otherwise, _ = p.inner("endfor")
	}
	return tag
}

// target reads what set, for and with assign to.
func (p *parser) target() expr {
	return p.tuple(func() expr { return p.postfix(p.primary()) })
}

func (p *parser) setTag() statement {
	target := p.target()
	if p.accept("=") {
		return setTag{target, p.tuple(p.expression)}
	}
	block := &captureExpr{}
	filtered := p.filters(block)
	block.body = p.captured("endset")
	return setTag{target, filtered}
}

func (p *parser) withTag() statement {
	var tag withTag
	for more := !p.sees("%}"); more; more = p.accept(",") {
		target := p.target()
		p.expect("=")
		tag.bindings = append(tag.bindings, setTag{target, p.expression()})
	}
	tag.body, _ = p.inner("endwith")
	return tag
}

func (p *parser) parameters() (all []parameter) {
	p.commas(")", func() {
		param := parameter{name: p.name()}
		if p.accept("=") {
			param.fallback = p.expression()
		}
		all = append(all, param)
	})
	return all
}

func (p *parser) macro(name string, parameters []parameter, end string) *macroExpr {
	start := len(p.names)
	b := p.captured(end)
	reads := func(name string) bool { return slices.Contains(p.names[start:], name) }
	return &macroExpr{name, parameters, b, reads("varargs"), reads("kwargs"), reads("caller")}
}

func (p *parser) callTag() statement {
	var parameters []parameter
	if p.accept("(") {
		parameters = p.parameters()
	}
	call, ok := p.expression().(callExpr)
	if !ok {
		panic(failf("want a call of a macro after call"))
	}
	call.arguments = append(call.arguments, argument{"caller", p.macro("caller", parameters, "endcall")})
	return printTag{value: call, always: true}
}

func (p *parser) blockTag() statement {
	tag := &blockTag{name: p.name(), scoped: p.accept("scoped"), required: p.accept("required")}
	if p.blocks[tag.name] != nil {
		panic(failf("there are two blocks named %s", tag.name))
	}
	p.blocks[tag.name] = tag
	tag.body = p.captured("endblock")
	p.accept(tag.name)
	return tag
}

func (p *parser) withoutContext() bool {
	return !p.accept("with", "context") && p.accept("without", "context")
}

func (p *parser) importTag() statement {
	name := p.expression()
	p.expect("as")
	return setTag{variable(p.name()), importExpr{name, p.withoutContext()}}
}

func (p *parser) fromTag() statement {
	tag := fromTag{source: importExpr{name: p.expression()}}
	p.expect("import")
	for more := true; more; more = p.accept(",") {
		name := p.name()
		alias := name
		if p.accept("as") {
			alias = p.name()
		}
		tag.names = append(tag.names, importedName{name, alias})
	}
	tag.source.isolated = p.withoutContext()
	return tag
}
