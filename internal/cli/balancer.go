package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/balancer"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/marathonapi"
)

// balancerCommand answers to any name of the binary that no other command
// claims, the original's "run" and "marathon_lb.py" among them.
func balancerCommand(s *settings) command {
	return command{
		Command: &cli.Command{Usage: "Keep HAProxy in step with the apps that Marathon runs.", Flags: s.flags()},
		forms: []entry{
			{"sse FLAGS", "Run HAProxy, and follow Marathon's events."},
			{"poll FLAGS", "Run HAProxy, and sync at an interval."},
			{"FLAGS", "Sync once, and reload an HAProxy that something else runs."},
			{"--sse FLAGS", "The same, then follow events."},
		},
		examples: []entry{
			{"marathon-lb sse -m http://marathon.example:8080 --group external --health-check",
				"Serve the healthy tasks of the group external."},
			{"marathon-lb --dry -m http://marathon.example:8080 --group '*'",
				"Print the config for every app, and change nothing."},
			{"marathon-lb --sse -m http://m1.example:8080 http://m2.example:8080 --group internal -c 'systemctl reload haproxy'",
				"Follow either of two Marathons, for an HAProxy under systemd."},
		},
		env:         balancerEnv(),
		abbreviable: originalBalancerFlags,
		required:    []string{"group"},
		words:       []string{string(balancer.ModeSSE), string(balancer.ModePoll)},
		maxArgs:     1,
		run:         s.run,
	}
}

func balancerEnv() []entry {
	const own = " Only in `sse` and `poll`."
	return []entry{
		{"HAPROXY_<TEMPLATE>", "Overrides the template of that name. A literal `\\n` is a line break."},
		{"HAPROXY_GLOBAL_DEFAULT_OPTIONS", "The `option` lines of the default head, separated by commas. The default is `" + defaultOptions + "`."},
		{"FRAMEWORK_NAME", "The app with this id is never served."},
		{"NOTIFY_SOCKET", "The socket on which to tell systemd that the balancer is ready or stopping."},
		{"POLL_INTERVAL", "Seconds between syncs in `poll`. The default is " + defaultPollSeconds + "."},
		{"HAPROXY_SSL_CERT", "A certificate and its key as PEM text, served after any `--ssl-certs`. It is written to `" + defaultCert +
			"`, or to `certs/` in `--state-dir`. With no certificate at all, a self-signed one is made." + own},
		{"HAPROXY_SSL_CERT<N>", "More of them, for N from 0 to 100, written to `cert<N>.pem` in the same folder." + own},
		{"MARATHON_USER", "With `MARATHON_PASSWORD`, the credentials to use when no flag gives a password." + own},
		{"VAULT_URL", "Where to get `data.user` and `data.pass` when nothing else gives a password, and `VAULT_TOKEN`, `VAULT_HOST`, `VAULT_PORT` and `VAULT_PATH` are all set." + own},
		{"MESOS_SANDBOX", "The files in its `templates` folder, error pages too, win over those in `--templates-dir`. Only in `sse`, `poll`, `check`, `diff` and `explain`."},
		{"SYSLOG_SOCKET", "The default of `--syslog-socket`." + own},
		{"HAPROXY_SYSLOGD", "If set, HAProxy logs to standard output." + own},
		{"HAPROXY_SYSCTL_PARAMS", "Kernel parameters to set at startup, as `key=value key=value`." + own},
		{"HAPROXY_SYSCTL_NONSTRICT", "If set, a kernel parameter that cannot be set is only a warning." + own},
	}
}

func (s *settings) run(ctx context.Context, in invocation) error {
	if err := cmp.Or(s.resolve(in), s.checkACMEMode()); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Either would end the process if it came before we listen for it.
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGUSR1)
	defer signal.Stop(signals)
	if s.Mode.RunsHAProxy() && !s.Dry {
		// Go would end the process once the reader of HAProxy's log has left. Unlike Ignore, this is not inherited.
		brokenPipe := make(chan os.Signal, 1)
		signal.Notify(brokenPipe, syscall.SIGPIPE)
		defer signal.Stop(brokenPipe)
	}
	log, flush, err := s.start(ctx, in.System)
	if err != nil {
		return err
	}
	defer flush()

	err = balancer.Run(ctx, &s.Settings, in.System, log, signals)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		if s.Mode != balancer.ModeOnce && !s.Dry {
			return nil
		}
		err = errors.New("stopped by a signal before the sync was done")
	}
	if err != nil {
		log.Log(logrus.FatalLevel, err) // unlike Fatal, Log does not exit
		return exitError{status: 1}
	}
	return nil
}

// start finds the credentials, and then opens a log that hides them.
func (s *settings) start(ctx context.Context, sys System) (log *logrus.Logger, flush func(), err error) {
	getenv := sys.Getenv
	if !s.Mode.RunsHAProxy() {
		getenv = noEnvironment
	}
	if s.Credentials, err = findCredentials(ctx, &s.Auth, getenv); err != nil {
		return nil, nil, err
	}
	s.Log.Out = sys.Stderr
	s.Log.Secrets = slices.Concat(s.Credentials.Secrets, marathonapi.URLPasswords(s.Marathon))
	if err := s.findClusterCredentials(); err != nil {
		return nil, nil, err
	}
	if log, flush, err = logging.New(s.Log); err != nil {
		return nil, nil, err
	}
	for _, warning := range s.Credentials.Warnings {
		log.Warn(warning)
	}
	return log, flush, nil
}
