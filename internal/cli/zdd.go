package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/marathonapi"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/textfile"
	"github.com/marathonlb/marathon-lb/zdd/deploy"
)

const maxDeployedBytes = 16 << 20

// zddSettings are the flags of the zdd command.
type zddSettings struct {
	deploy.Options
	file       string
	auth       marathonapi.Auth
	logging    logging.Options
	skipCheck  bool
	checkFlags []string
}

func zddCommand() command {
	s := new(zddSettings)
	const where = "marathon-lb zdd -j shop.json -m http://marathon.example:8080 -l http://lb.example:9090"
	return command{
		Command: &cli.Command{
			Name: "zdd", Usage: "Run a blue/green or canary deployment.",
			Flags: slices.Concat(s.targetFlags(), s.checkingFlags(), s.paceFlags(), s.canaryFlags(), authFlags(&s.auth), logFlags(&s.logging)),
		},
		programs:    []string{"zdd", "zdd.py"},
		abbreviable: originalZDDFlags,
		required:    []string{"json", "marathon", "marathon-lb"},
		forms: []entry{
			{"-j FILE -m URL -l URL", "Start the app as a new colour, and retire the old one as the balancers drain it. " +
				"The exit status is 0 when done; 1 declined; 3 nothing to complete; 4 a field is missing; 5 a balancer is unreachable; " +
				"6 a read from Marathon failed; 7 a create, 8 a delete or 9 a scale failed; 2 anything else."},
		},
		examples: []entry{
			{where + " --force --rollback-on-failure", "Deploy without questions, and go back if the new version is not healthy."},
			{where + " -n 1", "Replace one task with a canary."},
			{where + " --complete-prev", "Roll it back."},
		},
		run: s.run,
	}
}

func (s *zddSettings) targetFlags() []cli.Flag {
	const group = "App and cluster"
	return []cli.Flag{
		&cli.StringFlag{Name: "json", Aliases: []string{"j"}, Category: group, Destination: &s.file, Action: checkPath,
			Usage: "The `FILE` with the app's definition, which has the labels HAPROXY_DEPLOYMENT_GROUP and HAPROXY_DEPLOYMENT_ALT_PORT."},
		marathonFlag(&s.Marathon.Hosts, group, marathonUsage),
		&cli.StringSliceFlag{Name: "marathon-lb", Aliases: []string{"l"}, Category: group, Action: parseInto(&s.Balancers, parseURLs),
			Usage: "The `URL` of each balancer's stats port. Every address of a host name is a balancer."},
		clusterNameFlag(&s.ClusterName, group, "The `NAME` that the balancers have for this Marathon, if they follow it with --cluster."),
		&cli.BoolFlag{Name: "dry-run", Aliases: []string{"d"}, Category: group, Destination: &s.DryRun,
			Usage: "Print the new app, or the next step of a deployment under way, and change nothing."},
		&cli.BoolFlag{Name: "force", Aliases: []string{"f"}, Category: group, Destination: &s.Force,
			Usage: "Do not ask before creating, killing and deleting. Needed when there is no terminal."},
	}
}

func (s *zddSettings) paceFlags() []cli.Flag {
	const group = "Steps"
	return []cli.Flag{
		&cli.DurationFlag{Name: "step-delay", Aliases: []string{"s"}, Category: group, Value: 5 * time.Second, Destination: &s.StepDelay,
			Usage: "The `TIME` between two polls of Marathon and the balancers."},
		&cli.DurationFlag{Name: "max-wait", Aliases: []string{"w"}, Category: group, Value: 5 * time.Minute, Destination: &s.MaxWait,
			Usage: "The longest `TIME` to wait. Tasks that still drain after it are killed with their requests. Any other wait that takes longer stops the deployment. Balancers get a tenth of it to refuse labels that have changed."},
		&cli.IntFlag{Name: "initial-instances", Aliases: []string{"i"}, Category: group, Value: 1, Destination: &s.InitialInstances, Action: atLeast(0),
			Usage: "Start the new colour with `N` tasks."},
		&cli.IntFlag{Name: "linear-increase", Category: group, Destination: &s.LinearIncrease, Action: atLeast(0),
			Usage: "Add `N` tasks in each step. With 0, each step adds half as many as there are."},
		&cli.StringFlag{Name: "pre-kill-hook", Category: group, Destination: &s.PreKillHook,
			Usage: "Run `PROGRAM` before tasks are killed, with three JSON arguments: their app, their ids and the other colour. If it fails, the deployment stops."},
	}
}

