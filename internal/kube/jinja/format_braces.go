package jinja

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

var (
	braceToken = regexp.MustCompile(`\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}|[{}]`)
	braceField = regexp.MustCompile(`(?s)^\{([^.\[!:]*)((?:\[[^\]]+\])*)(![sr])?(?::(.*))?\}$`)
	braceSpec  = regexp.MustCompile(`(?s)^(?:(.)?([<>=^]))?([-+ ]?)(#?)(0?)(\d*)([,_]?)(?:\.(\d+))?([scndboxXeEfFgG%]?)$`)
)

const unsupportedField failure = "format: a field is not supported, or does not suit its value: write one such as {}, {0}, {name}, {:>8} or {:.2f}, and {{ for a brace"

// braces is Python's str.format.
func braces(format string, positional []value, named mapping) string {
	return (&fields{positional: positional, named: named}).expand(format)
}

// fields are the arguments of str.format.
type fields struct {
	positional []value
	named      mapping
	next       int // for a field without a name
}

func (f *fields) expand(format string) string {
	size := 0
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
			name = strconv.Itoa(f.next)
			f.next++
		}
		v := f.value(name, keys)
		switch conversion {
		case "!s":
			v = str(v)
		case "!r":
			v = repr(v)
		}
		text := braceValue(v, f.expand(spec))
		size += len(text)
		checkSize(size)
		return text
	})
}

func (f *fields) value(name, keys string) value {
	v, ok := f.named.get(name)
	if i, isIndex := pathKey(name).(int); isIndex {
		v, ok = itemOf(newTuple(f.positional...), i)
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
	switch whole := !isA[float64](v); {
	case whole && (l.verb == "" || l.verb == "n"):
		l.verb = "d"
	case l.verb == "n":
		l.verb = "g"
	case l.verb == "c":
		l.align = cmp.Or(l.align, ">")
		return l.text(character(v))
	}
	base := verbBases[l.verb]
	switch {
	case !isNumber(v), l.verb == "s", l.prefixed && base == 0,
		l.precision >= 0 && base != 0,
		l.grouping != "" && (l.fill == "0" || base != 0 && base != 10):
		panic(unsupportedField)
	}
	return l.number(v)
}
