package jinja

import (
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// isSpace is Python's, which adds four separators to Unicode's.
func isSpace(char rune) bool { return unicode.IsSpace(char) || 0x1c <= char && char <= 0x1f }

func isLower(char rune) bool { return unicode.In(char, unicode.Ll, unicode.Other_Lowercase) }
func isUpper(char rune) bool { return unicode.In(char, unicode.Lu, unicode.Other_Uppercase) }
func isCased(char rune) bool { return isLower(char) || isUpper(char) || unicode.IsTitle(char) }

// allCased reports whether a text has letters, and all of them are in one case.
func allCased(text string, inCase func(rune) bool) bool {
	return strings.ContainsFunc(text, inCase) && !strings.ContainsFunc(text, func(char rune) bool { return isCased(char) && !inCase(char) })
}

// Unlike the strings package, these know that ß is SS in upper case.
func upper(text string) string { return cases.Upper(language.Und).String(text) }
func lower(text string) string { return cases.Lower(language.Und).String(text) }
func fold(text string) string  { return cases.Fold().String(text) }

func capitalize(text string) string {
	first, rest := cutFirst(text)
	return cases.Title(language.Und).String(first) + lower(rest)
}

func cutFirst(text string) (first, rest string) {
	for i := range text {
		if i > 0 {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

var casedRun = regexp.MustCompile(`[\p{Lu}\p{Ll}\p{Lt}]+`)

func title(text string) string { return casedRun.ReplaceAllStringFunc(text, capitalize) }

func swapCase(text string) string {
	return joinEach([]rune(text), "", func(char rune) string {
		if isUpper(char) {
			return lower(string(char))
		}
		return upper(string(char))
	})
}

// joinEach, join, repeat and replace stop at the size limit, before they fill the memory.
func joinEach[T any](items []T, separator string, text func(T) string) string {
	var out strings.Builder
	for i, item := range items {
		if i > 0 {
			out.WriteString(separator)
		}
		out.WriteString(text(item))
		checkSize(out.Len())
	}
	return out.String()
}

func join(texts []string, separator string) string {
	return joinEach(texts, separator, func(text string) string { return text })
}

func repeat(text string, times int) string {
	times = min(max(times, 0), maxOutput+1)
	checkSize(len(text) * times)
	return strings.Repeat(text, times)
}

func replace(text, from, to string, count int) string {
	if found := strings.Count(text, from); count < 0 || count > found {
		count = found
	}
	checkSize(len(text) + count*(len(to)-len(from)))
	return strings.Replace(text, from, to, count)
}

// pad fills a text to a width. The alignment is <, > or ^.
func pad(text string, width int, align, fill string) string {
	missing := max(width, 0) - length(text)
	switch align {
	case "<":
		return text + repeat(fill, missing)
	case ">":
		return repeat(fill, missing) + text
	}
	return repeat(fill, missing/2) + text + repeat(fill, missing-missing/2)
}

// center puts an odd space on the left if the width is odd, as Python does.
func center(text string, width int, fill string) string {
	if missing := width - length(text); missing > 0 && missing%2 == 1 && width%2 == 1 {
		text = fill + text
	}
	return pad(text, width, "^", fill)
}

var lineBreak = regexp.MustCompile(`\r\n|[\n\r\v\f\x1c-\x1e\x{85}\x{2028}\x{2029}]`)

func splitLines(text string, keepEnds bool) (lines []string) {
	for text != "" {
		at := lineBreak.FindStringIndex(text)
		if at == nil {
			return append(lines, text)
		}
		if keepEnds {
			at[0] = at[1]
		}
		lines, text = append(lines, text[:at[0]]), text[at[1]:]
	}
	return lines
}
