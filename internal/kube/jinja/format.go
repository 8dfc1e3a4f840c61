package jinja

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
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
	if l.verb == "" {
		return significant(float(v), l.precision)
	}
	if l.precision < 0 {
		l.precision = 6
	}
	if l.verb == "%" {
		return strconv.FormatFloat(finite(float(v)*100), 'f', l.precision, 64) + "%"
	}
	return strconv.FormatFloat(finite(float(v)), lower(l.verb)[0], l.precision, 64)
}

// significant formats as %g does, but always with a fraction or an exponent.
func significant(f float64, precision int) string {
	if precision < 0 {
		return floatRepr(f)
	}
	text := strconv.FormatFloat(finite(f), 'g', precision, 64)
	switch {
	case strings.ContainsAny(text, ".e"):
		return text
	case len(strings.TrimPrefix(text, "-")) < precision:
		return text + ".0"
	}
	rounded, _ := toFloat(text)
	return strconv.FormatFloat(rounded, 'e', -1, 64)
}

func character(code value) string {
	n := integer(code)
	if n < 0 || n > utf8.MaxRune {
		panic(failf("the format wants the code of a character"))
	}
	return string(rune(n))
}
