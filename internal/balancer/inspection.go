package balancer

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/source"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/templates"
)

// An Inspection is the parts that `check` and `explain` work with.
type Inspection struct {
	*Settings
	inspect.Inspector
	log *logrus.Logger
}

// Inspect calls work, and leaves no file behind.
func Inspect(ctx context.Context, s *Settings, sys System, log *logrus.Logger, work func(context.Context, Inspection) error) (err error) {
	i := Inspection{Settings: s, log: log}
	binary := i.findValidator(ctx)
	if binary != nil {
		if i.Sandbox, err = inspect.NewSandbox(*binary); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, i.Sandbox.Close()) }()
		s.ConfigPath, s.StateDir = i.Sandbox.ConfigPath(), filepath.Dir(i.Sandbox.ConfigPath())
	}
	if i.Templates, err = templates.Load(sys.Getenv, s.TemplateDirs...); err != nil {
		return err
	}
	if i.Pipeline, err = s.inspectionOptions(sys, binary); err != nil {
		return err
	}
	return work(ctx, i)
}

// inspectionOptions are those of a single sync, since this machine has neither
// the balancer's limits nor the files that it makes when it starts.
func (s *Settings) inspectionOptions(sys System, binary *process.Binary) (pipeline.Options, error) {
	once := *s
	once.Mode, once.Dry, once.ShutdownDelay = ModeOnce, false, 0
	options, err := once.buildOptions(sys, binary)
	options.AwaitTasks = s.Mode == ModeSSE || s.Mode == ModeFollow
	return options, err
}

// findValidator returns nil, and notes why, if HAProxy will not be asked.
func (i *Inspection) findValidator(ctx context.Context) *process.Binary {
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

// LiveApps returns the live cluster's apps, with the tasks that a balancer would serve.
func (i Inspection) LiveApps(ctx context.Context) ([]*labels.App, error) {
	client, err := i.client()
	if err != nil {
		return nil, err
	}
	options := i.Pipeline
	if len(options.Labels.Groups) == 0 {
		options.Labels.Groups = []string{"*"}
	}
	return source.FetchOnce(ctx, source.Options{Marathon: client, State: i.stateOptions(options), Log: i.log})
}

// AppsOf returns definitions from files as a balancer would hold them.
func (i Inspection) AppsOf(definitions []marathon.App) []*labels.App {
	cluster := state.New(i.stateOptions(i.Pipeline))
	cluster.SetList(state.Apps, cluster.NewStamp(), definitions, time.Now())
	return cluster.Apps()
}
