package cli

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
)

func manCommand() command {
	return command{
		name:     "man",
		summary:  "Print the man page.",
		forms:    []entry{{"", "Write it to standard output, as roff."}},
		examples: []entry{{"marathon-lb man | man -l -", "Read it without installing it."}},
		run: func(_ context.Context, in invocation) error {
			_, err := io.WriteString(in.Stdout, manPage(commands(), in.Version))
			return err
		},
	}
}

func manPage(all []command, version string) string {
	var b strings.Builder
	fmt.Fprintf(&b, ".TH MARATHON-LB 1 \"\" \"%s %s\"\n.nh\n.ad l\n", program, version)
	fmt.Fprintf(&b, ".SH NAME\n%s \\- %s\n.SH SYNOPSIS\n", program, roff(all[0].summary))
	for _, c := range all {
		for _, form := range c.forms {
			writeManItem(&b, c.title()+" "+form.term, form.doc)
		}
	}
	fmt.Fprintf(&b, ".SH DESCRIPTION\n%s\n", roff(syntaxNote))
	for _, c := range all {
		if len(c.flags) > 0 {
			writeManOptions(&b, c)
		}
	}
	b.WriteString(".SH EXAMPLES\n")
	for _, c := range all {
		for _, example := range c.examples {
			fmt.Fprintf(&b, ".TP\n%s\n%s\n", roff(example.doc), roff(code(example.term)))
		}
	}
	b.WriteString(".SH SEE ALSO\n.BR haproxy (1)\n")
	return b.String()
}

func writeManOptions(b *strings.Builder, c command) {
	fmt.Fprintf(b, ".SH %s\n", strings.TrimSpace(strings.ToUpper(c.name)+" OPTIONS"))
	for _, s := range c.sections() {
		fmt.Fprintf(b, ".SS %s\n", s.title)
		for _, f := range s.flags {
			writeManItem(b, f.synopsis(), f.described()+f.variableNote())
		}
	}
	if len(c.env) > 0 {
		b.WriteString(".SS Environment\n")
	}
	for _, variable := range c.env {
		writeManItem(b, variable.term, variable.doc)
	}
}

func writeManItem(b *strings.Builder, term, doc string) {
	fmt.Fprintf(b, ".TP\n%s\n%s\n", roff(code(strings.TrimSpace(term))), roff(doc))
}

var codeSpan = regexp.MustCompile("`([^`]*)`")

// roff escapes one line of text, and sets its code in bold.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`).Replace(text)
	return `\&` + codeSpan.ReplaceAllString(text, `\fB${1}\fR`)
}
