package haproxy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/live"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// What the state folder holds.
const (
	configFile   = "haproxy.cfg"
	templateFile = "template.j2"   // the last good template
	servicesFile = "services.json" // the entries that it was last applied with
	sslFolder    = "ssl"
	adminSocket  = "admin.sock"
	masterSocket = "master.sock"
)

const (
	// Each reload leaves a worker behind until its connections end, and one that
	// fails can pause the listeners, so they are spaced.
	reloadGap      = time.Second
	maxReloadRetry = time.Minute

	stopGrace     = 25 * time.Second // within a pod's default of 30 s
	maxSocketPath = 97               // HAProxy adds ".<pid>.tmp" to it
)

// An instance is our HAProxy, its files, and the applier that looks after both.
type instance struct {
	*apply.Applier
	env        *runner.Env
	store      *files.Store
	supervisor *process.Supervisor
}

func openInstance(ctx context.Context, env *runner.Env, program, dir string, environ []string) (*instance, error) {
	if socket := filepath.Join(dir, masterSocket); len(socket) > maxSocketPath {
		return nil, fmt.Errorf("--state-dir: %s is too long for a socket; choose a shorter path", socket)
	}
	binary, err := process.Find(ctx, program)
	if err != nil {
		return nil, err
	}
	binary.Environ = environ
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the state folder: %w; name a writable one with --state-dir", err)
	}
	config := filepath.Join(dir, configFile)
	store, err := files.OpenStore(config, dir, 0)
	if err != nil {
		return nil, err
	}
	supervisor := process.NewSupervisor(binary, config, filepath.Join(dir, masterSocket), env.Out, env.Log)
	return &instance{env: env, store: store, supervisor: supervisor, Applier: apply.New(apply.Options{
		HAProxy: supervisor, Version: binary.Version, Servers: live.New(filepath.Join(dir, adminSocket), binary.Version, env.Log),
		Store: store, Check: apply.CheckWith(binary, dir),
		RuntimeAPI: true, ReloadGap: schedule.Backoff{First: reloadGap, Max: reloadGap}, ReloadRetry: schedule.Backoff{First: reloadGap, Max: maxReloadRetry}, MaxRetries: -1,
		Monitor: monitor{env}, Log: env.Log,
	})}, nil
}

func (i *instance) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	if err := errors.Join(i.supervisor.Stop(ctx), i.store.Close()); err != nil {
		i.env.Log.Warn(err)
	}
}

// needsReload reports whether a config differs from the running one in more than servers.
func (i *instance) needsReload(doc *conf.Document) bool {
	running := i.Servers.Running()
	return running == nil || plan.Diff(running, doc, i.Version).Reload != ""
}

var errPortTaken = errors.New("another program listens on")

// checkWithPorts is like check, and also refuses a config with a port that is taken.
// HAProxy's own check misses that, and the reload would pause all other ports.
func (i *instance) checkWithPorts(ctx context.Context, doc *conf.Document) error {
	if !i.env.Dry {
		if busy := i.supervisor.BusyPorts(ctx, doc.Binds()); len(busy) > 0 {
			return refusal{fmt.Errorf("%w %v", errPortTaken, busy)}
		}
	}
	return i.check(ctx, doc)
}

// check returns a refusal unless HAProxy accepts the config.
func (i *instance) check(ctx context.Context, doc *conf.Document) error {
	alerts, err := i.Check(ctx, doc)
	if len(alerts) > 0 {
		return refusal{&process.Refusal{Alerts: alerts}}
	}
	return err
}
