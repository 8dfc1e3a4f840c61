package balancer

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/source"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// An Inspection is the parts that `check`, `diff` and `explain` work with.
type Inspection struct {
	*Settings
	inspect.Inspector
	sys    System
	binary *process.Binary // nil if HAProxy is not asked
	log    *logrus.Logger
}

// Inspect calls work, and leaves no file behind.
func Inspect(ctx context.Context, s *Settings, sys System, log *logrus.Logger, work func(context.Context, Inspection) error) (err error) {
	i, local := Inspection{Settings: s, sys: sys, log: log}, *s
	if i.binary = i.findValidator(ctx); i.binary != nil {
		if i.Sandbox, err = inspect.NewSandbox(*i.binary); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, i.Sandbox.Close()) }()
		local.ConfigPath, local.StateDir = i.Sandbox.ConfigPath(), filepath.Dir(i.Sandbox.ConfigPath())
	}
	if i.Pipeline, err = local.inspectionOptions(sys, i.binary); err != nil {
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

// LiveApps returns the apps of all live clusters, with the tasks that a balancer would serve.
func (i Inspection) LiveApps(ctx context.Context) ([]*labels.App, error) {
	clusters, err := i.connect(i.log)
	if err != nil {
		return nil, err
	}
	options := i.Pipeline
	if len(options.Labels.Groups) == 0 {
		options.Labels.Groups = []string{"*"}
	}
	return fetchAll(ctx, clusters, func(c cluster) source.Options {
		return source.Options{Marathon: c.client, State: i.stateOptions(options), Log: c.log}
	})
}

// DiffWith compares what the settings would serve with what some running balancers do.
func (i Inspection) DiffWith(ctx context.Context, fleet *remote.Fleet) (*inspect.Comparison, error) {
	running, err := inspect.FetchConfigs(ctx, fleet)
	if err != nil {
		return nil, err
	}
	candidate := inspect.Candidate{Certs: i.Certs.Paths, Redact: logging.Redactor(i.Log.Secrets)}
	if candidate.Pipeline, err = i.inspectionOptions(i.sys, i.binary); err != nil {
		return nil, err
	}
	if candidate.Apps, err = i.LiveApps(ctx); err != nil {
		return nil, err
	}
	return i.Diff(ctx, candidate, running)
}

// AppsOf returns definitions from files as a balancer would hold them.
func (i Inspection) AppsOf(definitions []marathon.App) []*labels.App {
	cluster := state.New(i.stateOptions(i.Pipeline))
	cluster.SetList(state.Apps, cluster.NewStamp(), definitions, time.Now())
	return cluster.Apps()
}
