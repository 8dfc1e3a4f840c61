package jinja

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// str is Python's str().
func str(v value) string {
	switch v := v.(type) {
	case string:
		return v
	case fragment:
		return string(v)
	case jsonText:
		return string(v)
	case undefined:
		return ""
	case missingParent:
		panic(v.parent.failure())
	}
	return repr(v)
}

// orEmpty is str, except that None gives no text, as when it is printed.
func orEmpty(v value) string {
	if v == nil {
		return ""
	}
	return str(v)
}

// repr is Python's repr().
func repr(v value) string { return reprAt(v, 0) }

func reprAt(v value, depth int) string {
	inner := func(v value) string { return reprAt(v, deeper(depth)) }
	switch v := v.(type) {
	case nil:
		return "None"
	case undefined:
		return "Undefined"
	case bool:
		if v {
			return "True"
		}
		return "False"
	case int:
		return strconv.Itoa(v)
	case float64:
		return floatRepr(v)
	case string:
		return stringRepr(v)
	case *list:
		switch items := joinEach(v.items, ", ", inner); {
		case !v.tuple:
			return "[" + items + "]"
		case len(v.items) == 1:
			return "(" + items + ",)"
		default:
			return "(" + items + ")"
		}
	case mapping:
		return "{" + joinEach(v.pairs(), ", ", func(e entry) string { return inner(e.key) + ": " + inner(e.value) }) + "}"
	}
	panic(failf("cannot print %s: call it with (), or name one of its attributes", kindOf(v)))
}

func floatRepr(f float64) string {
	if size := math.Abs(finite(f)); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	if f == math.Trunc(f) {
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

func stringRepr(text string) string {
	quote := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	var out strings.Builder
	for _, char := range text {
		switch {
		case char == quote, char == '\\':
			out.WriteString(`\` + string(char))
		case unicode.IsPrint(char):
			out.WriteRune(char)
		case char <= 0xff && !strings.ContainsRune("\t\n\r", char):
			fmt.Fprintf(&out, `\x%02x`, char)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(char), "'"))
		}
	}
	return string(quote) + out.String() + string(quote)
}
