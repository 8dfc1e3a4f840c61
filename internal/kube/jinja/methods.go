package jinja

import (
	"maps"
	"slices"
	"strings"
)

const notThere = "the item is not there: check with in first"

// method returns a method, bound to its receiver.
func method(receiver value, name string) (function, bool) {
	switch receiver := receiver.(type) {
	case string:
		return bind(stringMethods, name, receiver)
	case *list:
		return bind(listMethods, name, receiver)
	case mapping:
		return bind(dictMethods, name, receiver)
	}
	return nil, false
}

func bind[T any, M ~func(T, *call) value](methods map[string]M, name string, receiver T) (function, bool) {
	m, ok := methods[name]
	return func(c *call) value { return m(receiver, c) }, ok
}

func noSuchMethod(receiver value, name string) failure {
	choices := "use a filter"
	switch receiver.(type) {
	case string:
		choices = oneOf(stringMethods)
	case *list:
		choices = oneOf(listMethods)
	case mapping:
		choices = oneOf(dictMethods)
	}
	return failf("%s has no method %s: %s", kindOf(receiver), name, choices)
}

func oneOf[T any](table map[string]T) string {
	return "use one of " + strings.Join(slices.Sorted(maps.Keys(table)), ", ")
}

var listMethods = map[string]func(*list, *call) value{
	"copy":  func(l *list, _ *call) value { return newList(slices.Clone(l.items)) },
	"count": func(l *list, c *call) value { return len(keep(l.items, equalTo(c.need("item")))) },
	"index": func(l *list, c *call) value {
		item, n := c.need("item"), len(l.items)
		start, end := bound(c.intOr("start", 0), 0, n, 0), bound(c.intOr("end", n), n, n, 0)
		return start + indexOf(l.items[start:max(start, end)], item, c)
	},
	"pop":     popItem,
	"append":  changing(func(items []value, c *call) []value { return append(items, c.need("item")) }),
	"extend":  changing(func(items []value, c *call) []value { return append(items, itemsOf(c.need("items"))...) }),
	"clear":   changing(func([]value, *call) []value { return nil }),
	"reverse": changing(func(items []value, _ *call) []value { return reversed(items) }),
	"sort":    changing(func(items []value, c *call) []value { return sorted(items, itself, c.flag("reverse")) }),
	"insert": changing(func(items []value, c *call) []value {
		return slices.Insert(items, bound(integer(c.need("index")), 0, len(items), 0), c.need("item"))
	}),
	"remove": changing(func(items []value, c *call) []value {
		i := indexOf(items, c.need("item"), c)
		return slices.Delete(items, i, i+1)
	}),
}

func indexOf(items []value, item value, c *call) int {
	i := slices.IndexFunc(items, equalTo(item))
	if i < 0 {
		panic(c.failf(notThere))
	}
	return i
}

func (l *list) checkChangeable(c *call) {
	if l.given || l.tuple {
		panic(c.failf("cannot change a tuple, or a list that was passed in: set a variable to a copy, made with |list"))
	}
}

// changing makes a method that replaces a list's items and gives None.
func changing(change func([]value, *call) []value) func(*list, *call) value {
	return func(l *list, c *call) value {
		l.checkChangeable(c)
		l.items = change(l.items, c)
		checkItems(len(l.items))
		return nil
	}
}

func popItem(l *list, c *call) value {
	l.checkChangeable(c)
	i := c.intOr("index", -1)
	item, ok := itemOf(l, i)
	if !ok {
		panic(c.failf("there is no such item: check the length first"))
	}
	i = floorMod(i, len(l.items))
	l.items = slices.Delete(l.items, i, i+1)
	return item
}

// The names with iter, and has_key, are Python 2's.
var dictMethods = map[string]func(mapping, *call) value{
	"keys":       eachPair(entry.first),
	"iterkeys":   eachPair(entry.first),
	"values":     eachPair(entry.second),
	"itervalues": eachPair(entry.second),
	"items":      eachPair(entry.tuple),
	"iteritems":  eachPair(entry.tuple),
	"has_key":    func(m mapping, c *call) value { return contains(m, c.need("key")) },
	"copy":       func(m mapping, _ *call) value { return copyOf(m) },
	"get":        func(m mapping, c *call) value { return getOr(m, c.need("key"), c.optional("default", nil)) },
	"update": func(m mapping, c *call) value {
		changeable(m, c).update(c)
		return nil
	},
	"clear": func(m mapping, c *call) value {
		*changeable(m, c) = dict{}
		return nil
	},
	"setdefault": func(m mapping, c *call) value {
		key := c.need("key")
		v := getOr(m, key, c.optional("default", nil))
		changeable(m, c).set(key, v)
		return v
	},
	"pop": func(m mapping, c *call) value {
		v, found := changeable(m, c).remove(c.need("key"))
		fallback, given := c.take("default")
		if found {
			return v
		}
		if !given {
			panic(c.failf(notThere))
		}
		return fallback
	},
}

func eachPair(pick func(entry) value) func(mapping, *call) value {
	return func(m mapping, _ *call) value { return newList(mapped(m.pairs(), pick)) }
}

func getOr(m mapping, key, fallback value) value {
	if v, ok := m.get(key); ok {
		return v
	}
	return fallback
}

func copyOf(m mapping) *dict {
	d := &dict{}
	for _, e := range m.pairs() {
		d.set(e.key, e.value)
	}
	return d
}

func changeable(m mapping, c *call) *dict {
	d, ok := m.(*dict)
	if !ok {
		panic(c.failf("cannot change a dict that was passed in: set a variable to a copy, made with .copy()"))
	}
	return d
}

func asMapping(v value) mapping {
	m, ok := defined(v).(mapping)
	if !ok {
		panic(failf("want a dict, not %s", kindOf(v)))
	}
	return m
}
