package cli

import (
	"fmt"
	"slices"
	"strings"
)

const (
	helpWidth  = 80
	helpColumn = 30
)

// A section is the flags that share a purpose.
type section struct {
	title string
	flags []flag
}

// sections returns a command's flags by group, in the order of the table.
func (c command) sections() (sections []section) {
	for _, f := range c.allFlags() {
		i := slices.IndexFunc(sections, func(s section) bool { return s.title == f.group })
		if i < 0 {
			i, sections = len(sections), append(sections, section{title: f.group})
		}
		sections[i].flags = append(sections[i].flags, f)
	}
	return sections
}

// synopsis returns the flag as in "-m, --marathon URL...".
func (f flag) synopsis() string {
	text := strings.TrimSpace("--" + f.name + " " + f.arg)
	if f.short != 0 {
		text = fmt.Sprintf("-%c, %s", f.short, text)
	}
	if f.kind == kindList {
		text += "..."
	}
	return text
}

// meaning returns the flag's doc with the rules for giving it.
func (f flag) meaning() string {
	text := f.doc
	if f.required {
		text += " Required."
	}
	if f.kind == kindRepeated {
		text += " May be repeated."
	}
	return text
}

// described returns the flag's meaning with its default.
func (f flag) described() string {
	if f.def == "" {
		return f.meaning()
	}
	return f.meaning() + " Default: `" + f.def + "`"
}

func plain(doc string) string { return strings.ReplaceAll(doc, "`", "") }

// help returns the text of --help.
func help(c command) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n\nUsage:\n", c.summary)
	for _, form := range c.forms {
		writeHelpRow(&b, strings.TrimSpace(c.title()+" "+form.term), form.doc)
	}
	if c.name == "" {
		b.WriteString("\nOther commands, each with its own --help:\n")
		for _, other := range commands()[1:] {
			writeHelpRow(&b, other.name, other.summary)
		}
	}
	b.WriteString("\nExamples:\n")
	for _, example := range c.examples {
		fmt.Fprintf(&b, "  # %s\n  %s\n", example.doc, example.term)
	}
	for _, s := range c.sections() {
		fmt.Fprintf(&b, "\n%s:\n", s.title)
		for _, f := range s.flags {
			writeHelpRow(&b, f.synopsis(), f.described())
		}
	}
	if len(c.env) > 0 {
		b.WriteString("\nEnvironment variables are listed by --longhelp.\n")
	}
	return b.String()
}

// writeHelpRow writes a term, and its doc wrapped in a second column.
func writeHelpRow(b *strings.Builder, term, doc string) {
	row := "  " + term
	for i, word := range strings.Fields(plain(doc)) {
		if (i == 0 && len(row) >= helpColumn) || (i > 0 && len(row)+1+len(word) > helpWidth) {
			b.WriteString(row + "\n")
			row = ""
		}
		row = fmt.Sprintf("%-*s %s", helpColumn, row, word)
	}
	b.WriteString(row + "\n")
}
