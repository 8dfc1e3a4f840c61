package jinja

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A layout says how to format one value, for % and for str.format.
type layout struct {
	fill, align string
	sign        string // for a number that is not negative
	prefixed    bool   // with 0x, 0o or 0b
	grouping    string
	width       int
	precision   int // negative if there is none
	verb        string
}

func sizeOr(text string, fallback int) int {
	if text == "" {
		return fallback
	}
	n, _ := strconv.Atoi(text) // out of range gives the largest int
	checkSize(n)
	return n
}

func (l layout) text(text string) string {
	if l.precision >= 0 {
		text = string(sliceOf([]rune(text), nil, l.precision, nil))
	}
	return pad(text, l.width, cmp.Or(l.align, "<"), l.fill)
}

var verbBases = map[string]int{"d": 10, "i": 10, "u": 10, "b": 2, "o": 8, "x": 16, "X": 16}

func (l layout) number(v value) string {
	sign, figures := l.sign, strings.TrimPrefix(l.figures(v), "-")
	if math.Signbit(float(v)) {
		sign = "-"
	}
	if l.prefixed {
		sign += basePrefix[verbBases[l.verb]]
	}
	if l.grouping != "" {
		for i := len(figures) - len(strings.TrimLeft(figures, "0123456789")) - 3; i > 0; i -= 3 {
			figures = figures[:i] + l.grouping + figures[i:]
		}
	}
	if l.verb != lower(l.verb) {
		sign, figures = upper(sign), upper(figures)
	}
	if l.align == "=" {
		return sign + pad(figures, l.width-len(sign), ">", l.fill)
	}
	return pad(sign+figures, l.width, cmp.Or(l.align, ">"), l.fill)
}

func (l layout) figures(v value) string {
	if base, ok := verbBases[l.verb]; ok {
		return pad(strings.TrimPrefix(strconv.FormatInt(int64(integer(v)), base), "-"), l.precision, ">", "0")
	}
	if l.precision < 0 {
		l.precision = 6
	}
	switch l.verb {
	case "":
		return repr(v)
	case "%":
		return strconv.FormatFloat(finite(float(v)*100), 'f', l.precision, 64) + "%"
	}
	return strconv.FormatFloat(finite(float(v)), lower(l.verb)[0], l.precision, 64)
}

var percentField = regexp.MustCompile(`(?s)%(\([^()]*\))?([-+ #0]*)(\d*)(\.\d*)?(.?)`)

// percent is Python's format % operand.
func percent(format string, operand value) string {
	values := []value{operand}
	l, isList := operand.(*list)
	isTuple := isList && l.tuple
	if isTuple {
		values = l.items
	}
	wanted, size := 0, 0
	text := percentField.ReplaceAllStringFunc(format, func(field string) (text string) {
		switch parts := percentField.FindStringSubmatch(field); {
		case field == "%%":
			text = "%"
		case parts[1] != "":
			v, ok := asMapping(operand).get(strings.Trim(parts[1], "()"))
			if !ok {
				panic(failf("the format names a key that the dict lacks"))
			}
			text, values = percentValue(v, parts[2], parts[3], parts[4], parts[5]), nil
		default:
			if wanted++; wanted <= len(values) {
				text = percentValue(values[wanted-1], parts[2], parts[3], parts[4], parts[5])
			}
		}
		size += len(text)
		checkSize(size)
		return text
	})
	// Python lets an operand go unused if it could have given values by name.
	if wanted != len(values) && (wanted > 0 || isTuple || isA[string](operand) || !isSequence(operand)) {
		panic(failf("the format takes %d values, not %d", wanted, len(values)))
	}
	return text
}

