// Package balancer is marathon-lb itself. It wires the sources, the pipeline and the
// applier together, and holds the loop that runs between them.
package balancer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/admin"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/source"
	"github.com/marathonlb/marathon-lb/marathon"
)

// A balancer is the parts that every mode has.
type balancer struct {
	*Settings
	sys      System
	log      *logrus.Logger
	client   *marathon.Client
	binary   *process.Binary // nil if there is none and none is needed
	pipeline pipeline.Options
	board    *status.Board
}

// Run runs the balancer until its work is done or ctx ends, which SIGINT
// and SIGTERM bring about. The caller logs its error.
func Run(ctx context.Context, s *Settings, sys System, log *logrus.Logger, signals <-chan os.Signal) (err error) {
	if err := s.tuneKernel(sys, log); err != nil {
		return err
	}
	b := &balancer{Settings: s, sys: sys, log: log}
	b.board = status.NewBoard(log, func() { b.notify(systemdReady) })
	if b.client, err = s.client(); err != nil {
		return err
	}
	if b.binary, err = s.findHAProxy(ctx, !s.Dry && (s.Mode.RunsHAProxy() || !s.SkipValidation), log); err != nil {
		return err
	}
	if b.pipeline, err = s.buildOptions(sys, b.binary); err != nil {
		return err
	}
	if s.Dry {
		return b.dryRun(ctx)
	}
	store, err := files.OpenStore(s.ConfigPath, s.paths().state, s.ArchiveVersions)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := errors.Join(b.makeFolders(), b.writeCerts()); err != nil {
		return err
	}
	if s.Mode == ModeOnce {
		return b.syncOnce(ctx, store)
	}
	return b.follow(ctx, store, signals)
}

// dryRun prints the config, and changes nothing.
func (b *balancer) dryRun(ctx context.Context) error {
	apps, err := b.survey(ctx, b.client, b.pipeline, pipeline.Earlier{}, b.log)
	if err != nil {
		return err
	}
	result := pipeline.New(b.pipeline).Build(pipeline.Input{Apps: apps, Certs: b.Certs.Paths})
	b.board.SetBuild(result)
	if _, err := b.sys.Stdout.Write(result.Config.Document.Bytes()); err != nil {
		return fmt.Errorf("print the config: %w", err)
	}
	if result.Config.Fault != nil {
		return errors.New("this config would not be applied")
	}
	return nil
}

func (b *balancer) syncOnce(ctx context.Context, store *files.Store) error {
	applier, earlier := b.newApplier(store, b.external())
	apps, err := b.survey(ctx, b.client, b.pipeline, earlier, b.log)
	if err != nil {
		return err
	}
	set, builder := b.certReader()(), pipeline.New(b.pipeline)
	b.board.SetCerts(set)
	return applier.Once(ctx, func(findings *pipeline.Findings) *pipeline.Result {
		return builder.Build(pipeline.Input{Apps: apps, Certs: set.Paths, Findings: findings})
	})
}

