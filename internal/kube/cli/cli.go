// Package cli is kube-sync's command line.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
	"github.com/marathonlb/marathon-lb/internal/logging"
)

// Exit statuses.
const (
	failure = 1
	misuse  = 2
)

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs kube-sync until it is done or gets a signal, and returns its exit status.
func Main(args []string, version string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	err := newApp(version, stdout, stderr).RunContext(ctx, args)
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "kube-sync:", logging.Redactor(nil)(err.Error()))
	if errors.As(err, &usageError{}) {
		fmt.Fprintln(stderr, "Run with --help for the usage.")
		return misuse
	}
	return failure
}

func newApp(version string, stdout, stderr io.Writer) *cli.App {
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, info.Main.Version)
	}
	app := &cli.App{
		Name:            "kube-sync",
		Usage:           "watch Kubernetes, render, and apply",
		Version:         cmp.Or(version, "(devel)"),
		Writer:          stdout,
		ErrWriter:       stderr,
		HideHelpCommand: true,
		OnUsageError:    onUsageError,
		ExitErrHandler:  func(*cli.Context, error) {}, // the default exits
		Action:          noCommand,
	}
	for _, command := range []command{haproxyCommand(), servicesCommand(), vulcandCommand(), rolloutCommand(), operatorCommand()} {
		app.Commands = append(app.Commands, command.build())
	}
	return app
}

// noCommand runs when the first word names no command.
func noCommand(c *cli.Context) error {
	var names []string
	for _, command := range c.App.VisibleCommands() {
		names = append(names, command.Name)
	}
	last := len(names) - 1
	want := strings.Join(names[:last], ", ") + " or " + names[last]
	if c.Args().Present() {
		return usagef("unknown command %q: want %s", c.Args().First(), want)
	}
	return usagef("want a command: %s", want)
}

func onUsageError(_ *cli.Context, err error, _ bool) error { return usageError{err} }

// A command is what one controller adds to the common flags.
type command struct {
	name, usage string
	flags       []cli.Flag
	// writes is set if replicas would get in each other's way.
	writes bool
	// setUp checks the flags and returns the controller. It may adjust the settings.
	setUp func(c *cli.Context, s *settings) (runner.Controller, error)
}

// settings are what all commands have.
type settings struct {
	cluster cluster.Options
	logging logging.Options
	runner  runner.Options
	elect   bool
	// scope tells apart the controllers of one command that may run side by side.
	scope string
}

func (cmd command) build() *cli.Command {
	var s settings
	flags := []cli.Flag{
		&cli.StringFlag{Name: "kubeconfig", Aliases: []string{"kubecfg-file"}, Destination: &s.cluster.Kubeconfig,
			Usage: "kubeconfig `FILE`", DefaultText: "$KUBECONFIG, ~/.kube/config, or the pod's service account"},
		&cli.StringFlag{Name: "context", Destination: &s.cluster.Context, Usage: "`NAME` of the kubeconfig's context"},
		&cli.BoolFlag{Name: "dry", Destination: &s.runner.Dry, Usage: "print what one pass would do, change nothing, and exit"},
		&cli.StringFlag{Name: "listen", Destination: &s.runner.Listen, Usage: "serve /healthz, /readyz and /metrics on `HOST:PORT`"},
		&cli.StringFlag{Name: "log-level", Destination: &s.logging.Level, Value: logging.DefaultLevel, Usage: "`LEVEL`: DEBUG, INFO, WARNING or ERROR"},
		&cli.StringFlag{Name: "log-format", Destination: &s.logging.Format, Value: "%(asctime)s %(levelname)s %(message)s", Usage: "`PATTERN` of a log line, or json"},
	}
	if cmd.writes {
		flags = append(flags,
			&cli.BoolFlag{Name: "leader-elect", Destination: &s.elect, Usage: "work only while holding a Lease, so that replicas can stand by"},
			&cli.StringFlag{Name: "lease", Destination: &s.runner.Lease, Usage: "`NAME` of the Lease", DefaultText: "kube-sync-" + cmd.name + ", and for an operator its kind"},
			&cli.StringFlag{Name: "lease-namespace", Destination: &s.runner.LeaseNamespace, Usage: "`NAMESPACE` of the Lease", DefaultText: "the one being watched, or else the pod's or the context's"},
		)
	}
	return &cli.Command{
		Name: cmd.name, Usage: cmd.usage, Flags: append(cmd.flags, flags...),
		HideHelpCommand: true, OnUsageError: onUsageError,
		Action: func(c *cli.Context) error { return cmd.run(c, &s) },
	}
}

func (cmd command) run(c *cli.Context, s *settings) error {
	if c.Args().Present() { // the parser stops there, and would drop the flags that follow
		return usagef("unexpected argument %q", c.Args().First())
	}
	if !s.elect && (s.runner.Lease != "" || s.runner.LeaseNamespace != "") {
		return usagef("--lease and --lease-namespace need --leader-elect")
	}
	controller, err := cmd.setUp(c, s)
	if err != nil {
		return err
	}
	if s.elect {
		s.runner.Lease = cmp.Or(s.runner.Lease, strings.TrimSuffix("kube-sync-"+cmd.name+"-"+s.scope, "-"))
	}
	s.logging.Out = c.App.ErrWriter
	log, flush, err := logging.New(s.logging)
	if err != nil {
		return usageError{err}
	}
	defer flush()
	routeKlog(log)
	if s.runner.Cluster, err = cluster.Connect(s.cluster, log); err != nil {
		return err
	}
	s.runner.Log, s.runner.Out = log, c.App.Writer
	if !s.runner.Dry {
		log.Infof("kube-sync %s %s is starting", c.App.Version, cmd.name)
	}
	return runner.Run(c.Context, s.runner, controller)
}
