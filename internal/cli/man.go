package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/urfave/cli/v2"
)

func manCommand() command {
	return command{
		Command:  &cli.Command{Name: "man", Usage: "Print the man page."},
		forms:    []entry{{"", "Write it to standard output, as roff."}},
		examples: []entry{{"marathon-lb man | man -l -", "Read it without installing it."}},
		run: func(_ context.Context, in invocation) error {
			_, err := in.Stdout.Write(md2man.Render([]byte(manMarkdown(commands(), in.Version))))
			return err
		},
	}
}

// manMarkdown returns the source of the man page. urfave/cli's ToMan would leave
// out the variables, the examples, the groups of flags and the names of their values.
func manMarkdown(all []command, version string) string {
	var b strings.Builder
	item := func(term, doc string) { fmt.Fprintf(&b, "%s\n: %s\n\n", term, doc) }

	fmt.Fprintf(&b, "# MARATHON-LB 1 \"\" \"%s %s\"\n\n# NAME\n\n%[1]s - %[3]s\n\n# SYNOPSIS\n\n", program, version, all[0].Usage)
	for _, c := range all {
		for _, form := range c.forms {
			item(code(c.title()+" "+form.Term), form.Doc)
		}
	}
	fmt.Fprintf(&b, "# DESCRIPTION\n\n%s\n\n", syntaxNote)
	for _, c := range all {
		if !c.hasOwnFlags() {
			continue
		}
		fmt.Fprintf(&b, "# %s\n\n", strings.TrimSpace(strings.ToUpper(c.Name)+" OPTIONS"))
		for _, category := range c.VisibleFlagCategories() {
			fmt.Fprintf(&b, "### %s\n\n", category.Name())
			for _, f := range c.flagDocs(category) {
				if f.defaultValue != "" {
					f.synopsis += " (default: " + f.defaultValue + ")"
				}
				item(f.synopsis, f.meaning)
			}
		}
		if len(c.env) > 0 {
			b.WriteString("### Environment\n\n")
		}
		for _, variable := range c.env {
			item(code(variable.Term), variable.Doc)
		}
	}
	b.WriteString("# EXAMPLES\n\n")
	for _, c := range all {
		for _, example := range c.examples {
			item(example.Doc, code(example.Term))
		}
	}
	return b.String() + "# SEE ALSO\n\n**haproxy**(1)\n"
}
