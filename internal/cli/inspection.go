package cli

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/balancer"
)

const wholeLineNote = "The balancer's whole command line works as FLAGS, with its mode."

// inspectionFlags are the balancer's flags, other than -m, that the help of `check`, `diff` and `explain` lists.
func (s *settings) inspectionFlags() []cli.Flag {
	return slices.Concat(authFlags(&s.Auth), s.clusterFlags(), s.renderFlags(), s.validationFlags("HAProxy"), logLineFlags(&s.Log))
}

// runningBalancerFlag is -l.
func runningBalancerFlag(to *[]string, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: "marathon-lb", Aliases: []string{"l"}, Category: "Running balancer", Action: parseInto(to, parseURLs),
		Usage: usage + " Every address of a host name is a balancer."}
}

// inspectionAbbreviations has -l as zdd has it, with no variable.
var inspectionAbbreviations = slices.Concat(originalBalancerFlags, []string{"marathon-lb"})

// withBalancerLine has a command accept the balancer's mode, and those of its flags that the command lacks.
func (s *settings) withBalancerLine(c command) command {
	hosts := s.Marathon // making the table stores the balancer's default
	var own []string    // listed once, since Names runs a regular expression
	for _, f := range c.Flags {
		own = append(own, f.Names()...)
	}
	c.unlisted = slices.DeleteFunc(s.flags(), func(f cli.Flag) bool { return slices.Contains(own, f.Names()[0]) })
	c.modes, s.Marathon = balancerCommand(new(settings)).words, hosts
	return c
}

// inspectionEnv lists the balancer's variables that shape the config.
func inspectionEnv() []entry {
	return slices.DeleteFunc(balancerEnv(), func(e entry) bool {
		return !slices.Contains([]string{"HAPROXY_<TEMPLATE>", "HAPROXY_GLOBAL_DEFAULT_OPTIONS", "FRAMEWORK_NAME", "MESOS_SANDBOX"}, e.Term)
	})
}

// inspect calls work, and leaves no file behind. Print after it returns: a closed
// pipe ends the process at once. Every error has status 2, since 1 means that a check failed.
func (s *settings) inspect(ctx context.Context, in invocation, work func(context.Context, balancer.Inspection) error) (err error) {
	defer func() {
		if err != nil {
			err = exitError{status: 2, err: err}
		}
	}()
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := s.resolveInspection(in); err != nil {
		return err
	}
	log, flush, err := s.start(ctx, in.System)
	if err != nil {
		return err
	}
	defer flush()

	return balancer.Inspect(ctx, &s.Settings, in.System, log, work)
}

// resolveInspection reads the settings as the balancer would, if the command line says in which mode.
func (s *settings) resolveInspection(in invocation) error {
	defer func() { s.Log.SyslogSocket = "" }() // that log is the balancer's
	switch {
	case in.mode != "":
		in.args = []string{in.mode}
	case s.follow:
		in.args = nil
	default:
		return cmp.Or(s.resolvePaths(in), s.resolveRendering(in))
	}
	return s.resolve(in)
}
