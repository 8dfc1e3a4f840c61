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

	"golang.org/x/term"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/marathonapi"
	"github.com/marathonlb/marathon-lb/internal/textfile"
	"github.com/marathonlb/marathon-lb/zdd/deploy"
)

const maxDeployedBytes = 16 << 20

// zddSettings are the flags of the zdd command.
type zddSettings struct {
	deploy.Options
	file    string
	auth    authFlags
	logging logging.Options
}

func zddCommand() command {
	s := new(zddSettings)
	const where = "marathon-lb zdd -j shop.json -m http://marathon.example:8080 -l http://lb.example:9090"
	return command{
		name:     "zdd",
		programs: []string{"zdd", "zdd.py"},
		summary:  "Run a blue/green or canary deployment.",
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
		flags: slices.Concat(s.targetFlags(), s.paceFlags(), s.courseFlags(), s.auth.flags(), logFlags(&s.logging)),
		run:   s.run,
	}
}

func (s *zddSettings) targetFlags() []flag {
	return inGroup("What to deploy, and where",
		flag{name: "json", short: 'j', kind: kindValue, arg: "FILE", required: true, set: setPath(&s.file),
			doc: "The app's definition, with the labels `HAPROXY_DEPLOYMENT_GROUP` and `HAPROXY_DEPLOYMENT_ALT_PORT`."},
		flag{name: "marathon", short: 'm', kind: kindList, arg: "URL", required: true, set: addURL(&s.Marathon.Hosts),
			doc: "Marathon's addresses, with any base path. When one fails, the next is tried."},
		flag{name: "marathon-lb", short: 'l', kind: kindList, arg: "URL", required: true, set: addURL(&s.Balancers),
			doc: "The balancers' stats ports. Every address of a host name is a balancer."},
		flag{name: "dry-run", short: 'd', set: setBool(&s.DryRun),
			doc: "Print the new app, or the next step of a deployment under way, and change nothing."},
		flag{name: "force", short: 'f', set: setBool(&s.Force),
			doc: "Do not ask before creating, killing and deleting. Needed when there is no terminal."},
	)
}

func (s *zddSettings) paceFlags() []flag {
	return inGroup("Pace",
		flag{name: "step-delay", short: 's', kind: kindValue, arg: "SECONDS", def: "5", set: setDuration(&s.StepDelay),
			doc: "The time between two looks at Marathon and the balancers."},
		flag{name: "max-wait", short: 'w', kind: kindValue, arg: "SECONDS", def: "300", set: setDuration(&s.MaxWait),
			doc: "The longest wait. After it, draining tasks are killed with their requests, and any other wait stops the deployment."},
		flag{name: "initial-instances", short: 'i', kind: kindValue, arg: "N", def: "1", set: setInt(&s.InitialInstances, 0, noLimit),
			doc: "How many tasks the new colour starts with."},
		flag{name: "linear-increase", kind: kindValue, arg: "N", def: "0", set: setInt(&s.LinearIncrease, 0, noLimit),
			doc: "How many tasks each step adds. With 0, each step adds half."},
		flag{name: "pre-kill-hook", kind: kindValue, arg: "PROGRAM", set: setText(&s.PreKillHook),
			doc: "Runs before tasks are killed, with three JSON arguments: their app, their ids and the other colour. If it fails, the deployment stops."},
	)
}

func (s *zddSettings) courseFlags() []flag {
	return inGroup("Canaries, resuming and rolling back",
		flag{name: "new-instances", short: 'n', kind: kindValue, arg: "N", def: "0", set: setInt(&s.NewInstances, 0, noLimit),
			doc: "Stop when this many tasks are of the new colour, and keep the old one for the rest."},
		flag{name: "resume", short: 'r', set: setBool(&s.Resume),
			doc: "Go on with a deployment that is under way, as far as its canary. If there is none, start one."},
		flag{name: "complete-cur", short: 'c', set: setBool(&s.CompleteCurrent),
			doc: "Move all tasks of a deployment under way to the new colour."},
		flag{name: "complete-prev", short: 'p', set: setBool(&s.CompletePrevious),
			doc: "Move them back to the old colour."},
		flag{name: "rollback-on-failure", ours: true, set: setBool(&s.RollbackOnFailure),
			doc: "Roll back if the new colour is not healthy within `--max-wait`. The exit status is still 2."},
	)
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
	c, err := s.auth.resolve(ctx, noEnvironment)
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
	if file, ok := in.Stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		answers := bufio.NewReader(file)
		o.Confirm = func(ctx context.Context, question string) bool {
			flush() // or the question would come before the progress that leads to it
			return confirm(ctx, answers, in.Stderr, question)
		}
	}
	return deploy.Run(ctx, o)
}

// commandLine returns the command that comes back to this deployment. A password is left for the user to fill in.
func (s *zddSettings) commandLine(in invocation) string {
	words := slices.Concat([]string{program, "zdd", "-j", s.file, "-m"}, s.Marathon.Hosts, []string{"-l"}, s.Balancers)
	for _, f := range []struct{ name, value string }{
		{"marathon-auth-credential-file", s.auth.File}, {"auth-credentials", "USER:PASSWORD"}, {"marathon-ca-cert", s.auth.CACert},
		{"step-delay", s.StepDelay.String()}, {"max-wait", s.MaxWait.String()},
		{"linear-increase", strconv.Itoa(s.LinearIncrease)}, {"pre-kill-hook", s.PreKillHook},
	} {
		if in.given[f.name] {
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

// bareWord holds for what a shell takes without quotes.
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
