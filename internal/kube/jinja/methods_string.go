package jinja

import (
	"slices"
	"strings"
	"unicode"
)

type stringMethod func(string, *call) value

var stringMethods = map[string]stringMethod{
	"capitalize":   withoutArguments(capitalize),
	"casefold":     withoutArguments(fold),
	"center":       func(s string, c *call) value { return center(s, integer(c.need("width")), fillChar(c)) },
	"count":        countText,
	"encode":       encode,
	"endswith":     affix(strings.HasSuffix),
	"expandtabs":   expandTabs,
	"find":         finder(strings.Index),
	"format":       func(s string, c *call) value { return braces(s, c.rest(), c.keywords()) },
	"format_map":   func(s string, c *call) value { return braces(s, nil, asMapping(c.need("mapping"))) },
	"index":        mustFind(finder(strings.Index)),
	"isalnum":      madeOf(func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }),
	"isalpha":      madeOf(unicode.IsLetter),
	"isascii":      withoutArguments(func(s string) bool { return all(s, func(r rune) bool { return r <= unicode.MaxASCII }) }),
	"isdecimal":    madeOf(unicode.IsDigit),
	"isdigit":      madeOf(unicode.IsDigit),
	"islower":      withoutArguments(func(s string) bool { return allCased(s, isLower) }),
	"isnumeric":    madeOf(unicode.IsNumber),
	"isprintable":  withoutArguments(func(s string) bool { return all(s, unicode.IsPrint) }),
	"isspace":      madeOf(isSpace),
	"istitle":      withoutArguments(func(s string) bool { return strings.ContainsFunc(s, isCased) && s == title(s) }),
	"isupper":      withoutArguments(func(s string) bool { return allCased(s, isUpper) }),
	"join":         func(s string, c *call) value { return joinEach(itemsOf(c.need("items")), s, c.asText) },
	"ljust":        func(s string, c *call) value { return pad(s, integer(c.need("width")), "<", fillChar(c)) },
	"lower":        withoutArguments(lower),
	"lstrip":       stripper(strings.TrimLeftFunc),
	"partition":    partition,
	"removeprefix": func(s string, c *call) value { return strings.TrimPrefix(s, c.text("prefix")) },
	"removesuffix": func(s string, c *call) value { return strings.TrimSuffix(s, c.text("suffix")) },
	"replace":      func(s string, c *call) value { return replace(s, c.text("old"), c.text("new"), c.intOr("count", -1)) },
	"rfind":        finder(strings.LastIndex),
	"rindex":       mustFind(finder(strings.LastIndex)),
	"rjust":        func(s string, c *call) value { return pad(s, integer(c.need("width")), ">", fillChar(c)) },
	"rpartition":   partitionFromRight,
	"rsplit":       splitFromRight,
	"rstrip":       stripper(strings.TrimRightFunc),
	"split":        func(s string, c *call) value { return textList(split(s, splitAt(c), c.intOr("maxsplit", -1))) },
	"splitlines":   func(s string, c *call) value { return textList(splitLines(s, c.intOr("keepends", 0) != 0)) },
	"startswith":   affix(strings.HasPrefix),
	"strip":        stripper(strings.TrimFunc),
	"swapcase":     withoutArguments(swapCase),
	"title":        withoutArguments(title),
	"upper":        withoutArguments(upper),
	"zfill":        zeroFill,
}

func withoutArguments[T any](f func(string) T) stringMethod {
	return func(s string, _ *call) value { return f(s) }
}

func all(s string, is func(rune) bool) bool { return strings.TrimLeftFunc(s, is) == "" }

func madeOf(is func(rune) bool) stringMethod {
	return func(s string, _ *call) value { return s != "" && all(s, is) }
}

func fillChar(c *call) string {
	fill := c.textOr("fillchar", " ")
	if length(fill) != 1 {
		panic(c.failf("want one character to fill with"))
	}
	return fill
}

func stripper(trim func(string, func(rune) bool) string) stringMethod {
	return func(s string, c *call) value {
		chars := c.optional("chars", nil)
		if chars == nil {
			return trim(s, isSpace)
		}
		set := c.asText(chars)
		return trim(s, func(char rune) bool { return strings.ContainsRune(set, char) })
	}
}

