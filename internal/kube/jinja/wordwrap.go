package jinja

import (
	"regexp"
	"strings"
)

// A wrapper holds the arguments of the wordwrap filter.
type wrapper struct {
	*run
	width                 int
	breakWords, atHyphens bool
}

func wordWrap(in value, c *call) value {
	w := wrapper{run: c.run, width: c.intOr("width", 79), breakWords: truth(c.optional("break_long_words", true))}
	lineEnd := c.optional("wrapstring", nil)
	if lineEnd == nil {
		lineEnd = "\n"
	}
	w.atHyphens = truth(c.optional("break_on_hyphens", true))
	if w.width < 1 {
		panic(c.failf("want a width of at least 1"))
	}
	return joinEach(splitLines(c.asText(in), false), c.asText(lineEnd), func(line string) string {
		return join(w.wrap(w.chunks(line)), str(lineEnd))
	})
}

// hyphenBreaks say where a word may break: after a hyphen between letters, and around a dash.
var hyphenBreaks = []struct{ before, after *regexp.Regexp }{
	{regexp.MustCompile(`[\pL_]-?[\pL_]-$`), regexp.MustCompile(`^[\pL_]-?[\pL_]`)},
	{regexp.MustCompile(`[\pL\pN_!"'&.,?]$`), regexp.MustCompile(`^--+[\pL\pN_]`)},
	{regexp.MustCompile(`[\pL\pN_!"'&.,?]--+$`), regexp.MustCompile(`^[\pL\pN_]`)},
}

// chunks splits a line into gaps, and the parts of words that stay together.
func (w wrapper) chunks(line string) (chunks []string) {
	for _, word := range wordsAndGaps.FindAllString(line, -1) {
		start := 0
		for i := 1; w.atHyphens && i < len(word); i++ {
			if word[i-1] != '-' && word[i] != '-' {
				continue
			}
			w.checkTime()
			for _, b := range hyphenBreaks {
				if b.after.MatchString(word[i:]) && b.before.MatchString(word[:i]) {
					chunks, start = append(chunks, word[start:i]), i
				}
			}
		}
		chunks = append(chunks, word[start:])
	}
	return chunks
}

// wrap fills lines with chunks, and drops the gaps at line breaks.
func (w wrapper) wrap(chunks []string) (lines []string) {
	for len(chunks) > 0 {
		w.checkTime()
		if len(lines) > 0 && all(chunks[0], isSpace) {
			chunks = chunks[1:]
		}
		var line []string
		room := w.width
		for ; len(chunks) > 0 && length(chunks[0]) <= room; chunks = chunks[1:] {
			line, room = append(line, chunks[0]), room-length(chunks[0])
		}
		switch {
		case len(chunks) == 0 || length(chunks[0]) <= w.width:
		case w.breakWords:
			head := w.head(chunks[0], room)
			line, chunks[0] = append(line, head), chunks[0][len(head):]
		case len(line) == 0:
			line, chunks = append(line, chunks[0]), chunks[1:]
		}
		if n := len(line); n > 0 && all(line[n-1], isSpace) {
			line = line[:n-1]
		}
		if len(line) > 0 {
			lines = append(lines, join(line, ""))
		}
	}
	return lines
}

// head returns the start of a word that is too long for any line.
func (w wrapper) head(word string, room int) string {
	head := string([]rune(word)[:room])
	if i := strings.LastIndex(head, "-"); w.atHyphens && i > 0 && strings.Trim(head[:i], "-") != "" {
		return head[:i+1]
	}
	return head
}
