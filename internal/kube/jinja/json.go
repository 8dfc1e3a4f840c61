package jinja

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

func toJSON(in value, c *call) value {
	text := jsonAt(in, 0)
	indent := c.optional("indent", nil)
	c.flag("ensure_ascii") // earlier releases take it, and ignore it
	if indent != nil {
		padding := indentation(indent)
		checkSize(len(padding) * len(text))
		var out bytes.Buffer
		if err := json.Indent(&out, []byte(text), "", padding); err != nil {
			panic(c.failf("%v", err))
		}
		text = out.String()
	}
	return text
}

func jsonAt(v value, depth int) string {
	inner := func(v value) string { return jsonAt(v, deeper(depth)) }
	switch v := v.(type) {
	case nil, undefined:
		return "null"
	case bool, int, float64:
		return strings.ToLower(repr(v))
	case string:
		text, _ := json.Marshal(v) // no string fails
		return strings.ReplaceAll(string(text), "'", `\u0027`)
	case *list:
		return "[" + joinEach(v.items, ",", inner) + "]"
	case mapping:
		pairs := slices.SortedFunc(slices.Values(v.pairs()), byKey)
		return "{" + joinEach(pairs, ",", func(e entry) string { return jsonKey(e.key) + ":" + inner(e.value) }) + "}"
	}
	panic(failf("cannot turn %s into JSON", kindOf(v)))
}

func jsonKey(key value) string {
	switch key.(type) {
	case string:
		return jsonAt(key, 0)
	case nil, bool, int, float64:
		return `"` + jsonAt(key, 0) + `"`
	}
	panic(failf("%s cannot be a key in JSON", kindOf(key)))
}
