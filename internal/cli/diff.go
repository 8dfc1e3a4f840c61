package cli

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/balancer"
	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
)

type diffSettings struct {
	settings
	balancers []string
}

func diffCommand() command {
	s := new(diffSettings)
	return s.withBalancerLine(command{
		Command: &cli.Command{
			Name: "diff", Usage: "Compare what these flags would serve with a running balancer.",
			Flags: append(s.inspectionFlags(), marathonFlag(&s.Marathon, groupMarathon, marathonUsage, defaultMarathon),
				runningBalancerFlag(&s.balancers, "The `URL` of the stats port of a running balancer, ours or the original.")),
		},
		forms: []entry{
			{"-l URL FLAGS", "List the differences by app. The exit status is 1 if there are any, and 2 if they cannot be told. " + wholeLineNote},
		},
		examples: []entry{
			{"marathon-lb diff -l http://lb.example:9090 sse -m http://marathon.example:8080 --group external --health-check",
				"See what would change if this command line replaced that balancer."},
		},
		env:         inspectionEnv(),
		abbreviable: inspectionAbbreviations,
		required:    []string{"marathon-lb", "group"},
		run:         s.run,
	})
}

func (s *diffSettings) run(ctx context.Context, in invocation) error {
	fleet, err := remote.NewFleet(s.balancers, nil)
	if err != nil {
		return usageError(err.Error())
	}
	var comparison *inspect.Comparison
	err = s.inspect(ctx, in, func(ctx context.Context, i balancer.Inspection) (err error) {
		comparison, err = i.DiffWith(ctx, fleet)
		return err
	})
	if err != nil {
		return err
	}
	if err := comparison.WriteText(in.Stdout); err != nil {
		return exitError{status: 2, err: fmt.Errorf("print the differences: %w", err)}
	}
	if comparison.Differs() {
		return exitError{status: 1}
	}
	return nil
}
