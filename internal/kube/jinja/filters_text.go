package jinja

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	word         = regexp.MustCompile(`[\pL\pN_]+`)
	titleWord    = regexp.MustCompile(`[^-({\[<\s\pZ\v\x1c-\x1f\x{85}]+`)
	wordsAndGaps = regexp.MustCompile(`[\s\v]+|[^\s\v]+`)
)

func base64Encode(in value, _ *call) value {
	return base64.StdEncoding.EncodeToString([]byte(orEmpty(defined(in))))
}

func base64Decode(s string, c *call) value {
	text, err := base64.StdEncoding.DecodeString(s)
	if err != nil || !utf8.Valid(text) {
		panic(c.failf("want UTF-8 text in base64"))
	}
	return string(text)
}

func titleFilter(s string) string {
	return titleWord.ReplaceAllStringFunc(s, func(word string) string {
		first, rest := cutFirst(word)
		return upper(first) + lower(rest)
	})
}

func formatFilter(s string, c *call) value {
	if len(c.positional) == 0 && c.named.size() > 0 {
		return percent(s, c.keywords())
	}
	return percent(s, newTuple(c.rest()...))
}

func replaceFilter(s string, c *call) value {
	from, to, count := str(c.need("old")), str(c.need("new")), c.optional("count", nil)
	if count == nil {
		count = -1
	}
	return replace(s, from, to, integer(count))
}

// indentation reads a number of spaces, or the text to indent with.
func indentation(width value) string {
	if text, ok := width.(string); ok {
		return text
	}
	return repeat(" ", integer(width))
}

func indent(in value, c *call) value {
	padding, first, blank := indentation(c.optional("width", 4)), c.flag("first"), c.flag("blank")
	wanted := first
	return joinEach(splitLines(c.asText(in)+"\n", false), "\n", func(line string) string {
		if wanted && (first || blank || line != "") {
			line = padding + line
		}
		wanted, first = true, false
		return line
	})
}

func truncate(in value, c *call) value {
	size, midWord, end, leeway := c.intOr("length", 255), c.flag("killwords"), c.textOr("end", "..."), c.intOr("leeway", 5)
	if size < length(end) || leeway < 0 {
		panic(c.failf("want a length of at least %d, and a leeway of at least 0", length(end)))
	}
	if length(in)-leeway <= size {
		return in
	}
	text := string([]rune(c.asText(in))[:size-length(end)])
	if i := strings.LastIndex(text, " "); i >= 0 && !midWord {
		text = text[:i]
	}
	return text + end
}

// prettyPrint gives Python's answer where that is one line.
func prettyPrint(in value, c *call) value {
	text := repr(withSortedKeys(in, 0))
	if length(text) > 80 {
		panic(c.failf("cannot lay out more than one line: write |tojson(indent=2)"))
	}
	return text
}

func withSortedKeys(v value, depth int) value {
	inner := func(v value) value { return withSortedKeys(v, deeper(depth)) }
	switch v := v.(type) {
	case *list:
		return &list{items: mapped(v.items, inner), tuple: v.tuple}
	case mapping:
		d := &dict{}
		for _, e := range slices.SortedFunc(slices.Values(v.pairs()), byKey) {
			d.set(e.key, inner(e.value))
		}
		return d
	}
	return v
}
