package jinja

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A value is what an expression gives: nil for None, a bool, int, float64,
// string, *list, mapping, undefined, function, macro or object.
type value = any

// An undefined is a missing variable, key or item. It prints as nothing, is
// false and empty, and is an error in most other uses.
type undefined struct{ name string }

func (u undefined) failure() failure {
	return failf("%s is undefined: define it, or add |default(...)", u.name)
}

// These marked values come only from evalMarked. Filters, tests, methods and
// operators see what run.plain makes of them.
type (
	// A fragment is the template's own text. In YAML, its values are placeholders.
	fragment string
	// A jsonText is what tojson gives.
	jsonText string
	// A missingParent is a.b for an undefined a. It is an error, except for default and defined.
	missingParent struct{ parent undefined }
)

type list struct {
	items  []value
	tuple  bool
	given  bool     // it was passed in, so it must not change
	fields []string // names for the items of a tuple
}

func newList(items []value) *list {
	checkItems(len(items))
	return &list{items: items}
}

func newTuple(items ...value) *list { return &list{items: items, tuple: true} }

func textList(texts []string) *list {
	checkItems(len(texts))
	return newList(mapped(texts, func(text string) value { return text }))
}

// An object is a value that has only attributes, such as a loop or a namespace.
type object interface {
	attribute(name string) (value, bool)
}

func mapped[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func isA[T any](v value) bool {
	_, ok := v.(T)
	return ok
}

// kindOf names a value's type in an error.
func kindOf(v value) string {
	switch v := v.(type) {
	case nil:
		return "None"
	case bool:
		return "a boolean"
	case int:
		return "an integer"
	case float64:
		return "a float"
	case string:
		return "a string"
	case *list:
		if v.tuple {
			return "a tuple"
		}
		return "a list"
	case mapping:
		return "a dict"
	case undefined:
		return "the undefined " + v.name
	case function, macro:
		return "a function"
	}
	return "an object"
}

func defined(v value) value {
	if u, ok := v.(undefined); ok {
		panic(u.failure())
	}
	return v
}

// isMissing reports whether a value counts as undefined for default and defined.
func isMissing(v value) bool { return v == nil || isA[undefined](v) }

func truth(v value) bool {
	switch v := v.(type) {
	case bool:
		return v
	case int:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case nil, undefined, *list, mapping:
		return length(v) > 0
	}
	return true
}

func length(v value) int {
	switch v := v.(type) {
	case string:
		return utf8.RuneCountInString(v)
	case mapping:
		return v.size()
	}
	return len(itemsOf(v))
}

// itemsOf returns what a loop over a value sees. The caller must not change it.
func itemsOf(v value) []value {
	switch v := v.(type) {
	case nil, undefined:
		return nil
	case string:
		checkItems(length(v))
		return textList(strings.Split(v, "")).items
	case *list:
		return v.items
	case mapping:
		return mapped(v.pairs(), entry.first)
	}
	panic(failf("want a list, a dict or a string, not %s", kindOf(v)))
}

// member finds a[key] or a.key.
func member(of, key value) (value, bool) {
	v, found := itemOf(of, key)
	name, isName := key.(string)
	// A missing key such as spec.update is undefined, rather than a method that is true.
	if found || !isName || isA[mapping](of) && !slices.Contains([]string{"keys", "values", "items", "get"}, name) {
		return v, found
	}
	return attribute(of, name)
}

func itemOf(of, key value) (value, bool) {
	if m, ok := of.(mapping); ok {
		return m.get(key)
	}
	i, ok := asInt(key)
	if !ok || !isA[string](of) && !isA[*list](of) {
		return nil, false
	}
	items := itemsOf(of)
	if i < 0 {
		i += len(items)
	}
	if i < 0 || i >= len(items) {
		return nil, false
	}
	return items[i], true
}

func attribute(of value, name string) (value, bool) {
	switch of := of.(type) {
	case object:
		return of.attribute(name)
	case *list:
		if i := slices.Index(of.fields, name); i >= 0 {
			return of.items[i], true
		}
	}
	return method(of, name)
}

// slice gives of[start:stop:step].
func slice(of, start, stop, step value) value {
	switch of := defined(of).(type) {
	case string:
		return string(sliceOf([]rune(of), start, stop, step))
	case *list:
		return &list{items: sliceOf(of.items, start, stop, step), tuple: of.tuple}
	}
	panic(failf("cannot slice %s: want a list or a string", kindOf(of)))
}

func sliceOf[T any](items []T, start, stop, step value) (picked []T) {
	n, by := len(items), 1
	if step != nil {
		by = min(max(integer(step), -n-1), n+1)
	}
	switch {
	case by > 0:
		for i, end := bound(start, 0, n, 0), bound(stop, n, n, 0); i < end; i += by {
			picked = append(picked, items[i])
		}
	case by < 0:
		for i, end := bound(start, n-1, n, -1), bound(stop, -1, n, -1); i > end; i += by {
			picked = append(picked, items[i])
		}
	default:
		panic(failf("the step of a slice cannot be 0"))
	}
	return picked
}

// bound resolves one end of a slice of n items, to between lowest and lowest+n.
func bound(v value, fallback, n, lowest int) int {
	if v == nil {
		return fallback
	}
	i := integer(v)
	if i < 0 {
		i += n
	}
	return min(max(i, lowest), lowest+n)
}
