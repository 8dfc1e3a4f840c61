package jinja

import (
	"regexp"
	"strings"
)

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
	case "c":
		if isA[string](v) && length(v) == 1 {
			return l.text(str(v))
		}
		return l.text(character(v))
	case "d", "i", "u":
		return l.number(truncated(v))
	case "o", "x", "X":
		return l.number(v)
	case "e", "E", "f", "F", "g", "G":
		if !l.prefixed {
			return l.number(v)
		}
	}
	panic(failf("the format has an unsupported %%%s%s: use %%s, %%r, %%c, %%d, %%o, %%x, %%e, %%f or %%g, and %%%% for a percent sign", flags, verb))
}
