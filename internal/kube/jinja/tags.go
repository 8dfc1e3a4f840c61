package jinja

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/parser"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

// A tag is a control structure made of a function.
type tag struct {
	at      *tokens.Token
	execute func(*exec.Renderer, *nodes.ControlStructureBlock) error
}

func (t tag) Position() *tokens.Token { return t.at }
func (t tag) String() string          { return "tag" }

func (t tag) Execute(r *exec.Renderer, block *nodes.ControlStructureBlock) error {
	return t.execute(r, block)
}

func (r *run) tags() *exec.ControlStructureSet {
	all := map[string]parser.ControlStructureParser{}
	set := exec.NewControlStructureSet(all).Update(builtins.ControlStructures)
	delete(all, "trans") // it would print values without placeholders
	all[printTag] = r.parsePrint
	all["filter"] = r.parseFilter
	all["set"] = parseSet(all["set"])
	for name, parse := range all {
		all[name] = r.limited(parse)
	}
	return set
}

// limited makes a tag check the run's limits. Every loop and recursion goes
// through a tag.
func (r *run) limited(parse parser.ControlStructureParser) parser.ControlStructureParser {
	return func(p, args *parser.Parser) (nodes.ControlStructure, error) {
		defer func() { r.depth-- }()
		if err := r.enter(); err != nil {
			return nil, err
		}
		at := p.Current()
		parsed, err := parse(p, args)
		if err != nil && !strings.Contains(err.Error(), "Line: ") {
			err = fmt.Errorf("%w (Line: %d)", err, at.Line)
		}
		inner, ok := parsed.(exec.ControlStructure)
		if err != nil || !ok {
			return parsed, err
		}
		return tag{at, func(renderer *exec.Renderer, block *nodes.ControlStructureBlock) error {
			defer func() { r.depth-- }()
			if err := r.enter(); err != nil {
				return err
			}
			return inner.Execute(renderer, block)
		}}, nil
	}
}

func (r *run) parsePrint(_, args *parser.Parser) (nodes.ControlStructure, error) {
	expression, err := args.ParseExpression()
	if err != nil {
		return nil, err
	}
	condition, alternative, err := args.ParseCondition()
	if err != nil {
		return nil, err
	}
	if !args.End() {
		return nil, args.Error("expected the end of the expression", args.Current())
	}
	return tag{execute: func(renderer *exec.Renderer, _ *nodes.ControlStructureBlock) error {
		chosen := expression
		if condition != nil {
			if holds := renderer.Eval(condition); holds.IsError() {
				return holds
			} else if !holds.IsTrue() {
				chosen = alternative
			}
		}
		if chosen == nil {
			return nil
		}
		value := renderer.Eval(chosen)
		return r.print(renderer, &exec.Value{Val: value.Val, Safe: value.Safe || isTemplateText(chosen)})
	}}, nil
}

// isTemplateText reports whether an expression gives the template's own text.
// gonja marks a macro's output as safe, but not a string literal or super().
func isTemplateText(expression nodes.Expression) bool {
	if call, ok := expression.(*nodes.Call); ok {
		name, ok := call.Func.(*nodes.Name)
		return ok && name.Name.Val == "super"
	}
	_, literal := expression.(*nodes.String)
	return literal
}

func (r *run) print(renderer *exec.Renderer, value *exec.Value) error {
	if value.IsError() {
		return value
	}
	text := value.String()
	r.printed += len(text)
	if r.values != nil {
		text = r.values.store(value)
	}
	_, err := io.WriteString(renderer.Output, text)
	return err
}

// parseFilter differs from gonja's in that the result goes through print.
func (r *run) parseFilter(p, args *parser.Parser) (nodes.ControlStructure, error) {
	var calls []*nodes.FilterCall
	for more := true; more; more = args.Match(tokens.Pipe) != nil {
		call, err := args.ParseFilter()
		if err != nil {
			return nil, err
		}
		calls = append(calls, call)
	}
	body, _, err := p.WrapUntil("endfilter")
	return tag{execute: func(renderer *exec.Renderer, _ *nodes.ControlStructureBlock) error {
		var out strings.Builder
		inner := renderer.Inherit()
		inner.Output = &out
		if err := inner.ExecuteWrapper(body); err != nil {
			return err
		}
		value := exec.AsSafeValue(out.String())
		for _, call := range calls {
			value = renderer.Evaluator().ExecuteFilter(call, value)
		}
		return r.print(renderer, value)
	}}, err
}

// parseSet wraps the set tag. It forbids assigning into the input variables,
// which the next rendering shares. It also stores a list by reference, so that
// items appended in a loop are still there after it.
func parseSet(parse parser.ControlStructureParser) parser.ControlStructureParser {
	return func(p, args *parser.Parser) (nodes.ControlStructure, error) {
		name, inside := args.Current().Val, args.Peek(tokens.Dot, tokens.LeftBracket) != nil
		parsed, err := parse(p, args)
		set, ok := parsed.(exec.ControlStructure)
		if err != nil || !ok {
			return parsed, err
		}
		return tag{execute: func(renderer *exec.Renderer, block *nodes.ControlStructureBlock) error {
			scope := renderer.Environment.Context
			before, _ := scope.Get(name)
			if _, given := exec.ToValue(before).Interface().(Dict); given && inside {
				return errors.New("cannot assign into " + name + ": use a namespace()")
			}
			if err := set.Execute(renderer, block); err != nil {
				return err
			}
			after, _ := scope.Get(name)
			if list, ok := after.(exec.ValuesList); ok {
				scope.Set(name, &list)
			}
			return nil
		}}, nil
	}
}
