package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/balancer"
	"github.com/marathonlb/marathon-lb/internal/balancer/ctl"
	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
	"github.com/marathonlb/marathon-lb/labels"
)

const verbStatus = "status"

type ctlSettings struct {
	ctl.Command
	balancers []string
	tokenFile string
	freezeFor time.Duration
}

func ctlCommand() command {
	s := new(ctlSettings)
	const where = " -l http://lb.example:9090 --admin-token-file token"
	return command{
		Command: &cli.Command{Name: "ctl", Usage: "Show the status of running balancers, freeze them, drain tasks, or shift traffic.", Flags: s.flags()},
		forms: []entry{
			{"status -l URL...", "Print the status page. The exit status is 1 if a balancer has errors or is not ready, and 2 if one cannot be asked."},
			{"freeze|thaw -l URL... --admin-token-file FILE", "Keep apps and labels as they are, while tasks still come and go; or follow Marathon again."},
			{"shift -l URL... --admin-token-file FILE --app ID --percent N|--reset", "Change the share of an app with `HAPROXY_{n}_TRAFFIC_PERCENT` at once; or go back to its label."},
			{"drain|undrain -l URL... --admin-token-file FILE --task ID|--agent HOST", "Send no new requests to these tasks; or send them again. " +
				"An order's exit status is 1 if a balancer has refused it or the wait has run out, and 2 if one cannot be asked."},
		},
		examples: []entry{
			{"marathon-lb ctl freeze --for 2h" + where, "Ignore changes to apps for two hours."},
			{"marathon-lb ctl drain --agent 10.0.0.7 --wait" + where, "Return once the agent can be taken down."},
			{"marathon-lb ctl shift --app /shop-canary --percent 25" + where, "Send a quarter of the shop's requests to its canary."},
		},
		abbreviable: []string{"longhelp", "marathon-lb", "max-wait", "force"}, // as zdd has them, with no variable
		required:    []string{"marathon-lb"},
		words:       []string{verbStatus, string(orders.VerbFreeze), string(orders.VerbThaw), string(orders.VerbDrain), string(orders.VerbUndrain), string(orders.VerbShift)},
		minArgs:     1,
		maxArgs:     1,
		run:         s.run,
	}
}

func (s *ctlSettings) flags() []cli.Flag {
	const group = "Orders"
	asGiven := func(values []string) ([]string, error) { return values, nil }
	return []cli.Flag{
		runningBalancerFlag(&s.balancers, "The `URL` of each balancer's stats port."),
		tokenFlag(&s.tokenFile, group, "The `FILE` with the token that the balancers were given. Every verb but status needs it."),
		&cli.DurationFlag{Name: "for", EnvVars: env("FOR"), Category: group, Destination: &s.freezeFor,
			Usage: "End the freeze after this `TIME`. Without it, only thaw does."},
		clusterNameFlag(&s.Cluster, group, "Freeze or thaw only the cluster `NAME`. That of -m is main."),
		&cli.StringSliceFlag{Name: "task", EnvVars: env("TASK"), Category: group, Action: parseInto(&s.Tasks, asGiven),
			Usage: "The `ID` of a task to drain or undrain. It can be repeated."},
		&cli.StringSliceFlag{Name: "agent", EnvVars: env("AGENT"), Category: group, Action: parseInto(&s.Agents, asGiven),
			Usage: "The name or address of a `HOST` whose tasks to drain or undrain, also those that come later. It can be repeated."},
		&cli.BoolFlag{Name: "wait", EnvVars: env("WAIT"), Category: group, Destination: &s.UntilIdle,
			Usage: "Return only once the drained tasks have finished their requests."},
		&cli.DurationFlag{Name: "max-wait", Category: group, Value: 5 * time.Minute, Destination: &s.MaxWait,
			Usage: "The longest `TIME` to wait for a drain. The order still stands after it."},
		&cli.BoolFlag{Name: "force", Category: group, Destination: &s.Force,
			Usage: "Drain even the last task of an app, which then answers 503."},
		&cli.StringFlag{Name: "app", EnvVars: env("APP"), Category: group, Destination: &s.App,
			Usage: "The `ID` of the app whose share to shift."},
		&cli.StringFlag{Name: "percent", EnvVars: env("PERCENT"), Category: group, Action: parseInto(&s.Percent, parsePercent),
			Usage: "Its new share: a `NUMBER` from 0 to 100, with at most two decimals."},
		&cli.BoolFlag{Name: "reset", EnvVars: env("RESET"), Category: group, Destination: &s.Reset,
			Usage: "Give it the share of its label again."},
	}
}

func parsePercent(value string) (*float64, error) {
	percent, err := labels.ParsePercent(value)
	return &percent, err
}

func tokenFlag(to *string, category, usage string) cli.Flag {
	return &cli.StringFlag{Name: "admin-token-file", EnvVars: env("ADMIN_TOKEN_FILE"), Category: category, Destination: to, Action: checkPath, Usage: usage}
}

func (s *ctlSettings) run(ctx context.Context, in invocation) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	fleet, err := remote.NewFleet(s.balancers, nil)
	if err != nil {
		return usageError(err.Error())
	}
	if err := s.resolve(in); err != nil {
		return err
	}
	do := s.Give
	if s.Verb == verbStatus {
		do = ctl.Status
	}
	outcome, err := do(ctx, fleet, in.Stdout)
	if outcome == ctl.Fine {
		return nil
	}
	return exitError{status: int(outcome), err: err}
}

func (s *ctlSettings) resolve(in invocation) (err error) {
	s.Verb, s.ForSeconds = orders.Verb(in.args[0]), s.freezeFor.Seconds()
	switch {
	case s.Verb != orders.VerbDrain && (s.UntilIdle || in.given("max-wait")):
		return usageError("--wait and --max-wait go only with drain")
	case s.Verb == verbStatus && (in.given("for") || s.Cluster != "" || s.Force || len(s.Tasks)+len(s.Agents) > 0 || s.App != "" || s.Percent != nil || s.Reset):
		return usageError("status shows all apps, and takes only -l")
	case s.Verb == verbStatus:
		return nil
	case in.given("for") && s.freezeFor == 0 || s.MaxWait == 0:
		return usageError("--for and --max-wait: want more than 0, such as 2h")
	}
	if err := s.Validate(); err != nil {
		return usageError(err.Error())
	}
	if s.tokenFile == "" {
		return usagef("%s needs --admin-token-file, with the token that the balancers were given", s.Verb)
	}
	if s.Token, err = balancer.ReadToken(s.tokenFile); err != nil {
		return usageError(err.Error())
	}
	return nil
}
