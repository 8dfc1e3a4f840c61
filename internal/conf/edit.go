package conf

import (
	"slices"
	"strings"
)

// Edit returns the section with each line replaced by the result of change,
// which can be any number of whole lines. If no line changes, it returns s
// itself.
func (s *Section) Edit(change func(line string, origin Origin) string) *Section {
	var fragments []Fragment
	for i, f := range s.Fragments {
		text := EditLines(f.Text, func(line string) string { return change(line, f.Origin) })
		if text == f.Text {
			continue
		}
		if fragments == nil {
			fragments = slices.Clone(s.Fragments)
		}
		fragments[i].Text = text
	}
	if fragments == nil {
		return s
	}
	return &Section{Kind: s.Kind, Name: s.Name, Fragments: fragments}
}

// EditLines replaces each line of text with the result of change.
func EditLines(text string, change func(line string) string) string {
	var out strings.Builder
	kept, at := 0, 0
	for line := range strings.Lines(text) {
		if changed := change(line); changed != line {
			out.WriteString(text[kept:at])
			out.WriteString(changed)
			kept = at + len(line)
		}
		at += len(line)
	}
	if kept == 0 {
		return text
	}
	return out.String() + text[kept:]
}

// Append returns the section with more fragments at its end.
func (s *Section) Append(fragments ...Fragment) *Section {
	return &Section{Kind: s.Kind, Name: s.Name, Fragments: slices.Concat(s.Fragments, fragments)}
}

// Prepend returns the section with more text right after its section line.
func (s *Section) Prepend(text string) *Section {
	return s.Edit(func(line string, _ Origin) string {
		if OpensSection(line) {
			return line + text
		}
		return line
	})
}

// Rename returns the section under another name.
func (s *Section) Rename(name string) *Section {
	renamed := *s.Edit(func(line string, _ Origin) string {
		if !OpensSection(line) {
			return line
		}
		words := RawWords(line)
		return strings.Join(slices.Concat(words[:1], []string{name}, words[min(2, len(words)):]), " ") + "\n"
	})
	renamed.Name = name
	return &renamed
}

// Has reports whether the section has a line that starts with the given words.
func (s *Section) Has(keyword string, args ...string) bool {
	for got := range s.Directives(keyword) {
		if len(got) >= len(args) && slices.Equal(got[:len(args)], args) {
			return true
		}
	}
	return false
}

// RawWords returns a line's words as they are written.
func RawWords(line string) []string {
	words, _ := Split(line)
	return rawOf(words)
}

func rawOf(words []Word) []string {
	raw := make([]string, len(words))
	for i, w := range words {
		raw[i] = w.Raw
	}
	return raw
}

// Directive joins words that are already escaped into one indented line.
func Directive(words ...string) string {
	return "  " + strings.Join(words, " ") + "\n"
}
