package haproxy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/live"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// What the state folder holds.
const (
	configFile   = "haproxy.cfg"
	templateFile = "template.j2" // the last good one, installed together with the config
	sslFolder    = "ssl"
	adminSocket  = "admin.sock"
	masterSocket = "master.sock"
)

const (
	// Each reload leaves a worker behind until its connections end, and one that
	// fails can pause the listeners, so they are spaced.
	reloadInterval    = time.Second
	maxReloadInterval = time.Minute

	stopGrace     = 25 * time.Second // within a pod's default of 30 s
	maxSocketPath = 97               // HAProxy adds ".<pid>.tmp" to it
)

// An instance is our HAProxy and its files.
type instance struct {
	env        *runner.Env
	binary     process.Binary
	store      *files.Store
	supervisor *process.Supervisor
	servers    *live.Servers

	installed  files.Set
	nextReload time.Time
	interval   time.Duration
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
	installed, err := store.Load(templateFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, store.Close())
	}
	return &instance{
		env: env, binary: binary, store: store, installed: installed,
		supervisor: process.NewSupervisor(binary, config, filepath.Join(dir, masterSocket), env.Out, env.Log),
		servers:    live.New(filepath.Join(dir, adminSocket), binary.Version, env.Log),
	}, nil
}

func (i *instance) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	if err := errors.Join(i.supervisor.Stop(ctx), i.store.Close()); err != nil {
		i.env.Log.Warn(err)
	}
}

// template returns the one that the config in place was made from.
func (i *instance) template() string {
	if len(i.installed.Maps) == 0 {
		return ""
	}
	return i.installed.Maps[0].Text
}

// check asks HAProxy for its verdict on a config.
func (i *instance) check(ctx context.Context, config []byte) error {
	err := i.binary.Check(ctx, i.store.Dir(), files.Set{Config: config})
	if refused := (*process.Refusal)(nil); errors.As(err, &refused) {
		return refusal{err}
	}
	return err
}

// vet checks a config. Unless it is suspect, one that differs from the running one
// in nothing but servers is left to HAProxy, which checks those as it gets them.
func (i *instance) vet(ctx context.Context, doc *conf.Document, suspect bool) error {
	if running := i.servers.Running(); !suspect && running != nil && plan.Diff(running, doc, i.binary.Version).Reload == "" {
		return nil
	}
	if !i.env.Dry {
		// HAProxy's check misses a busy port, and the reload would pause all others.
		ours, _ := i.supervisor.PIDs(ctx) // none if it is not running
		if busy := process.Busy(doc.Binds(), ours); len(busy) > 0 {
			return refusal{fmt.Errorf("another program listens on %v", busy)}
		}
	}
	return i.check(ctx, doc.Bytes())
}

// revive starts HAProxy from the files in place, if it is not running. That needs
// no API server.
func (i *instance) revive(ctx context.Context) error {
	if i.supervisor.Running() {
		return nil
	}
	i.servers.Adopt(nil)
	if i.installed.Config == nil || time.Now().Before(i.nextReload) {
		return nil
	}
	if _, err := i.store.Install(i.installed); err != nil {
		return err
	}
	if err := i.reload(ctx, conf.Parse(string(i.installed.Config))); err != nil {
		return err
	}
	i.nextReload = time.Now() // the config is stale, so the next one is not held back
	i.env.Changed("start", "HAProxy from the last good config")
	return nil
}

// apply makes HAProxy run a config that was vetted. If that has to wait, it says
// for how long; the servers that can change at once do so all the same.
func (i *instance) apply(ctx context.Context, doc *conf.Document, template string) (wait time.Duration, err error) {
	known := i.servers.Running()
	outcome := i.servers.Follow(ctx, doc)
	for _, step := range outcome.Steps {
		i.env.Changed(string(step.Action), fmt.Sprintf("server %s/%s", step.Backend, step.Server.Name))
	}
	if outcome.Reload == "" {
		return 0, i.install(doc, template)
	}
	if len(outcome.Steps) > 0 { // the files follow what is running
		if err := i.install(i.servers.Running(), i.template()); err != nil {
			return 0, err
		}
	}
	if wait := time.Until(i.nextReload); wait > 0 {
		return wait, nil
	}
	if known != nil && plan.Diff(known, doc, i.binary.Version).Reload == "" { // vet left it to HAProxy, which refused
		if err := i.check(ctx, doc.Bytes()); err != nil {
			i.servers.Adopt(nil) // so that the next pass checks each service
			return 0, err
		}
	}
	return 0, i.replace(ctx, doc, template, outcome.Reload)
}

// replace installs a config and reloads. If HAProxy does not take it, the files
// go back to what it runs.
func (i *instance) replace(ctx context.Context, doc *conf.Document, template, reason string) error {
	next := filesOf(doc, template)
	if _, err := i.store.Install(next); err != nil {
		return err
	}
	if err := i.reload(ctx, doc); err != nil {
		if i.installed.Config == nil {
			return err
		}
		_, undone := i.store.Install(i.installed)
		return errors.Join(err, undone)
	}
	i.installed = next
	i.env.Changed("reload", "HAProxy: "+reason)
	return nil
}

func (i *instance) reload(ctx context.Context, doc *conf.Document) error {
	err := i.servers.Reload(ctx, doc, i.supervisor.Reload)
	i.interval = min(max(2*i.interval, reloadInterval), maxReloadInterval)
	i.nextReload = time.Now().Add(i.interval)
	if err == nil {
		i.interval, i.nextReload = 0, time.Now().Add(reloadInterval)
	}
	return err
}

func (i *instance) install(doc *conf.Document, template string) error {
	next := filesOf(doc, template)
	_, err := i.store.Install(next)
	if err == nil {
		i.installed = next
	}
	return err
}

func filesOf(doc *conf.Document, template string) files.Set {
	return files.Set{Config: doc.Bytes(), Maps: []conf.Map{{Name: templateFile, Text: template}}}
}
