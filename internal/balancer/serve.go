package balancer

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/marathonlb/marathon-lb/internal/balancer/admin"
	"github.com/marathonlb/marathon-lb/internal/balancer/loop"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/source"
)

// serve follows Marathon until ctx ends.
func (b *balancer) serve(ctx context.Context, store *files.Store, signals <-chan os.Signal) error {
	var (
		target interface {
			apply.HAProxy
			PIDs(context.Context) ([]int, error)
		}
		supervisor *process.Supervisor
	)
	if b.Mode.RunsHAProxy() {
		supervisor = process.NewSupervisor(*b.binary, b.ConfigPath, b.paths().socket("master.sock"), b.sys.Stdout, b.log)
		target = supervisor
	} else {
		target = b.external()
	}
	applier := b.newApplier(store, target)
	cluster := b.sourceOptions(pipeline.ReadInherited(applier.Inherited()))
	cluster.Monitor = b.tracker.AddSource()
	l := loop.New(b.loopOptions(applier), source.New(cluster))
	stopAdmin, err := admin.Serve(b.pipeline.Renderer.Places().ControlSocket, admin.Handler(admin.Options{
		Tracker: b.tracker, Files: store.Load, PIDs: target.PIDs, Sync: l.Sync, Reload: applier.ReloadFiles,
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
	running.Go(func() { l.Run(ctx) })
	dispatchSignals(ctx, signals, map[os.Signal]func(){syscall.SIGHUP: l.Sync, syscall.SIGUSR1: applier.ReloadFiles})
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
	timeout := time.Minute
	if b.HardStopAfter > 0 {
		timeout = b.HardStopAfter + time.Second
	}
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	b.log.Info("stopping once requests have finished")
	if err := supervisor.Stop(ctx); err != nil {
		b.log.Warn(err.Error())
	}
}
