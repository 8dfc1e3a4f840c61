package jinja

import (
	"maps"
	"slices"
)

// A mapping is a Dict that was passed in, or a dict that the template made.
type mapping interface {
	get(key value) (value, bool)
	pairs() []entry
	size() int
}

type entry struct{ key, value value }

func (e entry) first() value  { return e.key }
func (e entry) second() value { return e.value }
func (e entry) tuple() value  { return newTuple(e.key, e.value) }

func (d Dict) get(key value) (value, bool) {
	name, isText := hashKey(key).(string)
	v, ok := d[name]
	return fromGo(v), ok && isText
}

// pairs are sorted, so that equal input gives equal output.
func (d Dict) pairs() []entry {
	return mapped(slices.Sorted(maps.Keys(d)), func(key string) entry { return entry{key, fromGo(d[key])} })
}

func (d Dict) size() int { return len(d) }

// A dict keeps its keys in the order of insertion.
type dict struct {
	entries []entry
	index   map[value]int // by hashKey
}

func (d *dict) pairs() []entry { return d.entries }
func (d *dict) size() int      { return len(d.entries) }

func (d *dict) get(key value) (value, bool) {
	if i, ok := d.index[hashKey(key)]; ok {
		return d.entries[i].value, true
	}
	return nil, false
}

func (d *dict) set(key, v value) {
	hash := hashKey(key)
	if i, ok := d.index[hash]; ok {
		d.entries[i].value = v
		return
	}
	if d.index == nil {
		d.index = map[value]int{}
	}
	checkItems(len(d.entries) + 1)
	d.index[hash] = len(d.entries)
	d.entries = append(d.entries, entry{key, v})
}

func (d *dict) remove(key value) (value, bool) {
	i, ok := d.index[hashKey(key)]
	if !ok {
		return nil, false
	}
	v := d.entries[i].value
	delete(d.index, hashKey(key))
	d.entries = slices.Delete(d.entries, i, i+1)
	for ; i < len(d.entries); i++ {
		d.index[hashKey(d.entries[i].key)] = i
	}
	return v, true
}

// update takes the arguments of Python's dict(): a mapping or pairs, and keywords.
func (d *dict) update(c *call) *dict {
	var entries []entry
	if len(c.positional) > 0 {
		entries = pairsOf(defined(c.need("items")))
	}
	for _, e := range slices.Concat(entries, c.keywords().entries) {
		d.set(e.key, e.value)
	}
	return d
}

func pairsOf(v value) []entry {
	if m, ok := v.(mapping); ok {
		return m.pairs()
	}
	return mapped(itemsOf(v), func(item value) entry {
		pair := itemsOf(item)
		if len(pair) != 2 {
			panic(failf("want a dict, or a list of pairs"))
		}
		return entry{pair[0], pair[1]}
	})
}

// hashKey returns a comparable value, which is the same for keys that Python calls equal.
func hashKey(key value) value { return hashKeyAt(key, 0) }

func hashKeyAt(key value, depth int) value {
	switch key := key.(type) {
	case nil, string, int:
		return key
	case bool:
		return number(key)
	case float64:
		if whole := int(key); float64(whole) == key {
			return whole
		}
		return key
	case undefined:
		return undefined{}
	case *list:
		if key.tuple {
			var chain [2]value
			for _, item := range key.items {
				chain = [2]value{chain, hashKeyAt(item, deeper(depth))}
			}
			return chain
		}
	}
	panic(failf("%s cannot be a key: use a string, a number or a tuple", kindOf(key)))
}
