package cli

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/balancer"
)

// inspectionFlags are the balancer's flags, other than -m, that change what `check` and `explain` say.
func (s *settings) inspectionFlags() []cli.Flag {
	return slices.Concat(authFlags(&s.Auth), s.renderFlags(), s.validationFlags("HAProxy"), logLineFlags(&s.Log))
}

// inspectionEnv lists the balancer's variables that shape the config.
func inspectionEnv() []entry {
	return slices.DeleteFunc(balancerEnv(), func(e entry) bool {
		return !slices.Contains([]string{"HAPROXY_<TEMPLATE>", "HAPROXY_GLOBAL_DEFAULT_OPTIONS", "FRAMEWORK_NAME", "MESOS_SANDBOX"}, e.Term)
	})
}

// inspect calls work, and leaves no file behind. Print after it returns: a closed
// pipe ends the process at once. Every error has status 2, since 1 means that a check failed.
func (s *settings) inspect(ctx context.Context, in invocation, work func(context.Context, balancer.Inspection) error) (err error) {
	defer func() {
		if err != nil {
			err = exitError{status: 2, err: err}
		}
	}()
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := s.resolveRendering(in); err != nil {
		return err
	}
	log, flush, err := s.start(ctx, in.System)
	if err != nil {
		return err
	}
	defer flush()

	return balancer.Inspect(ctx, &s.Settings, in.System, log, work)
}
