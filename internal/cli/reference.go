package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

const syntaxNote = "Flags are read as Python's argparse reads them: `--flag value`, `--flag=value`, " +
	"`-m A B`, `-mURL` and `-sH` all work. The original marathon-lb's flags can be cut to any " +
	"unambiguous prefix. A flag wins over its environment variable, and an empty variable counts as unset. " +
	"A `TIME` is a number of seconds, or has a unit, as in `15m`. " +
	"A mistake in the command line exits with status 2."

// longHelp returns the text of --longhelp.
func longHelp(c command) string {
	if c.Name != "" {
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
	fmt.Fprintf(&b, "## %s\n\n%s\n\n| Form | Meaning |\n|---|---|\n", c.title(), c.Usage)
	for _, form := range c.forms {
		writeTableRow(&b, code(c.title()+" "+form.Term), form.Doc)
	}
	b.WriteString("\n```sh\n")
	for _, example := range c.examples {
		fmt.Fprintf(&b, "# %s\n%s\n", example.Doc, example.Term)
	}
	b.WriteString("```\n")
	if c.hasOwnFlags() {
		writeFlagTables(&b, c)
	}
	if len(c.env) > 0 {
		b.WriteString("\n### Environment\n\n| Variable | Meaning |\n|---|---|\n")
		for _, variable := range c.env {
			writeTableRow(&b, code(variable.Term), variable.Doc)
		}
	}
	return b.String()
}

func writeFlagTables(b *strings.Builder, c command) {
	for _, category := range c.VisibleFlagCategories() {
		fmt.Fprintf(b, "\n### %s\n\n| Flag | Default | Meaning |\n|---|---|---|\n", category.Name())
		for _, f := range c.flagDocs(category) {
			writeTableRow(b, f.synopsis, f.defaultValue, f.meaning)
		}
	}
}

// A flagDoc describes one flag in Markdown.
type flagDoc struct{ synopsis, defaultValue, meaning string }

// codeInUsage matches what Markdown should set as code: flags, names with an
// underscore, and '*'. A Usage cannot mark them, since its backticks name the value.
var codeInUsage = regexp.MustCompile(`--[a-z-]+|\w+_[\w{}=]+|'\*'`)

func (c command) flagDocs(category cli.VisibleFlagCategory) (docs []flagDoc) {
	for _, visible := range category.Flags() {
		f := visible.(cli.DocGenerationFlag)
		doc := flagDoc{synopsis: code(synopsis(f)), meaning: codeInUsage.ReplaceAllStringFunc(meaning(f), code)}
		if f.TakesValue() {
			doc.defaultValue = code(strings.Trim(f.GetDefaultText(), `"`))
		}
		if slices.Contains(c.required, f.Names()[0]) {
			doc.meaning += " Required."
		}
		if isRepeatable(f) && !takesList(f) {
			doc.meaning += " May be repeated."
		}
		for _, variable := range f.GetEnvVars() {
			doc.meaning += " Variable: " + code(variable)
		}
		docs = append(docs, doc)
	}
	return docs
}

// synopsis returns a flag as in "-m, --marathon URL...".
func synopsis(f cli.DocGenerationFlag) string {
	names := spellings(f)
	slices.Reverse(names)
	text := strings.Join(names, ", ") + " " + valueName(f)
	if takesList(f) {
		text += "..."
	}
	return text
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
	return "`" + strings.TrimSpace(text) + "`"
}