// window takes the start and end of a search. It fails if the start is past the end.
func window(s string, c *call) (part string, offset int, ok bool) {
	chars, first := []rune(s), c.optional("start", nil)
	start, end := bound(first, 0, len(chars), 0), bound(c.optional("end", nil), len(chars), len(chars), 0)
	if start > end || first != nil && integer(first) > len(chars) {
		return "", 0, false
	}
	return string(chars[start:end]), start, true
}

func countText(s string, c *call) value {
	wanted := c.text("sub")
	if part, _, ok := window(s, c); ok {
		return strings.Count(part, wanted)
	}
	return 0
}

func finder(index func(s, wanted string) int) stringMethod {
	return func(s string, c *call) value {
		wanted := c.text("sub")
		part, offset, ok := window(s, c)
		if i := index(part, wanted); ok && i >= 0 {
			return offset + length(part[:i])
		}
		return -1
	}
}

func mustFind(find stringMethod) stringMethod {
	return func(s string, c *call) value {
		i := find(s, c)
		if i == -1 {
			panic(c.failf(notThere))
		}
		return i
	}
}

func affix(has func(s, affix string) bool) stringMethod {
	return func(s string, c *call) value {
		choices := []value{c.need("prefix")}
		if l, ok := choices[0].(*list); ok {
			choices = l.items
		}
		part, _, ok := window(s, c)
		return slices.ContainsFunc(choices, func(choice value) bool { return has(part, c.asText(choice)) && ok })
	}
}

func separator(v value, c *call) string {
	if v == "" {
		panic(c.failf("the separator is empty; for the characters, write |list"))
	}
	return c.asText(v)
}

func partition(s string, c *call) value {
	sep := separator(c.need("sep"), c)
	if before, after, found := strings.Cut(s, sep); found {
		return newTuple(before, sep, after)
	}
	return newTuple(s, "", "")
}

func partitionFromRight(s string, c *call) value {
	sep := separator(c.need("sep"), c)
	if i := strings.LastIndex(s, sep); i >= 0 {
		return newTuple(s[:i], sep, s[i+len(sep):])
	}
	return newTuple("", "", s)
}

// splitAt takes the separator of a split. An empty result stands for runs of whitespace.
func splitAt(c *call) string {
	if sep := c.optional("sep", nil); sep != nil {
		return separator(sep, c)
	}
	return ""
}

func split(s, sep string, limit int) (parts []string) {
	if limit < 0 || limit > maxItems {
		limit = maxItems
	}
	if sep != "" {
		return strings.SplitN(s, sep, limit+1)
	}
	for s = strings.TrimLeftFunc(s, isSpace); s != ""; s = strings.TrimLeftFunc(s, isSpace) {
		end := strings.IndexFunc(s, isSpace)
		if end < 0 || len(parts) == limit {
			end = len(s)
		}
		parts, s = append(parts, s[:end]), s[end:]
	}
	return parts
}

func splitFromRight(s string, c *call) value {
	parts := split(backwards(s), backwards(splitAt(c)), c.intOr("maxsplit", -1))
	return textList(reversed(mapped(parts, backwards)))
}

func backwards(s string) string { return string(reversed([]rune(s))) }

func zeroFill(s string, c *call) value {
	sign := ""
	if strings.HasPrefix(s, "-") || strings.HasPrefix(s, "+") {
		sign, s = cutFirst(s)
	}
	return sign + pad(s, integer(c.need("width"))-len(sign), ">", "0")
}

func expandTabs(s string, c *call) value {
	var out strings.Builder
	size, column := c.intOr("tabsize", 8), 0
	for _, char := range s {
		text := string(char)
		if char == '\t' {
			text = repeat(" ", size-column%max(size, 1))
		}
		out.WriteString(text)
		checkSize(out.Len())
		if column += length(text); char == '\n' || char == '\r' {
			column = 0
		}
	}
	return out.String()
}

// encode gives a string, as in Python 2. There is no type for bytes.
func encode(s string, c *call) value {
	name := strings.ReplaceAll(lower(c.textOr("encoding", "utf8")), "-", "")
	c.textOr("errors", "")
	if name != "utf8" && (name != "ascii" || length(s) != len(s)) {
		panic(c.failf("only UTF-8 is supported; for base64, write |b64encode"))
	}
	return s
}
