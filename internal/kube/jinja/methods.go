package jinja

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/exec"
)

// gonja cannot list a set's methods, so those that stay as they are are named here.
const stringMethods = `capitalize casefold center count encode endswith expandtabs find format
	format_map isalnum isalpha isascii isdecimal isdigit islower isnumeric isprintable isspace
	istitle isupper join ljust lower lstrip partition removeprefix removesuffix rfind rjust
	rpartition rsplit rstrip split splitlines startswith strip swapcase title upper zfill`

// methods returns the methods that templates can call. It leaves out those of
// gonja's that change only a copy of their receiver: an error is better than a
// lost change.
func methods() exec.Methods {
	all := builtins.Methods
	all.Str = pick(all.Str.Get, stringMethods, map[string]exec.Method[string]{"replace": replace, "index": indexInText})
	all.List = pick(all.List.Get, "copy", map[string]exec.Method[[]any]{
		"append": appendItem, "extend": extend, "index": indexInList, "count": countInList,
	})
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

func extend(_ []any, self *exec.Value, args *exec.VarArgs) (any, error) {
	if len(args.Args) != 1 || !args.First().IsList() {
		return nil, errors.New("extend takes one list")
	}
	for _, item := range itemsOf(args.First()) {
		if _, err := appendItem(nil, self, &exec.VarArgs{Args: []*exec.Value{item}}); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func itemsOf(list *exec.Value) []*exec.Value {
	items := make([]*exec.Value, list.Len())
	for i := range items {
		items[i] = list.Index(i)
	}
	return items
}

var errNotFound = errors.New("index takes one value, which must be there")

func indexInText(self string, _ *exec.Value, args *exec.VarArgs) (any, error) {
	if before, _, found := strings.Cut(self, args.First().String()); found && len(args.Args) == 1 {
		return utf8.RuneCountInString(before), nil
	}
	return nil, errNotFound
}

func indexInList(_ []any, self *exec.Value, args *exec.VarArgs) (any, error) {
	if i := slices.IndexFunc(itemsOf(self), args.First().EqualValueTo); i >= 0 && len(args.Args) == 1 {
		return i, nil
	}
	return nil, errNotFound
}

func countInList(list []any, self *exec.Value, args *exec.VarArgs) (any, error) {
	return len(list) - len(slices.DeleteFunc(itemsOf(self), args.First().EqualValueTo)), nil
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
