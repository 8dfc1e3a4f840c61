package cli

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/balancer"
	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
)

type explainSettings struct {
	settings
	balancers []string
}

func explainCommand() command {
	s := new(explainSettings)
	return s.withBalancerLine(command{
		Command: &cli.Command{
			Name: "explain", Usage: "Say where a URL, a port or an app id leads, and why.",
			Flags: append(s.inspectionFlags(), marathonFlag(&s.Marathon, groupMarathon, marathonUsage, defaultMarathon),
				runningBalancerFlag(&s.balancers, "Ask the running balancer whose stats port has this `URL`.")),
		},
		forms: []entry{
			{"-l URL TARGET", "Ask a running balancer about a URL, a port or an app id. It knows HAProxy's health checks, and needs no Marathon."},
			{"-m URL --group NAME [FLAGS] TARGET", "Answer as a balancer would that started now. " + wholeLineNote},
		},
		examples: []entry{
			{"marathon-lb explain -l http://lb.example:9090 https://shop.example/cart",
				"Show the certificate, the rule that wins, its tasks, and the apps that lose."},
			{"marathon-lb explain -m http://marathon.example:8080 --group external --health-check /shop",
				"Show why an app, or one of its tasks, would get no traffic."},
		},
		env:         inspectionEnv(),
		abbreviable: inspectionAbbreviations,
		minArgs:     1,
		maxArgs:     1,
		run:         s.run,
	})
}

func (s *explainSettings) run(ctx context.Context, in invocation) error {
	target, err := inspect.ParseTarget(in.args[0])
	switch asksBalancer := len(s.balancers) > 0; {
	case err != nil:
		return usagef("the target cannot be read: %v", err)
	case asksBalancer && (in.given("marathon") || in.given("cluster")):
		return usageError("-l asks a running balancer, which has its own Marathon and flags: drop -l or -m")
	case asksBalancer:
		return s.ask(ctx, in, target)
	case !in.given("group"):
		return usageError("--group is required, unless -l names a running balancer")
	}
	var explanation *inspect.Explanation
	err = s.inspect(ctx, in, func(ctx context.Context, i balancer.Inspection) error {
		apps, err := i.LiveApps(ctx)
		if err == nil {
			explanation, err = i.Explain(ctx, apps, target)
		}
		return err
	})
	if err != nil {
		return err
	}
	return explanation.WriteText(in.Stdout)
}

func (s *explainSettings) ask(ctx context.Context, in invocation, target inspect.Target) error {
	fleet, err := remote.NewFleet(s.balancers, nil)
	if err == nil {
		err = inspect.AskBalancers(ctx, fleet, target, in.Stdout)
	}
	if err != nil {
		return exitError{status: 2, err: err}
	}
	return nil
}
