package marathonsim

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

// Main is the marathon-sim command. It runs until SIGINT, SIGTERM or the end of
// ctx, and returns the exit status.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var opts Options
	flags := newFlags(&opts)
	flags.SetOutput(stderr)
	var paths []string
	for { // flags may follow files
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			return 0
		} else if err != nil {
			return 2
		}
		if flags.NArg() == 0 {
			break
		}
		paths, args = append(paths, flags.Arg(0)), flags.Args()[1:]
	}
	if err := run(ctx, opts, paths, stdout); err != nil {
		fmt.Fprintln(stderr, "marathon-sim:", err)
		return 1
	}
	return 0
}

func newFlags(o *Options) *flag.FlagSet {
	flags, defaults := flag.NewFlagSet("marathon-sim", flag.ContinueOnError), Options{}.withDefaults()
	flags.Usage = func() { printHelp(flags) }
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:8080", "the loopback `address` of the API")
	flags.BoolVar(&o.Legacy, "legacy", false, "serve the JSON shapes of Marathon 1.4")
	flags.BoolVar(&o.OldHabits, "old-habits", false, "act as Marathon 1.5.8: late app_terminated_event, huge deployment events, new ids on a relaunch")
	flags.BoolVar(&o.NoTaskKilling, "no-task-killing", false, "report a task that is being killed as running")
	flags.BoolVar(&o.ListEndedTasks, "list-ended-tasks", false, "keep each app's last task to have ended in its list")
	flags.BoolVar(&o.ReusePorts, "reuse-ports", false, "give a dead task's port to the next task of another app")
	flags.IntVar(&o.KeptVersions, "kept-versions", defaults.KeptVersions, "how many versions of an app can be read")
	flags.IntVar(&o.MaxDeployments, "max-deployments", defaults.MaxDeployments, "how many running deployments make writes fail with 403")
	flags.DurationVar(&o.ListDelay, "list-delay", 0, "how long the list of apps takes to start")
	flags.DurationVar(&o.WriteDelay, "write-delay", 0, "how long each write holds up the queue of writes")
	flags.DurationVar(&o.StartDelay, "start-delay", 0, "how long a new task is staging")
	flags.DurationVar(&o.KillGrace, "kill-grace", defaults.KillGrace, "how long a killed task keeps accepting requests")
	return flags
}

func run(ctx context.Context, opts Options, paths []string, stdout io.Writer) error {
	sim, err := Start(opts)
	if err != nil {
		return err
	}
	defer sim.Close()
	// A client that is already waiting must not see half of the apps.
	heal := sim.Break(All, Status(503))
	if err := sim.DeployFiles(paths...); err != nil {
		return err
	}
	heal()
	fmt.Fprintf(stdout, "Marathon is at %s\n", sim.URL())
	for _, id := range sim.IDs() {
		fmt.Fprintf(stdout, "  %s, tasks: %d\n", id, len(sim.Tasks(id)))
	}
	<-ctx.Done()
	return nil
}

// DeployFiles deploys the definitions in files, and in the .json files of folders.
// A file holds an app, a pod, a list of them or {"apps":[…]}.
func (s *Sim) DeployFiles(paths ...string) error {
	for _, path := range paths {
		files, err := definitionFiles(path)
		if err != nil {
			return err
		}
		for _, file := range files {
			definitions, err := readDefinitions(file)
			if err == nil {
				err = s.Deploy(definitions...)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
	}
	return nil
}

func definitionFiles(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no .json file", path)
	}
	return files, err
}

func readDefinitions(file string) ([]Definition, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var group struct{ Apps, Pods []json.RawMessage }
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		err = json.Unmarshal(data, &group.Apps)
	} else {
		err = json.Unmarshal(data, &group)
	}
	if syntax, found := errors.AsType[*json.SyntaxError](err); found {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	if err != nil {
		return nil, badJSON(err)
	}
	if group.Apps == nil && group.Pods == nil {
		return []Definition{Raw(data)}, nil
	}
	var definitions []Definition
	for _, raw := range append(group.Apps, group.Pods...) {
		definitions = append(definitions, Raw(raw))
	}
	return definitions, nil
}