func (b *balancer) follow(ctx context.Context, store *files.Store, signals <-chan os.Signal) error {
	var (
		target     apply.HAProxy = b.external()
		supervisor *process.Supervisor
	)
	if b.Mode.RunsHAProxy() {
		supervisor = process.NewSupervisor(*b.binary, b.ConfigPath, b.paths().socket("master.sock"), b.sys.Stdout, b.log)
		target = supervisor
	}
	applier, earlier := b.newApplier(store, target)
	loop := source.New(source.Options{
		Marathon: b.client, Lookup: source.SystemLookup, Cluster: b.cluster(b.pipeline, earlier), Builder: pipeline.New(b.pipeline),
		Applier: applier, Certs: b.certReader(), SkipCertFiles: b.SkipValidation, PollInterval: b.PollInterval,
		Serving: earlier.Serving, Board: b.board, Log: b.log,
	})
	stopAdmin, err := admin.Serve(b.pipeline.Renderer.Places().ControlSocket, admin.Handler(admin.Options{
		Board: b.board, Files: store.Load, PIDs: target.PIDs, Sync: loop.Sync, Reload: applier.ReloadFromDisk,
		Redact: logging.Redactor(b.Log.Secrets), Version: b.sys.Version,
	}))
	switch {
	case err == nil:
		defer stopAdmin()
	case supervisor != nil:
		return err
	default:
		b.log.Warnf("the stats port will answer 503 on our own routes: %v", err)
	}

	b.log.Infof("marathon-lb %s is following %s for the groups %q", b.sys.Version, b.client.Host(), b.Groups)
	if b.sys.Getenv("GOGC") == "" {
		// Each list is decoded beside the state that it replaces, and Go would let the heap grow to twice both.
		debug.SetGCPercent(50)
	}
	process.ReapOrphans(ctx)
	var running sync.WaitGroup
	running.Go(func() { applier.Run(ctx) })
	running.Go(func() { loop.Run(ctx) })
	dispatchSignals(ctx, signals, map[os.Signal]func(){syscall.SIGHUP: loop.Sync, syscall.SIGUSR1: applier.ReloadFromDisk})
	b.notify(systemdStopping)
	running.Wait()
	if supervisor != nil {
		b.stop(supervisor)
	}
	return nil
}

func dispatchSignals(ctx context.Context, signals <-chan os.Signal, actions map[os.Signal]func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-signals:
			actions[received]()
		}
	}
}

// stop lets requests finish, until --hard-stop-after or a second signal.
func (b *balancer) stop(supervisor *process.Supervisor) {
	// Without a bound, one idle TCP connection would keep us for an hour.
	patience := time.Minute
	if b.HardStopAfter > 0 {
		patience = b.HardStopAfter + time.Second
	}
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	b.log.Info("stopping once requests have finished")
	if err := supervisor.Stop(ctx); err != nil {
		b.log.Warn(err.Error())
	}
}

func (b *balancer) notify(state string) {
	if err := notifySystemd(b.sys, state); err != nil {
		b.log.Warn(err.Error())
	}
}

func (b *balancer) external() *process.External {
	command := b.Command
	if len(command) == 0 && !b.Mode.RunsHAProxy() {
		command = process.DetectCommand()
		if command == nil {
			b.log.Warn("no init system knows HAProxy and there is no --command, so nothing will reload it")
		}
	}
	return process.NewExternal(command, b.pipeline.Renderer.Places().AdminSocket, b.ReloadInterval, b.log)
}

func (b *balancer) newApplier(store *files.Store, target apply.HAProxy) (*apply.Applier, pipeline.Earlier) {
	o := apply.Options{
		HAProxy: target, Store: store, AdminSocket: b.pipeline.Renderer.Places().AdminSocket, Version: versionOf(b.binary),
		RuntimeAPI: b.RuntimeAPI, RefuseWhole: b.SkipConfigCleanup,
		MaxRetries: b.MaxReloadRetries, RetryInterval: b.ReloadInterval, Board: b.board, Log: b.log,
	}
	if !b.SkipValidation {
		o.Binary = b.binary
	}
	applier, onDisk := apply.New(o)
	return applier, pipeline.ReadEarlier(onDisk)
}

// certReader returns a function that says which certificates to serve.
func (b *balancer) certReader() func() certs.Set {
	if b.SkipValidation || b.DontBindHTTPHTTPS {
		return func() certs.Set { return certs.Set{Paths: b.Certs.Paths} }
	}
	watcher := certs.NewWatcher(b.Certs.Paths, filepath.Join(b.paths().state, "certs", "cleaned"))
	return func() certs.Set {
		set := watcher.Prepare()
		if len(set.Paths) == 0 { // HAProxy then refuses the config, and says why
			set.Paths = b.Certs.Paths
		}
		return set
	}
}
