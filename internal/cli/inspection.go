package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/proxy"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// inspectionFlags are the balancer's flags that bear on what `check` and `explain` say.
func (s *settings) inspectionFlags() []flag {
	return slices.Concat(
		only(s.marathonFlags(), "marathon"), s.Auth.flags(), s.renderFlags(),
		inGroup("HAProxy", only(s.applyFlags(), "haproxy-bin", "skip-validation")...), only(logFlags(&s.Log), "log-level", "log-format"))
}

func only(flags []flag, names ...string) []flag {
	return slices.DeleteFunc(flags, func(f flag) bool { return !slices.Contains(names, f.name) })
}

// inspectionEnv lists the balancer's variables that shape the config.
func inspectionEnv() []entry {
	return slices.DeleteFunc(balancerEnv(), func(e entry) bool {
		return !slices.Contains([]string{"HAPROXY_<TEMPLATE>", "HAPROXY_GLOBAL_DEFAULT_OPTIONS", "FRAMEWORK_NAME"}, e.term)
	})
}

// An inspection is the parts that `check` and `explain` work with.
type inspection struct {
	*settings
	inspect.Inspector
	log *logrus.Logger
}

// inspect calls work, and leaves no file behind. Print after it returns: a closed
// pipe ends the process at once. Every error has status 2, since 1 is a verdict.
func (s *settings) inspect(ctx context.Context, in invocation, work func(context.Context, inspection) error) (err error) {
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

	i := inspection{settings: s, log: log}
	binary := i.findValidator(ctx)
	if binary != nil {
		if i.Sandbox, err = inspect.NewSandbox(*binary); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, i.Sandbox.Close()) }()
		s.ConfigPath, s.StateDir = i.Sandbox.ConfigPath(), filepath.Dir(i.Sandbox.ConfigPath())
	}
	if i.Templates, err = templates.Load(in.Getenv, s.TemplateDirs...); err != nil {
		return err
	}
	if i.Pipeline, err = s.buildOptions(in.System, binary); err != nil {
		return err
	}
	return work(ctx, i)
}

// findValidator returns nil, and notes why, if HAProxy will not be asked.
func (i *inspection) findValidator(ctx context.Context) *proxy.Binary {
	if i.SkipValidation {
		i.Unvalidated = "--skip-validation is set"
		return nil
	}
	binary, err := i.findHAProxy(ctx, true, i.log)
	if err != nil {
		i.Unvalidated = err.Error()
	}
	return binary
}

// survey returns the live cluster's apps, with the tasks that a balancer would admit.
func (i inspection) survey(ctx context.Context) ([]*labels.App, error) {
	client, err := i.client()
	if err != nil {
		return nil, err
	}
	options := i.Pipeline
	if len(options.Labels.Groups) == 0 {
		options.Labels.Groups = []string{"*"}
	}
	return i.settings.survey(ctx, client, options, pipeline.Earlier{}, i.log)
}
