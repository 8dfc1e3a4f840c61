package jinja

import (
	"fmt"
	"math"
	"strconv"
)

func absolute(in value, _ *call) value {
	if math.Signbit(float(in)) {
		return arithmetic("*", -1, in)
	}
	return number(in)
}

func floatFilter(in value, c *call) value {
	fallback := c.optional("default", 0.0)
	if f, ok := toFloat(in); ok {
		return f
	}
	return fallback
}

func intFilter(in value, c *call) value {
	fallback, base := c.optional("default", 0), c.intOr("base", 10)
	if isNumber(in) {
		return truncated(in)
	}
	if text, ok := in.(string); ok {
		if n, ok := parseInt(text, base); ok {
			return n
		}
	}
	if f, ok := toFloat(in); ok {
		return truncated(f)
	}
	return fallback
}

func round(in value, c *call) value {
	precision := c.intOr("precision", 0)
	scale := arithmetic("**", 10, precision)
	switch method := c.textOr("method", "common"); {
	case method == "ceil":
		return arithmetic("/", truncated(math.Ceil(float(arithmetic("*", in, scale)))), scale)
	case method == "floor":
		return arithmetic("/", truncated(math.Floor(float(arithmetic("*", in, scale)))), scale)
	case method != "common":
		panic(c.failf("want the method common, ceil or floor"))
	case precision < 0:
		unit := arithmetic("**", 10, -precision)
		units := math.RoundToEven(float(in) / float(unit))
		if isA[float64](in) {
			return units * float(unit)
		}
		return arithmetic("*", truncated(units), unit)
	case isA[float64](in):
		f, _ := toFloat(strconv.FormatFloat(float(in), 'f', precision, 64))
		return f
	}
	return number(in)
}

func fileSize(in value, c *call) value {
	size, ok := toFloat(in)
	if !ok {
		panic(c.failf("want a number"))
	}
	base, prefixes, unit := 1000.0, "kMGTPEZY", "B"
	if c.flag("binary") {
		base, prefixes, unit = 1024, "KMGTPEZY", "iB"
	}
	if size == 1 {
		return "1 Byte"
	}
	if size < base {
		return fmt.Sprintf("%d Bytes", truncated(size))
	}
	i, limit := 0, base*base
	for ; size >= limit && i < len(prefixes)-1; i++ {
		limit *= base
	}
	return fmt.Sprintf("%.1f %c%s", base*size/limit, prefixes[i], unit)
}