func percentValue(v value, flags, width, precision, verb string) string {
	has := func(flag string) bool { return strings.Contains(flags, flag) }
	l := layout{fill: " ", align: ">", prefixed: has("#"), width: sizeOr(width, 0), precision: -1, verb: verb}
	if precision != "" {
		l.precision = sizeOr(precision[1:], 0)
	}
	if has("+") {
		l.sign = "+"
	} else if has(" ") {
		l.sign = " "
	}
	if has("-") {
		l.align = "<"
	} else if has("0") && verb != "s" && verb != "r" {
		l.align, l.fill = "=", "0"
	}
	switch verb {
	case "s":
		return l.text(str(v))
	case "r":
		return l.text(repr(v))
	case "d", "i", "u":
		return l.number(truncated(v))
	case "o", "x", "X":
		return l.number(v)
	case "e", "E", "f", "F", "g", "G":
		if !l.prefixed {
			return l.number(v)
		}
	}
	panic(failf("the format has an unsupported %%%s%s: use %%s, %%r, %%d, %%o, %%x, %%e, %%f or %%g, and %%%% for a percent sign", flags, verb))
}

var (
	braceToken = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}|[{}]`)
	braceField = regexp.MustCompile(`(?s)^\{([^.\[!:]*)((?:\[[^\]]+\])*)(![sr])?(?::(.*))?\}$`)
	braceSpec  = regexp.MustCompile(`(?s)^(?:(.)?([<>=^]))?([-+ ]?)(#?)(0?)(\d*)([,_]?)(?:\.(\d+))?([sdboxXeEfFgG%]?)$`)
)

const unsupportedField failure = "format: a field is not supported, or does not suit its value: write one such as {}, {0}, {name}, {:>8} or {:.2f}, and {{ for a brace"

// braces is Python's str.format.
func braces(format string, positional []value, named mapping) string {
	next, size := 0, 0
	return braceToken.ReplaceAllStringFunc(format, func(field string) string {
		if field == "{{" || field == "}}" {
			return field[:1]
		}
		parts := braceField.FindStringSubmatch(field)
		if parts == nil {
			panic(unsupportedField)
		}
		name, keys, conversion, spec := parts[1], parts[2], parts[3], parts[4]
		if name == "" {
			name = strconv.Itoa(next)
			next++
		}
		v := fieldValue(name, keys, positional, named)
		switch conversion {
		case "!s":
			v = str(v)
		case "!r":
			v = repr(v)
		}
		text := braceValue(v, spec)
		size += len(text)
		checkSize(size)
		return text
	})
}

func fieldValue(name, keys string, positional []value, named mapping) value {
	v, ok := named.get(name)
	if i, isIndex := pathKey(name).(int); isIndex {
		v, ok = itemOf(newTuple(positional...), i)
	}
	for key := range strings.FieldsFuncSeq(keys, func(r rune) bool { return r == '[' || r == ']' }) {
		v, ok = itemOf(v, pathKey(key))
	}
	if !ok {
		panic(failf("format: a field has no value: pass one for each"))
	}
	return v
}

func braceValue(v value, spec string) string {
	if spec == "" {
		return str(v)
	}
	parts := braceSpec.FindStringSubmatch(spec)
	if parts == nil {
		panic(unsupportedField)
	}
	zero := parts[5]
	l := layout{
		fill: cmp.Or(parts[1], zero, " "), align: parts[2], sign: strings.Trim(parts[3], "-"), prefixed: parts[4] != "",
		width: sizeOr(parts[6], 0), grouping: parts[7], precision: sizeOr(parts[8], -1), verb: parts[9],
	}
	if text, ok := v.(string); ok && cmp.Or(l.verb, "s") == "s" && l.align != "=" && parts[3]+parts[4]+l.grouping == "" {
		return l.text(text)
	}
	if zero != "" {
		l.align = cmp.Or(l.align, "=")
	}
	if !isA[float64](v) {
		l.verb = cmp.Or(l.verb, "d")
	}
	base := verbBases[l.verb]
	switch {
	case !isNumber(v), l.verb == "s", l.prefixed && base == 0,
		l.precision >= 0 && (base != 0 || l.verb == ""),
		l.grouping != "" && (l.fill == "0" || base != 0 && base != 10):
		panic(unsupportedField)
	}
	return l.number(v)
}
