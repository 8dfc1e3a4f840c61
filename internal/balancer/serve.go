package balancer

import (
	"context"
	"os"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/marathonlb/marathon-lb/internal/balancer/admin"
	"github.com/marathonlb/marathon-lb/internal/balancer/loop"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/certs/acme"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// A target is our HAProxy, or someone else's.
type target interface {
	apply.HAProxy
	status.HAProxy
	PIDs(context.Context) ([]int, error)
}

// newTarget returns a supervisor too, if we run HAProxy.
func (b *balancer) newTarget(store *files.Store) (target, *process.Supervisor) {
	if !b.Mode.RunsHAProxy() {
		return b.external(), nil
	}
	supervisor := process.NewSupervisor(*b.binary, b.ConfigPath, b.masterSocket(), b.sys.Stdout, b.log)
	supervisor.HungAfter = b.sys.Waits.Hung
	return rebinder{supervisor, store}, supervisor
}

func (b *balancer) masterSocket() string { return b.paths().socket("master.sock") }

// serve follows Marathon until ctx ends, and through the shutdown delay after that.
func (b *balancer) serve(ctx context.Context, store *files.Store, signals <-chan os.Signal) error {
	target, supervisor := b.newTarget(store)
	applier := b.newApplier(store, target)
	b.tracker.SetHAProxy(target, applier.Running)
	memory, standing := openMemory(store, applier.Inherited(), b.log), openOrders(store, b.log)
	options := b.loopOptions(applier, memory)
	options.Orders, options.KeepOrders = standing.first, standing.set
	l := loop.New(options, b.newSources(store, applier.Inherited())...)
	control := admin.NewServer(b.pipeline.Renderer.Places().ControlSocket, admin.Handler(admin.Options{
		Tracker: b.tracker, Files: applier.Files, PIDs: target.PIDs, Sync: l.Sync, Reload: applier.ReloadFiles,
		Token: b.token(), Obey: obeyAndSave(l, standing, b.tracker),
		Redact: logging.Redactor(b.Log.Secrets), Version: b.sys.Version,
	}))
	defer control.Close()
	if err := control.Listen(); err != nil && supervisor != nil {
		return err
	} else if err != nil {
		b.log.Warnf("the stats port will answer 503 on our own routes: %v", err)
	}
	if supervisor != nil {
		b.clearStoppingFile()
	}
	keeper := b.newKeeper(store, control, supervisor, func(reason string) {
		applier.Rewrite(reason)
		memory.writeAgain()
		standing.writeAgain()
		l.Retry() // a config may have been refused for a missing file
	})

	b.log.Infof("marathon-lb %s is following %s for the groups %q", b.sys.Version, b.hosts(), b.Groups)
	if b.sys.Getenv("GOGC") == "" {
		// Each list is decoded beside the state that it replaces, and Go would let the heap grow to twice both.
		debug.SetGCPercent(25)
	}
	work, endWork := context.WithCancel(context.WithoutCancel(ctx))
	process.ReapOrphans(work)
	var running sync.WaitGroup
	running.Go(func() { applier.Run(work) })
	running.Go(func() { l.Run(work) })
	running.Go(func() { keeper.run(work) })
	running.Go(func() { b.tracker.Watch(work, status.ServersAt(b.pipeline.Renderer.Places().AdminSocket)) })
	if b.acme != nil {
		running.Go(func() { b.acme.Run(work, func() []acme.Host { return acmeHosts(applier.Running()) }) })
	}
	running.Go(func() { memory.run(work) })
	running.Go(func() { standing.run(work) })
	running.Go(func() {
		dispatchSignals(work, signals, map[os.Signal]func(){syscall.SIGHUP: func() { l.Sync("") }, syscall.SIGUSR1: applier.ReloadFiles})
	})

	<-ctx.Done()
	s := b.beginShutdown(supervisor)
	defer s.close()
	s.delay()
	endWork()
	running.Wait()
	memory.save()
	standing.save()
	s.drain(func() {
		control.Close()
		_ = store.Close() // at worst, the lock goes when we exit
	})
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
