package jinja

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/exec"
)

// gonja cannot list a set's methods, so those that stay as they are are named here.
const stringMethods = `capitalize casefold center count encode endswith expandtabs find format
	format_map isalnum isalpha isascii isdecimal isdigit islower isnumeric isprintable isspace
	istitle isupper join ljust lower lstrip partition removeprefix removesuffix rfind rjust
	rpartition rsplit rstrip split splitlines startswith strip swapcase title upper zfill`

// methods leaves out those of gonja's that change a copy of their receiver:
// an error is better than a change that is lost.
func methods() exec.Methods {
	all := builtins.Methods
	all.Str = pick(all.Str.Get, stringMethods, map[string]exec.Method[string]{"replace": replace})
	all.List = pick(all.List.Get, "copy", map[string]exec.Method[[]any]{"append": appendItem})
	all.Dict = pick(dictMethod, "keys iterkeys values itervalues items iteritems get has_key",
		map[string]exec.Method[map[string]any]{"update": update})
	return all
}

func pick[T any](find func(string) (exec.Method[T], bool), names string, own map[string]exec.Method[T]) *exec.MethodSet[T] {
	for name := range strings.FieldsSeq(names) {
		if method, ok := find(name); ok {
			own[name] = method
		}
	}
	return exec.NewMethodSet(own)
}

func replace(self string, _ *exec.Value, args *exec.VarArgs) (any, error) {
	var from, to string
	var count int
	err := args.Take(
		exec.PositionalArgument("old", nil, exec.StringArgument(&from)),
		exec.PositionalArgument("new", nil, exec.StringArgument(&to)),
		exec.KeywordArgument("count", exec.AsValue(-1), exec.IntArgument(&count)),
	)
	return strings.Replace(self, from, to, count), err
}

func appendItem(_ []any, self *exec.Value, args *exec.VarArgs) (any, error) {
	list, ok := self.Interface().(*exec.ValuesList)
	if !ok || len(args.Args) != 1 {
		return nil, errors.New("append takes one item, and a list made by set")
	}
	item, err := snapshot(args.Args[0])
	*list = append(*list, item)
	return nil, err
}

func update(_ map[string]any, self *exec.Value, args *exec.VarArgs) (any, error) {
	dict, ok := self.Interface().(*exec.Dict)
	if !ok || len(args.Args) != 1 || !args.Args[0].IsDict() {
		return nil, errors.New("update takes one dict, and a dict made by set")
	}
	for _, key := range args.Args[0].Keys() {
		value, _ := args.Args[0].GetItem(key.String())
		value, err := snapshot(value)
		if err != nil {
			return nil, err
		}
		dict.Pairs = slices.DeleteFunc(dict.Pairs, func(p *exec.Pair) bool { return p.Key.EqualValueTo(key) })
		dict.Pairs = append(dict.Pairs, &exec.Pair{Key: key, Value: value})
	}
	return nil, nil
}

// snapshot copies a value, so that a list cannot come to hold itself.
func snapshot(value *exec.Value) (*exec.Value, error) {
	copied := value.ToGoSimpleType(false)
	err, _ := copied.(error)
	return exec.AsValue(copied), err
}

func globals() *exec.Context {
	all := exec.EmptyContext().Update(builtins.GlobalFunctions)
	all.Set("range", rangeOf)
	all.Set("dict", dictOf)
	all.Set("lipsum", nil) // it is random
	all.Set(percentFunction, percent)
	return all
}

// rangeOf is bounded, as the count may come from a resource.
func rangeOf(args *exec.VarArgs) ([]int, error) {
	if n := len(args.Args); n < 1 || n > 3 || slices.ContainsFunc(args.Args, func(v *exec.Value) bool { return !v.IsInteger() }) {
		return nil, errors.New("want one to three whole numbers")
	}
	start, stop, step := 0, args.Args[0].Integer(), 1
	if len(args.Args) > 1 {
		start, stop = stop, args.Args[1].Integer()
	}
	if len(args.Args) > 2 {
		step = args.Args[2].Integer()
	}
	numbers := []int{}
	for i := start; step >= 0 && i < stop || step < 0 && i > stop; i += step {
		if numbers = append(numbers, i); len(numbers) > maxRange {
			return nil, fmt.Errorf("more than %d numbers", maxRange)
		}
	}
	return numbers, nil
}

// dictOf has a fixed order, unlike gonja's.
func dictOf(args *exec.VarArgs) *exec.Dict {
	dict := exec.NewDict()
	for _, key := range slices.Sorted(maps.Keys(args.KwArgs)) {
		dict.Pairs = append(dict.Pairs, &exec.Pair{Key: exec.AsValue(key), Value: args.KwArgs[key]})
	}
	return dict
}

func percent(format, operand *exec.Value) (string, error) {
	args, tuple := operand.Interface().(exec.ValuesList)
	if !tuple {
		args = exec.ValuesList{operand}
	}
	return sprintf(format.String(), args)
}

// sprintf formats as Python does: %s takes anything, and a mismatch is an error.
func sprintf(format string, values []*exec.Value) (string, error) {
	args := make([]any, len(values))
	var mismatch error
	used := 0
	for i, value := range values {
		args[i] = formatter(func(state fmt.State, verb rune) {
			used++
			spec := fmt.FormatString(state, verb)
			switch {
			case verb == 's':
				fmt.Fprintf(state, spec, value.String())
			case strings.ContainsRune("doxX", verb) && value.IsNumber():
				fmt.Fprintf(state, spec, value.Integer())
			case strings.ContainsRune("eEfg", verb) && value.IsNumber():
				fmt.Fprintf(state, spec, value.Float())
			default:
				mismatch = fmt.Errorf("value %d does not suit %s", i+1, spec)
			}
		})
	}
	text := fmt.Sprintf(format, args...)
	if wanted := strings.Count(strings.ReplaceAll(format, "%%", ""), "%"); wanted != len(values) || used != wanted {
		return "", fmt.Errorf("the format takes %d values, not %d", wanted, len(values))
	}
	return text, mismatch
}

type formatter func(fmt.State, rune)

func (f formatter) Format(state fmt.State, verb rune) { f(state, verb) }

// jsonText is what the tojson filter gives.
type jsonText string

func (r *run) filters() *exec.FilterSet {
	all := map[string]exec.FilterFunction{}
	set := exec.NewFilterSet(all).Update(builtins.Filters)
	delete(all, "random") // each pass would be a change, and cause the next
	toJSON, items := all["tojson"], all["items"]
	all["tojson"] = func(e *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
		out := toJSON(e, exec.AsValue(in.ToGoSimpleType(false)), args)
		if out.IsError() {
			return out
		}
		return exec.AsValue(jsonText(out.String()))
	}
	all["items"] = func(e *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
		if !in.IsDict() {
			return items(e, in, args)
		}
		pairs := []any{} // gonja's come in random order
		for _, key := range in.Keys() {
			value, _ := in.GetItem(key.String())
			pairs = append(pairs, []any{key.Interface(), value.Interface()})
		}
		return exec.AsValue(pairs)
	}
	all["format"] = func(_ *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
		if in.IsError() {
			return in
		}
		text, err := sprintf(in.String(), args.Args)
		if err != nil {
			return exec.AsValue(err)
		}
		return exec.AsValue(text)
	}
	if r.vault != nil {
		for name, filter := range all {
			all[name] = r.vault.guard(name, filter)
		}
	}
	return set
}
