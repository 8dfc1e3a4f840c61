package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"
)

// allFlags returns the command's flags with those that only print something.
func (c command) allFlags() []flag {
	flags := append(slices.Clone(c.flags),
		flag{name: "help", short: 'h', group: groupHelp, doc: "Print a summary of the flags."})
	if len(c.flags) > 0 {
		flags = append(flags,
			flag{name: "longhelp", group: groupHelp, doc: "Print the whole reference as Markdown."},
			flag{name: "version", group: groupHelp, ours: true, noEnv: true, doc: "Print the version."})
	}
	return flags
}

// execute stores the values of the command's flags and runs it, unless the
// command line asks for help.
func (c command) execute(ctx context.Context, args []string, sys System) error {
	options, positional, err := rewrite(c, args)
	if err != nil {
		return err
	}
	if text, asked := c.information(options, sys); asked {
		_, err := io.WriteString(sys.Stdout, text)
		return err
	}
	app := &urfave.App{
		Name:                      c.title(),
		HideHelp:                  true,
		DisableSliceFlagSeparator: true,
		Writer:                    sys.Stdout,
		ErrWriter:                 sys.Stderr,
		ExitErrHandler:            func(*urfave.Context, error) {}, // the default one exits
		Action: func(parsed *urfave.Context) error {
			in := invocation{System: sys, args: positional, given: map[string]bool{}}
			if err := c.store(parsed, in); err != nil {
				return err
			}
			return c.run(ctx, in)
		},
	}
	for _, f := range c.flags {
		app.Flags = append(app.Flags, f.declare())
	}
	return app.RunContext(ctx, append([]string{program}, options...))
}

// information returns the text that --help, --longhelp or --version asks for.
func (c command) information(options []string, sys System) (text string, asked bool) {
	switch {
	case slices.Contains(options, "--help"):
		return help(c), true
	case slices.Contains(options, "--longhelp"):
		return longHelp(c), true
	case slices.Contains(options, "--version"):
		return program + " " + sys.Version + "\n", true
	}
	return "", false
}

// declare leaves short names, defaults and types out: urfave/cli refuses two
// spellings of one flag, reads 010 as octal, and echoes bad values in its errors.
func (f flag) declare() urfave.Flag {
	switch f.kind {
	case kindSwitch:
		return &urfave.BoolFlag{Name: f.name}
	case kindValue:
		return &urfave.StringFlag{Name: f.name}
	default:
		return &urfave.StringSliceFlag{Name: f.name, KeepSpace: true}
	}
}

// store sets each flag from the command line, else the environment, else its default.
func (c command) store(parsed *urfave.Context, in invocation) error {
	if len(in.args) < c.minArgs {
		return usagef("an argument is missing: want %s %s", c.title(), c.forms[0].term)
	}
	for _, f := range c.flags {
		source, values := f.lookUp(parsed, in.Getenv)
		in.given[f.name] = len(values) > 0
		if len(values) == 0 && f.def != "" {
			values = []string{f.def}
		}
		for _, value := range values {
			if err := f.set(value); err != nil {
				return usagef("%s: %v", f.quote(source, value), err)
			}
		}
	}
	for _, f := range c.flags {
		if f.required && !in.given[f.name] {
			return usagef("--%s is required. %s", f.name, plain(f.doc))
		}
	}
	return nil
}

func (f flag) lookUp(parsed *urfave.Context, getenv func(string) string) (source string, values []string) {
	source = "--" + f.name
	switch variable := f.variable(); {
	case parsed.IsSet(f.name) && f.kind == kindSwitch:
		return source, []string{"true"}
	case parsed.IsSet(f.name) && f.kind == kindValue:
		return source, []string{parsed.String(f.name)}
	case parsed.IsSet(f.name):
		return source, parsed.StringSlice(f.name)
	case variable != "" && getenv(variable) != "":
		return variable, []string{getenv(variable)}
	}
	return source, nil
}

// quote names a value in an error, unless it is or may hold a credential.
func (f flag) quote(source, value string) string {
	if f.secret || strings.Contains(value, "@") {
		return source
	}
	return fmt.Sprintf("%s=%q", source, value)
}
