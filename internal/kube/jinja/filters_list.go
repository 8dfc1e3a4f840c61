package jinja

import (
	"slices"
	"strconv"
	"strings"
)

// A key picks what to sort, group or test an item by.
type key func(value) value

func itself(v value) value { return v }

// keyAt follows a path such as "a.b.0". A missing step gives the fallback, unless that is None.
func keyAt(path, fallback value) key {
	if path == nil {
		return itself
	}
	steps := []value{path}
	if text, ok := path.(string); ok {
		steps = mapped(strings.Split(text, "."), pathKey)
	}
	return func(v value) value {
		for _, step := range steps {
			var ok bool
			if v, ok = member(defined(v), step); !ok {
				v = undefined{name: "an item's attribute"}
			}
			if fallback != nil && isA[undefined](v) {
				v = fallback
			}
		}
		return v
	}
}

func pathKey(step string) value {
	if i, err := strconv.ParseUint(step, 10, 31); err == nil {
		return int(i)
	}
	return step
}

func (k key) withCase(sensitive bool) key {
	return func(v value) value {
		v = k(v)
		if text, ok := v.(string); ok && !sensitive {
			return lower(text)
		}
		return v
	}
}

// takeKey takes the two parameters that several filters end in.
func takeKey(c *call) key {
	sensitive := c.flag("case_sensitive")
	return keyAt(c.optional("attribute", nil), nil).withCase(sensitive)
}

func (k key) pair(item value) entry { return entry{k(item), item} }

func byKey(a, b entry) int { return compare(a.key, b.key) }

func sorted(items []value, by key, descending bool) []value {
	pairs := mapped(items, by.pair)
	slices.SortStableFunc(pairs, func(a, b entry) int {
		if descending {
			return byKey(b, a)
		}
		return byKey(a, b)
	})
	return mapped(pairs, entry.second)
}

func reversed[T any](items []T) []T {
	items = slices.Clone(items)
	slices.Reverse(items)
	return items
}

func keep(items []value, wanted func(value) bool) []value {
	return slices.DeleteFunc(slices.Clone(items), func(item value) bool { return !wanted(item) })
}

func firstOf(items []value) value {
	if len(items) == 0 {
		return undefined{name: "an item of an empty list"}
	}
	return items[0]
}

func reverse(in value, _ *call) value {
	if text, ok := in.(string); ok {
		return backwards(text)
	}
	return newList(reversed(itemsOf(in)))
}

func sortFilter(in value, c *call) value {
	descending, sensitive := c.flag("reverse"), c.flag("case_sensitive")
	paths := []value{c.optional("attribute", nil)}
	if text, ok := paths[0].(string); ok {
		paths = textList(strings.Split(text, ",")).items
	}
	keys := mapped(paths, func(path value) key { return keyAt(path, nil).withCase(sensitive) })
	return newList(sorted(itemsOf(in), func(item value) value {
		return newList(mapped(keys, func(k key) value { return k(item) }))
	}, descending))
}

func dictSort(in value, c *call) value {
	sensitive := c.flag("case_sensitive")
	by := slices.Index([]string{"key", "value"}, c.textOr("by", "key"))
	if by < 0 {
		panic(c.failf(`want by="key" or by="value"`))
	}
	return newList(sorted(mapped(asMapping(in).pairs(), entry.tuple), keyAt(by, nil).withCase(sensitive), c.flag("reverse")))
}

func items(in value, _ *call) value {
	if isMissing(in) {
		return newList(nil)
	}
	return newList(mapped(asMapping(in).pairs(), entry.tuple))
}

func extreme(pick func([]entry, func(a, b entry) int) entry) filter {
	return func(in value, c *call) value {
		pairs := mapped(itemsOf(in), takeKey(c).pair)
		if len(pairs) == 0 {
			return firstOf(nil)
		}
		return pick(pairs, byKey).value
	}
}

func unique(in value, c *call) value {
	by, seen := takeKey(c), map[value]bool{}
	return newList(keep(itemsOf(in), func(item value) bool {
		hash := hashKey(by(item))
		first := !seen[hash]
		seen[hash] = true
		return first
	}))
}

func groupBy(in value, c *call) value {
	grouper := keyAt(c.need("attribute"), c.optional("default", nil))
	by := grouper.withCase(c.flag("case_sensitive"))
	var groups []value
	var members *list
	for _, item := range sorted(itemsOf(in), by, false) {
		if members == nil || !equal(by(members.items[0]), by(item)) {
			members = &list{}
			groups = append(groups, &list{items: []value{grouper(item), members}, tuple: true, fields: []string{"grouper", "list"}})
		}
		members.items = append(members.items, item)
	}
	return newList(groups)
}

func joinFilter(in value, c *call) value {
	separator := str(c.optional("d", ""))
	return joinEach(mapped(itemsOf(in), keyAt(c.optional("attribute", nil), nil)), separator, str)
}

func sum(in value, c *call) value {
	terms, total := mapped(itemsOf(in), keyAt(c.optional("attribute", nil), nil)), c.optional("start", 0)
	for _, term := range terms {
		c.checkTime()
		total = operate("+", total, term)
	}
	return total
}

func mapFilter(in value, c *call) value {
	if len(c.positional) == 0 {
		return newList(mapped(itemsOf(in), keyAt(c.need("attribute"), c.optional("default", nil))))
	}
	next := c.forward(c.text("filter"))
	return newList(mapped(itemsOf(in), func(item value) value { return next().filter(item) }))
}

func selector(wanted bool) filter {
	return func(in value, c *call) value { return selectBy(in, itself, wanted, c) }
}

func attributeSelector(wanted bool) filter {
	return func(in value, c *call) value { return selectBy(in, keyAt(c.need("attribute"), nil), wanted, c) }
}

func selectBy(in value, by key, wanted bool, c *call) value {
	passes := truth
	if len(c.positional) > 0 {
		next := c.forward(c.text("test"))
		passes = func(v value) bool { return next().test(v) }
	}
	return newList(keep(itemsOf(in), func(item value) bool { return passes(by(item)) == wanted }))
}

func takeCount(c *call, name string) int {
	n := integer(c.need(name))
	if n < 1 {
		panic(c.failf("want a count of at least 1"))
	}
	checkItems(n)
	return n
}

func batch(in value, c *call) value {
	size, fill := takeCount(c, "linecount"), c.optional("fill_with", nil)
	var rows []value
	for row := range slices.Chunk(slices.Clone(itemsOf(in)), size) {
		for fill != nil && len(row) < size {
			row = append(row, fill)
		}
		rows = append(rows, newList(row))
	}
	return newList(rows)
}

// columns is the slice filter. The first columns take the items that are left over.
func columns(in value, c *call) value {
	rest, all, fill := itemsOf(in), make([]value, takeCount(c, "slices")), c.optional("fill_with", nil)
	size, longer := len(rest)/len(all), len(rest)%len(all)
	for i := range all {
		n := size
		if i < longer {
			n++
		}
		column := slices.Clone(rest[:n])
		if fill != nil && i >= longer {
			column = append(column, fill)
		}
		all[i], rest = newList(column), rest[n:]
	}
	return newList(all)
}
