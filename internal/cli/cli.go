// Package cli is the command line of marathon-lb. It turns flags and the
// environment into checked settings.
//
// The commands and flags are tables for urfave/cli, from which the help, the
// reference, the man page and shell completion are made too. Before the library
// parses a command line, argparse.go and normalize.go rewrite the habits of
// Python's argparse into forms that it reads.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/balancer"
	"github.com/marathonlb/marathon-lb/internal/logging"
)

const program = "marathon-lb"

// System is what the program takes from the machine that it runs on.
type System = balancer.System

// Host returns the System of this process. An empty version is taken from the
// build information.
func Host(version string) System {
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, info.Main.Version)
	}
	return System{
		Version: cmp.Or(version, "(devel)"),
		Getenv:  os.Getenv, Environ: os.Environ(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		Root: "/",
	}
}

// commands returns every command, each with flags bound to fresh values. The
// first is the balancer, which runs when no other is named.
func commands() []command {
	all := []command{
		balancerCommand(new(settings)).withDefaults(),
		checkCommand().withDefaults(),
		diffCommand().withDefaults(),
		explainCommand().withDefaults(),
		ctlCommand().withDefaults(),
		zddCommand().withDefaults(),
		completionCommand().withDefaults(),
		manCommand().withDefaults(),
		versionCommand().withDefaults(),
	}
	return append(all, helpCommand(all).withDefaults())
}

// Main runs the command line, whose first word is the program's own name, and
// returns the exit status. The variables of flags come from the environment of
// the process, and all others from sys.
func Main(ctx context.Context, args []string, sys System) int {
	cmd, args := choose(commands(), args)
	return report(sys.Stderr, cmd, cmd.execute(ctx, args, sys))
}

// choose returns the command that args ask for, and the words that are left for it.
func choose(all []command, args []string) (command, []string) {
	if len(args) == 0 {
		return all[0], nil
	}
	binary, args := filepath.Base(args[0]), args[1:]
	for _, cmd := range all[1:] {
		if slices.Contains(cmd.programs, binary) {
			return cmd, args
		}
	}
	for _, cmd := range all[1:] {
		if len(args) > 0 && args[0] == cmd.Name {
			return cmd, args[1:]
		}
	}
	return all[0], args
}

// An exitError ends the program with a status other than 1, or in silence.
type exitError struct {
	status int
	err    error // nil when the command has already said what went wrong
}

func (e exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

// A usageError is a mistake in the command line or the environment.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error {
	return usageError(fmt.Sprintf(format, args...))
}

// report prints a command's error and returns the exit status for it.
func report(w io.Writer, cmd command, err error) int {
	if err == nil {
		return 0
	}
	exit := exitError{status: 1, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintf(w, "%s: %s\n", cmd.title(), logging.Redactor(nil)(err.Error()))
	}
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(w, "Run '%s --help' for usage.\n", cmd.title())
		return 2
	}
	return exit.status
}
