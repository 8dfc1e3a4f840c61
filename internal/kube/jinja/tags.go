package jinja

// A statement is a parsed tag, or the text between two.
type statement interface{ execute(*scope) jump }

// A jump is a break or continue on its way to the loop.
type jump string

const (
	noJump    jump = ""
	breakLoop jump = "break"
)

func (j jump) execute(*scope) jump { return j }

type located struct {
	at position
	statement
}

type body []located

func (b body) execute(s *scope) jump {
	for _, next := range b {
		s.at = next.at
		if j := next.execute(s); j != noJump {
			return j
		}
	}
	return noJump
}

func (b body) capture(s *scope) fragment {
	return s.capture(func() { s.nested(func() { b.execute(s) }) })
}

type printTag struct {
	value  expr
	always bool // even where the scope is muted
}

func (t printTag) execute(s *scope) jump {
	if t.always || !s.muted() {
		s.print(s.evalMarked(t.value))
	}
	return noJump
}

type doTag struct{ value expr }

func (t doTag) execute(s *scope) jump {
	s.eval(t.value)
	return noJump
}

type setTag struct{ target, value expr }

func (t setTag) execute(s *scope) jump {
	s.assign(t.target, s.evalStored(t.value))
	return noJump
}

type withTag struct {
	bindings []setTag
	body     body
}

func (t withTag) execute(s *scope) jump {
	inner := s.child()
	for _, b := range t.bindings {
		inner.assign(b.target, s.evalStored(b.value))
	}
	return t.body.execute(inner)
}

type ifTag struct {
	branches  []branch
	otherwise body
}

type branch struct {
	at        position
	condition expr
	body      body
}

func (t ifTag) execute(s *scope) jump {
	for _, b := range t.branches {
		if s.at = b.at; truth(s.eval(b.condition)) {
			return b.body.execute(s)
		}
	}
	return t.otherwise.execute(s)
}
