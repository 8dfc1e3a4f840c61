package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

const helpWidth = 80

// helpTemplate differs from urfave/cli's own in that it has examples and fits a terminal.
const helpTemplate = `{{.Command.Usage}}

Usage:
{{- range .Forms}}
  {{trim (print $.Title " " .Term)}}
        {{wrap .Doc 8}}
{{- end}}
{{- with .Others}}

Other commands, each with its own --help:
{{- range .}}
  {{.Name}}{{"\t"}}{{.Usage}}
{{- end}}
{{- end}}

Examples:
{{- range .Examples}}
  # {{.Doc}}
  {{.Term}}
{{- end}}
{{- range .Command.VisibleFlagCategories}}

{{.Name}}:
{{- range .Flags}}{{$columns := split .String "\t"}}
  {{index $columns 0}}
        {{wrap (index $columns 1) 8}}
{{- end}}
{{- end}}
{{- with .Required}}

Required: --{{join . ", --"}}
{{- end}}
{{- if .Env}}

More environment variables are listed by --longhelp.
{{- end}}
`

// helpCommand takes the other commands, the balancer first.
func helpCommand(others []command) command {
	const name = "help"
	return command{
		Command:  &cli.Command{Name: name, Usage: "Print a summary of a command's flags."},
		forms:    []entry{{"[COMMAND]", "The same as --help. With a mode or nothing, it is the balancer's."}},
		examples: []entry{{"marathon-lb help check", "List the flags of check."}},
		words:    slices.Concat(others[0].words, commandNames(others), []string{name}),
		maxArgs:  1,
		run: func(_ context.Context, in invocation) error {
			c, _ := choose(commands(), append([]string{program}, in.args...))
			return printText(in.Stdout, help(c))
		},
	}
}

func versionCommand() command {
	return command{
		Command:  &cli.Command{Name: "version", Usage: "Print the version."},
		forms:    []entry{{"", "The same as --version."}},
		examples: []entry{{"marathon-lb version", "Find the version for a bug report."}},
		run:      func(_ context.Context, in invocation) error { return printText(in.Stdout, versionLine(in.System)) },
	}
}

func versionLine(sys System) string { return program + " " + sys.Version + "\n" }

// help returns the text of --help.
func help(c command) string {
	data := struct {
		Command              *cli.Command
		Title                string
		Forms, Examples, Env []entry
		Required             []string
		Others               []command
	}{c.Command, c.title(), c.forms, c.examples, c.env, c.required, nil}
	if c.Name == "" {
		data.Others = commands()[1:]
	}
	var b strings.Builder
	cli.HelpPrinterCustom(&b, helpTemplate, data, map[string]any{"split": strings.Split, "wrapAt": func() int { return helpWidth }})
	return b.String()
}

// valueName returns what the help calls a flag's value. It is empty for a switch.
func valueName(f cli.DocGenerationFlag) string {
	_, rest, _ := strings.Cut(f.GetUsage(), "`")
	name, _, _ := strings.Cut(rest, "`")
	return name
}

// meaning returns a flag's Usage as plain text.
func meaning(f cli.DocGenerationFlag) string { return strings.ReplaceAll(f.GetUsage(), "`", "") }
