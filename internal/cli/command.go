package cli

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// A command is one thing that the program can do. The embedded command holds its
// name, summary and flags. The other fields are what urfave/cli has no place for.
type command struct {
	*cli.Command // the balancer's name is empty
	run          func(context.Context, invocation) error

	programs         []string // names of the binary that select the command
	abbreviable      []string // flags that may be cut to a prefix
	required         []string // urfave/cli's own check would print the whole help to standard output
	words            []string // arguments with a fixed spelling; they end a list of values
	minArgs, maxArgs int

	// A command that takes the balancer's command line has these.
	unlisted []cli.Flag // flags that the help leaves out
	modes    []string   // one of these words may stand among the arguments

	forms    []entry // ways to call it, without the command's name
	examples []entry // whole command lines
	env      []entry // variables that belong to no flag
}

// An entry is a term with its explanation.
type entry struct{ Term, Doc string }

// An invocation is a parsed command line. The flags' values are already stored.
type invocation struct {
	System
	args []string
	mode string // one of the command's modes, or empty
	// given reports whether the command line or the environment sets a flag.
	given func(flag string) bool
}

// title returns the command as users type it.
func (c command) title() string { return strings.TrimSpace(program + " " + c.Name) }

// findFlag returns the flag with that long or short name, or nil.
func findFlag(flags []cli.Flag, name string) cli.DocGenerationFlag {
	for _, f := range flags {
		if slices.Contains(f.Names(), name) {
			return f.(cli.DocGenerationFlag)
		}
	}
	return nil
}

// documentedFlags returns the flags with the methods that describe them, which all of urfave/cli's have.
func (c command) documentedFlags() (flags []cli.DocGenerationFlag) {
	for _, f := range c.Flags {
		flags = append(flags, f.(cli.DocGenerationFlag))
	}
	return flags
}

// hasOwnFlags reports whether the command has a flag other than --help.
func (c command) hasOwnFlags() bool { return len(c.Flags) > 1 }

// withDefaults adds what all commands share: the flags that only print
// something, and errors that name the flag at fault.
func (c command) withDefaults() command {
	if len(c.Flags) > 0 {
		c.Flags = append(c.Flags,
			&cli.BoolFlag{Name: "longhelp", Category: groupHelp, Usage: "Print the whole reference as Markdown."},
			&cli.BoolFlag{Name: "version", Category: groupHelp, Usage: "Print the version."})
	}
	// The library's own help flag is one value for all, and parsing writes to it.
	c.HideHelp = true
	c.Flags = append(c.Flags, &cli.BoolFlag{Name: "help", Aliases: []string{"h"}, Category: groupHelp, Usage: "Print a summary of the flags."})

	for _, f := range slices.Concat(c.Flags, c.unlisted) {
		switch f := f.(type) {
		case *cli.BoolFlag:
			f.DisableDefaultText = true
		case *cli.IntFlag:
			f.Action = namingFlag(f, f.Action)
		case *cli.DurationFlag:
			f.Action = namingFlag(f, f.Action)
		case *cli.StringFlag:
			f.Action = namingFlag(f, f.Action)
		case *cli.StringSliceFlag:
			f.Action = namingFlag(f, f.Action)
		}
	}
	return c
}

// execute runs the command with the words that follow its name.
func (c command) execute(ctx context.Context, args []string, sys System) error {
	documented, c := c, c.withUnlistedFlags()
	options, positional, err := rewrite(c, args)
	if err != nil {
		return err
	}
	// These are answered whatever the other flags and the environment hold.
	switch {
	case slices.Contains(options, "--help"):
		return printText(sys.Stdout, help(documented))
	case slices.Contains(options, "--longhelp"):
		return printText(sys.Stdout, longHelp(documented))
	case slices.Contains(options, "--version"):
		return printText(sys.Stdout, versionLine(sys))
	}
	if options, err = c.normalizeOptions(options); err != nil {
		return err
	}
	restoreVariables, err := c.normalizeVariables(options)
	defer restoreVariables()
	if err != nil {
		return err
	}
	c.Action = func(parsed *cli.Context) error {
		restoreVariables() // HAProxy and the reload command inherit them
		in := invocation{System: sys, args: parsed.Args().Slice(), given: parsed.IsSet}
		if len(in.args) > c.minArgs {
			in.mode, in.args = c.cutMode(in.args)
		}
		if err := c.checkComplete(in); err != nil {
			return err
		}
		return c.run(parsed.Context, in)
	}
	app := &cli.App{
		Name: program, Commands: []*cli.Command{c.Command}, Writer: sys.Stdout, ErrWriter: sys.Stderr,
		HideHelp: true, DisableSliceFlagSeparator: true,
		ExitErrHandler: func(*cli.Context, error) {}, // the default one exits
	}
	return app.RunContext(ctx, slices.Concat([]string{program, c.Name}, options, []string{"--"}, positional))
}

func (c command) withUnlistedFlags() command {
	whole := *c.Command
	whole.Flags = slices.Concat(c.Flags, c.unlisted)
	c.Command, c.unlisted = &whole, nil
	return c
}

// cutMode takes the first mode out of the arguments.
func (c command) cutMode(args []string) (mode string, rest []string) {
	i := slices.IndexFunc(args, func(word string) bool { return slices.Contains(c.modes, word) })
	if i < 0 {
		return "", args
	}
	return args[i], slices.Concat(args[:i], args[i+1:])
}

func (c command) checkComplete(in invocation) error {
	if len(in.args) < c.minArgs {
		return usagef("an argument is missing: want %s %s", c.title(), c.forms[0].Term)
	}
	for _, name := range c.required {
		if !in.given(name) {
			return usagef("--%s is required. %s", name, meaning(findFlag(c.Flags, name)))
		}
	}
	return nil
}

func printText(w io.Writer, text string) error {
	_, err := io.WriteString(w, text)
	return err
}