func (s *zddSettings) canaryFlags() []cli.Flag {
	const group = "Canaries, resuming and rolling back"
	return []cli.Flag{
		&cli.IntFlag{Name: "new-instances", Aliases: []string{"n"}, Category: group, Destination: &s.NewInstances, Action: atLeast(0),
			Usage: "Stop when `N` tasks are of the new colour, and keep the old one for the rest."},
		&cli.BoolFlag{Name: "resume", Aliases: []string{"r"}, Category: group, Destination: &s.Resume,
			Usage: "Continue a deployment that is under way, up to the --new-instances that it began with. If there is none, start one."},
		&cli.BoolFlag{Name: "complete-cur", Aliases: []string{"c"}, Category: group, Destination: &s.CompleteCurrent,
			Usage: "Move all tasks of a deployment under way to the new colour."},
		&cli.BoolFlag{Name: "complete-prev", Aliases: []string{"p"}, Category: group, Destination: &s.CompletePrevious,
			Usage: "Move all tasks of a deployment under way back to the old colour."},
		&cli.BoolFlag{Name: "rollback-on-failure", EnvVars: env("ROLLBACK_ON_FAILURE"), Category: group, Destination: &s.RollbackOnFailure,
			Usage: "Roll back if the new colour is not healthy within --max-wait. The exit status is still 2."},
	}
}

func (s *zddSettings) run(ctx context.Context, in invocation) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	err := s.deploy(ctx, in)
	if err == nil || errors.As(err, new(usageError)) {
		return err
	}
	exit := exitError{status: 2, err: errors.New(logging.Redactor(s.logging.Secrets)(err.Error()))}
	var failure interface{ ExitStatus() int }
	if errors.As(err, &failure) {
		exit.status = failure.ExitStatus()
	}
	return exit
}

func (s *zddSettings) deploy(ctx context.Context, in invocation) error {
	text, err := textfile.Read(s.file, maxDeployedBytes)
	if err != nil {
		return fmt.Errorf("read the definition: %w", err)
	}
	c, err := findCredentials(ctx, &s.auth, noEnvironment)
	if err != nil {
		return err
	}
	s.logging.Out = in.Stderr
	s.logging.Secrets = slices.Concat(c.Secrets, marathonapi.URLPasswords(s.Marathon.Hosts), marathonapi.URLPasswords(s.Balancers))
	log, flush, err := logging.New(s.logging)
	if err != nil {
		return err
	}
	defer flush()

	o := s.Options
	o.Marathon.User, o.Marathon.Password, o.Marathon.DCOSCredential = c.User, c.Password, c.DCOSCredential
	o.Marathon.CACert, o.Marathon.Insecure = s.auth.CACert, s.auth.Insecure
	o.Definition, o.Command = []byte(text), s.commandLine(in)
	o.Stdout, o.HookOutput, o.Log = in.Stdout, in.Stderr, log
	if !s.skipCheck {
		o.Check = func(ctx context.Context, definition []byte) ([]problem.Problem, error) {
			return s.check(ctx, in.System, definition)
		}
	}
	if file, ok := in.Stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		answers := bufio.NewReader(file)
		o.Confirm = func(ctx context.Context, question string) bool {
			flush() // or the question would come before the progress that leads to it
			return confirm(ctx, answers, in.Stderr, question)
		}
	}
	return deploy.Run(ctx, o)
}

// commandLine returns the command that resumes this deployment. A password is left for the user to fill in.
func (s *zddSettings) commandLine(in invocation) string {
	words := slices.Concat([]string{program, "zdd", "-j", s.file, "-m"}, s.Marathon.Hosts, []string{"-l"}, s.Balancers)
	for _, f := range []struct{ name, value string }{
		{"marathon-auth-credential-file", s.auth.File}, {"auth-credentials", "USER:PASSWORD"}, {"marathon-ca-cert", s.auth.CACert},
		{"step-delay", s.StepDelay.String()}, {"max-wait", s.MaxWait.String()},
		{"linear-increase", strconv.Itoa(s.LinearIncrease)}, {"pre-kill-hook", s.PreKillHook}, {"cluster-name", s.ClusterName},
	} {
		if in.given(f.name) {
			words = append(words, "--"+f.name, f.value)
		}
	}
	if s.auth.Insecure {
		words = append(words, "--marathon-insecure")
	}
	if s.Force {
		words = append(words, "--force")
	}
	for i, word := range words {
		if !bareWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// bareWord matches what a shell takes without quotes.
var bareWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// confirm asks until it understands the answer. An empty one is yes; the end of the input is no.
func confirm(ctx context.Context, answers *bufio.Reader, out io.Writer, question string) bool {
	for {
		fmt.Fprintf(out, "%s [Y/n] ", question)
		line := make(chan string, 1)
		go func() { // a read from a terminal cannot be cancelled
			defer close(line)
			if text, err := answers.ReadString('\n'); err == nil {
				line <- strings.ToLower(strings.TrimSpace(text))
			}
		}()
		select {
		case answer, ok := <-line:
			if ok && slices.Contains([]string{"", "y", "ye", "yes"}, answer) {
				return true
			} else if !ok || answer == "n" || answer == "no" {
				return false
			}
		case <-ctx.Done():
			fmt.Fprintln(out)
			return false
		}
	}
}
