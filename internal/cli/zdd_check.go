package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

func (s *zddSettings) checkingFlags() []cli.Flag {
	const group = "Checking the definition"
	return []cli.Flag{
		&cli.BoolFlag{Name: "skip-check", EnvVars: env("SKIP_CHECK"), Category: group, Destination: &s.skipCheck,
			Usage: "Do not run marathon-lb check on the definition before deploying it."},
		&cli.StringFlag{Name: "check-flags", EnvVars: env("CHECK_FLAGS"), Category: group, Action: parseInto(&s.checkFlags, parseCommand),
			Usage: "Check the definition with these `FLAGS` of the balancers, such as --templates-dir. They are split as a shell would."},
	}
}

// check runs the command `check` on one definition. Only what makes that command
// exclude the app, and an outage, count as errors.
func (s *zddSettings) check(ctx context.Context, sys System, definition []byte) ([]problem.Problem, error) {
	var output bytes.Buffer
	sys.Stdin, sys.Stdout = bytes.NewReader(definition), &output
	args := []string{"-", "--json"}
	if s.ClusterName != "" {
		args = append(args, "--cluster-name", s.ClusterName)
	}
	err := checkCommand().withDefaults().execute(ctx, slices.Concat(args, s.checkFlags), sys)
	if mistake, ok := errors.AsType[usageError](err); ok {
		return nil, fmt.Errorf("--check-flags: %s", string(mistake))
	}
	if exit, ok := errors.AsType[exitError](err); err != nil && (!ok || exit.err != nil) {
		return nil, err
	}
	var report struct {
		inspect.Report
		Problems []inspect.ReportedProblem `json:"problems"`
	}
	if json.Unmarshal(output.Bytes(), &report) != nil {
		return nil, errors.New("--check-flags: want only flags that describe the balancers")
	}
	excluded := slices.ContainsFunc(report.Apps, func(app inspect.AppReport) bool { return app.Verdict == inspect.Excluded })
	var problems []problem.Problem
	for _, p := range report.Problems {
		if p.Outage {
			p.Severity = problem.Error
		} else if !excluded || p.App == "" {
			p.Severity = problem.Warning
		}
		problems = append(problems, p.Problem)
	}
	if report.HAProxy == "" {
		for _, note := range report.Notes {
			problems = append(problems, problem.Warn("", "", note))
		}
	}
	return problems, nil
}
