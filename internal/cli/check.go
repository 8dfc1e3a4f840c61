package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/balancer"
	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/marathon"
)

type checkSettings struct {
	settings
	strict, json bool
}

func checkCommand() command {
	s := new(checkSettings)
	return s.withBalancerLine(command{
		Command: &cli.Command{Name: "check", Usage: "Check the labels of app definitions before they are deployed.", Flags: s.flags()},
		forms: []entry{
			{"FILE... [FLAGS]", "Check apps, pods and groups in JSON. The exit status is 1 if an app would be excluded, and 2 if a file cannot be read."},
			{"- [FLAGS]", "Read them from standard input."},
			{"-m URL [FLAGS]", "Check all that a Marathon runs. " + wholeLineNote},
			{"FILE... -m URL [FLAGS]", "Check the files as if they were deployed there. Only the problems that they have or cause count."},
		},
		examples: []entry{
			{"marathon-lb check shop.json", "Print the app's routes and problems."},
			{"marathon-lb check --strict --json apps/*.json", "Fail a CI job on any problem, also between the apps."},
			{"marathon-lb check shop.json -m http://marathon.example:8080 --group external", "Find conflicts with the apps that are live."},
			{"marathon-lb check -m http://marathon.example:8080 --group external", "Check what one balancer serves."},
		},
		env:         inspectionEnv(),
		abbreviable: originalBalancerFlags,
		maxArgs:     math.MaxInt,
		run:         s.run,
	})
}

func (s *checkSettings) flags() []cli.Flag {
	flags := append(s.inspectionFlags(),
		marathonFlag(&s.Marathon, groupMarathon, "Check the apps and pods of the Marathon at `URL`, or lay the files over them. Give several, and the next is tried when one fails."),
		clusterNameFlag(&s.clusters.ofFiles, groupClusters, "Check the files as apps of the cluster `NAME`, and not of -m."),
		&cli.BoolFlag{Name: "strict", Category: "Result", Destination: &s.strict, Usage: "Exit with 1 on any problem, even a warning."},
		&cli.BoolFlag{Name: "json", Category: "Result", Destination: &s.json, Usage: "Print the report as JSON."},
	)
	findFlag(flags, "group").(*cli.StringSliceFlag).Usage = "Check as a balancer of the group `NAME` would. By default every group counts."
	findFlag(flags, "ssl-certs").(*cli.StringFlag).Usage = "The balancer's certificate `FILES`. They are not read: the check uses a temporary certificate."
	return flags
}

func (s *checkSettings) run(ctx context.Context, in invocation) error {
	if info, err := os.Stat(in.mode); err == nil && info.Mode().IsRegular() && !s.isLive() {
		in.mode, in.args = "", append(in.args, in.mode) // a file can be called sse too
	}
	if len(in.args) == 0 && !s.isLive() {
		return usageError("want files, with - for standard input, or -m URL, or both")
	}
	// Read first, so that Ctrl-C simply ends a wait for standard input.
	definitions, files, err := readDefinitions(in, appid.Named(s.clusters.ofFiles))
	if err != nil {
		return exitError{status: 2, err: errors.New(inspect.Printable(err.Error()))}
	}
	var report *inspect.Report
	err = s.inspect(ctx, in, func(ctx context.Context, i balancer.Inspection) (err error) {
		report, err = s.check(ctx, i, inspect.Subject{Apps: i.AppsOf(definitions), Files: files}, len(in.args) > 0)
		return err
	})
	if err != nil {
		return err
	}
	return s.print(in.Stdout, report)
}

// isLive reports whether any cluster is named.
func (s *checkSettings) isLive() bool { return len(s.Marathon)+len(s.clusters.urls) > 0 }

func (s *checkSettings) check(ctx context.Context, i balancer.Inspection, files inspect.Subject, hasFiles bool) (*inspect.Report, error) {
	if !s.isLive() {
		return i.Check(ctx, files)
	}
	live, err := i.LiveApps(ctx)
	switch {
	case err != nil:
		return nil, err
	case hasFiles:
		return i.CheckOver(ctx, live, files)
	}
	return i.Check(ctx, inspect.Subject{Apps: live})
}

func (s *checkSettings) print(w io.Writer, report *inspect.Report) error {
	write := report.WriteText
	if s.json {
		write = report.WriteJSON
	}
	if err := write(w); err != nil {
		return exitError{status: 2, err: fmt.Errorf("print the report: %w", err)}
	}
	if !report.Passes(s.strict) {
		return exitError{status: 1}
	}
	return nil
}

// readDefinitions returns the apps of all files without any saved tasks, and the file of each.
func readDefinitions(in invocation, cluster string) (all []marathon.App, files map[string]string, err error) {
	files = map[string]string{}
	for i, name := range in.args {
		if slices.Contains(in.args[:i], name) {
			continue
		}
		data, err := readInput(name, in.Stdin)
		if err != nil {
			return nil, nil, err
		}
		if name == "-" {
			name = "standard input"
		}
		apps, err := marathon.ParseDefinitions(data)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, app := range apps {
			app.ID = appid.In(cluster, app.ID)
			if first, twice := files[app.ID]; twice {
				return nil, nil, fmt.Errorf("%s: %s is already defined in %s; change one id, or check them apart", name, app.ID, first)
			}
			app.Tasks = nil
			all, files[app.ID] = append(all, app), name
		}
	}
	return all, files, nil
}

func readInput(name string, stdin io.Reader) ([]byte, error) {
	const most = 512 << 20
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		stdin = file
	}
	data, err := io.ReadAll(io.LimitReader(stdin, most+1))
	switch {
	case errors.Is(err, syscall.EISDIR):
		return nil, fmt.Errorf("%s is a folder; name its files, as in %s", name, filepath.Join(name, "*.json"))
	case len(data) > most:
		return nil, fmt.Errorf("%s is larger than %d MiB; split it", name, most>>20)
	}
	return data, err
}
