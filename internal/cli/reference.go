package cli

import (
	"fmt"
	"strings"
)

const syntaxNote = "Flags are read as Python's argparse reads them: `--flag value`, `--flag=value`, " +
	"`-m A B`, `-mURL` and `-sH` all work. The original marathon-lb's flags can be cut to any " +
	"unambiguous prefix. A flag wins over its environment variable, and an empty variable counts as unset. " +
	"A mistake in the command line exits with status 2."

// longHelp returns the text of --longhelp.
func longHelp(c command) string {
	if c.name != "" {
		return commandReference(c)
	}
	return flagReference() + "\n" + labelReference() + "\n" + templateReference()
}

// flagReference returns docs/reference/flags.md.
func flagReference() string {
	text := "# Commands and flags\n\n" + syntaxNote + "\n"
	for _, c := range commands() {
		text += "\n" + commandReference(c)
	}
	return text
}

func commandReference(c command) string {
	var b strings.Builder
	fmt.Fprintf(&b, "## %s\n\n%s\n\n| Form | Meaning |\n|---|---|\n", c.title(), c.summary)
	for _, form := range c.forms {
		writeTableRow(&b, code(strings.TrimSpace(c.title()+" "+form.term)), form.doc)
	}
	b.WriteString("\n```sh\n")
	for _, example := range c.examples {
		fmt.Fprintf(&b, "# %s\n%s\n", example.doc, example.term)
	}
	b.WriteString("```\n")
	if len(c.flags) > 0 {
		writeFlagTables(&b, c.sections())
	}
	if len(c.env) > 0 {
		b.WriteString("\n### Environment\n\n| Variable | Meaning |\n|---|---|\n")
		for _, variable := range c.env {
			writeTableRow(&b, code(variable.term), variable.doc)
		}
	}
	return b.String()
}

func writeFlagTables(b *strings.Builder, sections []section) {
	for _, s := range sections {
		fmt.Fprintf(b, "\n### %s\n\n| Flag | Default | Meaning |\n|---|---|---|\n", s.title)
		for _, f := range s.flags {
			writeTableRow(b, code(f.synopsis()), code(f.def), f.meaning()+f.variableNote())
		}
	}
}

func (f flag) variableNote() string {
	if f.variable() == "" {
		return ""
	}
	return " Variable: " + code(f.variable())
}

func writeTableRow(b *strings.Builder, cells ...string) {
	for _, cell := range cells {
		b.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	b.WriteString("|\n")
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}
