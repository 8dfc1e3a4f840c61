package jinja

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

const (
	tooLarge     failure = "a number is too large or not finite: integers and floats have 64 bits"
	divideByZero failure = "cannot divide by zero"
)

// asInt counts booleans as integers, as Python does.
func asInt(v value) (int, bool) {
	if v == true {
		return 1, true
	}
	n, ok := v.(int)
	return n, ok || v == false
}

func isNumber(v value) bool { return isA[int](v) || isA[float64](v) || isA[bool](v) }

func integer(v value) int {
	n, ok := asInt(v)
	if !ok {
		panic(failf("want an integer, not %s: add |int", kindOf(defined(v))))
	}
	return n
}

// number returns an int or a float64.
func number(v value) value {
	if !isNumber(defined(v)) {
		panic(failf("want a number, not %s: add |int or |float", kindOf(v)))
	}
	if isA[float64](v) {
		return v
	}
	return integer(v)
}

func float(v value) float64 {
	if n, ok := number(v).(int); ok {
		return float64(n)
	}
	return v.(float64)
}

func finite(f float64) float64 {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		panic(tooLarge)
	}
	return f
}

// truncated drops a number's fraction.
func truncated(v value) int {
	f, ok := number(v).(float64)
	if !ok {
		return integer(v)
	}
	if math.Abs(f) >= math.MaxInt {
		panic(tooLarge)
	}
	return int(f)
}

func arithmetic(operator string, a, b value) value {
	if float(b) == 0 && (operator == "/" || operator == "//" || operator == "%") {
		panic(divideByZero)
	}
	x, xWhole := asInt(a)
	y, yWhole := asInt(b)
	if xWhole && yWhole && operator != "/" && (operator != "**" || y >= 0) {
		return intArithmetic(operator, x, y)
	}
	return finite(floatArithmetic(operator, float(a), float(b)))
}

func intArithmetic(operator string, a, b int) int {
	x, y := big.NewInt(int64(a)), big.NewInt(int64(b))
	switch operator {
	case "+":
		x.Add(x, y)
	case "-":
		x.Sub(x, y)
	case "*":
		x.Mul(x, y)
	case "%":
		return floorMod(a%b, b)
	case "//":
		x.Sub(x, big.NewInt(int64(floorMod(a%b, b)))).Quo(x, y)
	case "**":
		x.Exp(x, big.NewInt(int64(min(b, 64+b%2))), nil) // beyond that, only 0, 1 and -1 fit
	}
	if !x.IsInt64() {
		panic(tooLarge)
	}
	return int(x.Int64())
}

func floatArithmetic(operator string, a, b float64) float64 {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/":
		return a / b
	case "%":
		return math.Copysign(floorMod(math.Mod(a, b), b), b)
	case "//":
		return floorDivide(a, b)
	}
	return power(a, b)
}

func floorDivide(a, b float64) float64 {
	remainder := math.Mod(a, b)
	quotient := (a - remainder) / b
	if floorMod(remainder, b) != remainder {
		quotient--
	}
	whole := math.Floor(quotient)
	if quotient-whole > 0.5 { // the division fell just short of a whole number
		whole++
	}
	return math.Copysign(whole, a/b)
}

// power rounds only once, as C's pow does. math.Pow is often off in the last digit.
func power(base, exponent float64) float64 {
	rough := finite(math.Pow(base, exponent))
	if rough == 0 {
		return rough
	}
	precise := func(f float64) *big.Float { return big.NewFloat(f).SetPrec(256) }
	result := precise(1)
	whole, fraction := math.Modf(math.Abs(exponent))
	for square := precise(base); whole > 0; whole = math.Floor(whole / 2) {
		if math.Mod(whole, 2) == 1 {
			result.Mul(result, square)
		}
		square.Mul(square, square)
	}
	for root := precise(base); fraction > 0; {
		root.Sqrt(root)
		if whole, fraction = math.Modf(fraction * 2); whole == 1 {
			result.Mul(result, root)
		}
	}
	if exponent < 0 {
		result.Quo(precise(1), result)
	}
	f, _ := result.Float64()
	return f
}

// floorMod gives a remainder the sign of the divisor, as Python does.
func floorMod[T int | float64](remainder, divisor T) T {
	if remainder != 0 && remainder < 0 != (divisor < 0) {
		return remainder + divisor
	}
	return remainder
}

var (
	floatText   = regexp.MustCompile(`(?i)^[-+]?(?:(?:` + digits + `\.?(?:` + digits + `)?|\.` + digits + `)(?:e[-+]?` + digits + `)?|inf|infinity|nan)$`)
	integerText = regexp.MustCompile(`^([-+]?)([\da-z]+(?:_[\da-z]+)*)$`)
	basePrefix  = map[int]string{2: "0b", 8: "0o", 16: "0x"}
)

// toFloat is Python's float().
func toFloat(v value) (float64, bool) {
	if isNumber(defined(v)) {
		return float(v), true
	}
	text, _ := v.(string)
	if text = strings.TrimFunc(text, isSpace); !floatText.MatchString(text) {
		return 0, false
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		panic(tooLarge)
	}
	return finite(f), true
}

// parseInt is Python's int() for a string. Base 0 goes by the prefix.
func parseInt(text string, base int) (int, bool) {
	parts := integerText.FindStringSubmatch(strings.ToLower(strings.TrimFunc(text, isSpace)))
	if parts == nil || base < 0 || base == 1 || base > 36 {
		return 0, false
	}
	sign, figures := parts[1], strings.ReplaceAll(parts[2], "_", "")
	for b, prefix := range basePrefix {
		if rest, ok := strings.CutPrefix(figures, prefix); ok && (base == b || base == 0) {
			figures, base = rest, b
		}
	}
	if base == 0 {
		base = 10
	}
	n, ok := new(big.Int).SetString(sign+figures, base)
	if ok && !n.IsInt64() {
		panic(tooLarge)
	}
	if !ok {
		return 0, false
	}
	return int(n.Int64()), true
}
