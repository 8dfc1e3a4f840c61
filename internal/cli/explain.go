package cli

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/balancer"
	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
)

func explainCommand() command {
	s := new(settings)
	return s.withBalancerLine(command{
		Command: &cli.Command{
			Name: "explain", Usage: "Say where a URL, a port or an app id leads, and why.",
			Flags: append(s.inspectionFlags(), marathonFlag(&s.Marathon, groupMarathon, marathonUsage, defaultMarathon)),
		},
		forms: []entry{
			{"-m URL --group NAME [FLAGS] TARGET", "Explain a URL, a port or an app id. " + wholeLineNote},
		},
		examples: []entry{
			{"marathon-lb explain -m http://marathon.example:8080 --group external https://shop.example/cart",
				"Show the rule that wins, its tasks, and the apps that lose."},
			{"marathon-lb explain -m http://marathon.example:8080 --group external --health-check /shop",
				"Show why an app, or one of its tasks, gets no traffic."},
		},
		env:         inspectionEnv(),
		abbreviable: originalBalancerFlags,
		required:    []string{"group"},
		minArgs:     1,
		maxArgs:     1,
		run:         s.explain,
	})
}

func (s *settings) explain(ctx context.Context, in invocation) error {
	target, err := inspect.ParseTarget(in.args[0])
	if err != nil {
		return usagef("the target cannot be read: %v", err)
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
