package jinja

import (
	"cmp"
	"math/big"
	"slices"
	"strings"
)

// operate applies a binary operator that is not a comparison.
func operate(operator string, a, b value) value {
	if operator == "~" {
		return join([]string{str(a), str(b)}, "")
	}
	if format, ok := a.(string); ok && operator == "%" {
		return percent(format, b)
	}
	x, _ := defined(a).(*list)
	y, _ := defined(b).(*list)
	switch {
	case isNumber(a) && isNumber(b):
		return arithmetic(operator, a, b)
	case operator == "+" && isA[string](a) && isA[string](b):
		return operate("~", a, b)
	case operator == "+" && x != nil && y != nil && x.tuple == y.tuple:
		checkItems(len(x.items) + len(y.items))
		return &list{items: slices.Concat(x.items, y.items), tuple: x.tuple}
	case operator == "*" && isNumber(a) && (y != nil || isA[string](b)):
		return operate("*", b, a)
	case operator == "*" && isNumber(b) && isA[string](a):
		return repeat(str(a), integer(b))
	case operator == "*" && isNumber(b) && x != nil:
		times := min(max(integer(b), 0), maxItems+1)
		checkItems(len(x.items) * times)
		return &list{items: slices.Repeat(x.items, times), tuple: x.tuple}
	}
	panic(failf("cannot use %s on %s and %s: convert one with |int or |list, or join text with ~", operator, kindOf(a), kindOf(b)))
}

// holds applies a comparison.
func holds(operator string, a, b value) bool {
	switch operator {
	case "==":
		return equal(a, b)
	case "!=":
		return !equal(a, b)
	case "in":
		return contains(b, a)
	case "not in":
		return !contains(b, a)
	case "<":
		return compare(a, b) < 0
	case "<=":
		return compare(a, b) <= 0
	case ">":
		return compare(a, b) > 0
	}
	return compare(a, b) >= 0
}

func contains(container, item value) bool {
	switch container := container.(type) {
	case string:
		if !isA[string](item) {
			panic(failf("cannot look for %s in a string: add |string", kindOf(item)))
		}
		return strings.Contains(container, str(item))
	case mapping:
		_, ok := container.get(item)
		return ok
	}
	return slices.ContainsFunc(itemsOf(container), equalTo(item))
}

func equal(a, b value) bool { return equalAt(a, b, 0) }

func equalTo(a value) func(value) bool { return func(b value) bool { return equal(a, b) } }

func equalAt(a, b value, depth int) bool {
	same := func(a, b value) bool { return equalAt(a, b, deeper(depth)) }
	switch a := a.(type) {
	case bool, int, float64:
		return isNumber(b) && compare(a, b) == 0
	case undefined:
		return isA[undefined](b)
	case *list:
		b, ok := b.(*list)
		return ok && (a == b || a.tuple == b.tuple && slices.EqualFunc(a.items, b.items, same))
	case mapping:
		b, ok := b.(mapping)
		return ok && a.size() == b.size() && !slices.ContainsFunc(a.pairs(), func(e entry) bool {
			other, ok := b.get(e.key)
			return !ok || !same(e.value, other)
		})
	case function:
		return false
	}
	return a == b
}

func compare(a, b value) int {
	x, _ := defined(a).(*list)
	y, _ := defined(b).(*list)
	switch {
	case isA[int](a) && isA[int](b):
		return cmp.Compare(integer(a), integer(b))
	case isNumber(a) && isNumber(b):
		return exactly(a).Cmp(exactly(b))
	case isA[string](a) && isA[string](b):
		return cmp.Compare(str(a), str(b))
	case x != nil && y != nil && x.tuple == y.tuple:
		return slices.CompareFunc(x.items, y.items, func(a, b value) int {
			if equal(a, b) { // None has no order, but equals itself
				return 0
			}
			return compare(a, b)
		})
	}
	panic(failf("cannot order %s and %s: convert one with |int or |string", kindOf(a), kindOf(b)))
}

func exactly(v value) *big.Float {
	if n, ok := asInt(v); ok {
		return new(big.Float).SetInt64(int64(n))
	}
	return big.NewFloat(float(v))
}
