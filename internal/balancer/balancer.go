// Package balancer is marathon-lb itself. It wires the sources, the pipeline and the
// applier together, and holds the loop that runs between them.
package balancer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/loop"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/certs/acme"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/marathonapi"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/live"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/internal/source"
)

// A balancer is the parts that every mode has.
type balancer struct {
	*Settings
	sys      System
	log      *logrus.Logger
	clusters []cluster
	binary   *process.Binary // nil if there is none and none is needed
	pipeline pipeline.Options
	tracker  *status.Tracker

	certWatcher *certs.Watcher // nil if certificates are not read
	acme        *acme.Manager  // nil without an account
}

// Run runs the balancer until its work is done or ctx ends, which SIGINT
// and SIGTERM bring about. The caller logs its error.
func Run(ctx context.Context, s *Settings, sys System, log *logrus.Logger, signals <-chan os.Signal) (err error) {
	if err := s.tuneKernel(sys, log); err != nil {
		return err
	}
	ctx = marathonapi.WithTimeouts(ctx, sys.Waits.Marathon)
	b := &balancer{Settings: s, sys: sys, log: log}
	b.tracker = status.NewTracker(log, func() { go b.notify(systemdReady) }) // the notice has no deadline
	if b.clusters, err = s.connect(log); err != nil {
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
	store, err := b.openStore(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := errors.Join(b.makeFolders(b.pipeline.Renderer.Places()), b.writeCerts(), b.openACME()); err != nil {
		return err
	}
	b.certWatcher = b.watchCerts(ctx, store)
	if s.Mode == ModeOnce {
		defer b.logCertProblems()
		return b.syncOnce(ctx, store)
	}
	return b.serve(ctx, store, signals)
}

// dryRun prints the config, and changes nothing.
func (b *balancer) dryRun(ctx context.Context) error {
	apps, err := fetchAll(ctx, b.clusters, func(c cluster) source.Options { return b.sourceOptions(c, nil, nil) })
	if err != nil {
		return err
	}
	result := pipeline.New(b.pipeline).Build(pipeline.Input{Apps: apps, Certs: b.Certs.Paths})
	b.tracker.SetBuild(result)
	if _, err := b.sys.Stdout.Write(result.Config.Document.Bytes()); err != nil {
		return fmt.Errorf("print the config: %w", err)
	}
	if result.Config.Fault != nil {
		return errors.New("this config would not be applied")
	}
	return nil
}

// syncOnce brings an HAProxy that someone else runs up to date.
func (b *balancer) syncOnce(ctx context.Context, store *files.Store) error {
	applier := b.newApplier(store, b.external())
	apps, down, err := b.fetchForSync(ctx, store, applier.Inherited())
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { applier.Run(ctx) })
	memory := openMemory(store, applier.Inherited(), b.log)
	defer memory.save()
	l := loop.New(b.loopOptions(applier, memory))
	if err := l.Once(ctx, apps); err != nil || !b.RuntimeAPI {
		return errors.Join(err, down)
	}
	applier.Reconcile(ctx)
	return errors.Join(l.Once(ctx, apps), down) // reloads if the drift could not be fixed over the socket
}

func (b *balancer) notify(state string) {
	if err := notifySystemd(state); err != nil {
		b.log.Warn(err.Error())
	}
}

func (b *balancer) external() *process.External {
	command := b.Command
	if len(command) == 0 {
		command = process.DetectCommand()
		if command == nil {
			b.log.Warn("no init system knows HAProxy and there is no --command, so nothing will reload it")
		}
	}
	return process.NewExternal(command, b.pipeline.Renderer.Places().AdminSocket, b.ReloadInterval, b.log)
}

const (
	// firstReloadGap doubles to 5 s within six reloads, which take 11 s.
	firstReloadGap = 400 * time.Millisecond
	// firstConfigWait is short, because it keeps the ports closed on a restart while Marathon is down.
	firstConfigWait = 2 * time.Second
)

func (b *balancer) newApplier(store *files.Store, target apply.HAProxy) *apply.Applier {
	version := versionOf(b.binary)
	o := apply.Options{
		HAProxy: target, Version: version, Servers: live.New(b.pipeline.Renderer.Places().AdminSocket, version, b.log),
		Store: store, MapNames: mapNames, IsOurs: hasControlBackend,
		RuntimeAPI: b.RuntimeAPI, MaxRetries: b.MaxReloadRetries, ReloadRetry: schedule.Backoff{First: b.ReloadInterval, Max: b.ReloadInterval},
		FirstConfigWait: cmp.Or(b.sys.Waits.FirstConfig, firstConfigWait), Monitor: b.tracker, Log: b.log,
	}
	if b.RuntimeAPI { // otherwise a dead task would wait for the gap too
		o.ReloadGap = schedule.Backoff{First: firstReloadGap, Max: b.MaxReloadGap}
	}
	if !b.SkipValidation {
		o.Check = apply.CheckWith(*b.binary, store.Dir())
		o.CertFiles, o.CAFiles = b.certWatcher, b.certWatcher.Authorities()
		o.CertSender = live.Certs{Socket: b.pipeline.Renderer.Places().AdminSocket}
	}
	return apply.New(o)
}

// hasControlBackend recognises the configs that we write.
func hasControlBackend(doc *conf.Document) bool {
	return slices.ContainsFunc(doc.Sections, func(s *conf.Section) bool { return s.Name == haproxy.ControlBackend })
}

func (b *balancer) loopOptions(applier *apply.Applier, memory *record[pipeline.Memory]) loop.Options {
	pages := newPages(b.TemplateDirs)
	reread := func() (pipeline.Options, error) {
		if build := b.tracker.Snapshot().Build; build != nil {
			if path := pages.edited(build.Config.Document); path != "" {
				applier.Rewrite(path + " has changed")
			}
		}
		return b.rereadTemplates()
	}
	return loop.Options{
		Pipeline: b.pipeline, ReadPipeline: reread, Applier: applier, Check: applier.Check, RefuseWhole: b.SkipConfigCleanup,
		Certs: b.certPoller(applier.Running), Memory: memory.first, Remember: memory.set, Monitor: b.tracker, Log: b.log,
	}
}

// rereadTemplates refuses a head that moves a socket, since we have opened the old ones.
func (b *balancer) rereadTemplates() (pipeline.Options, error) {
	options, err := b.buildOptions(b.sys, b.binary)
	if err != nil {
		return options, err
	}
	old, next := b.pipeline.Renderer.Places(), options.Renderer.Places()
	if next.AdminSocket != old.AdminSocket || next.ControlSocket != old.ControlSocket {
		return options, errors.New("HAPROXY_HEAD moves HAProxy's admin socket or ours, which takes a restart")
	}
	return options, b.makeFolders(next)
}

// mapNames are the files that belong to a config.
var mapNames = []string{
	haproxy.VHostMap, haproxy.AppMap, haproxy.HTTPRouteMap, haproxy.HTTPSRouteMap, haproxy.RuledHostMap,
	haproxy.PassthroughMap, haproxy.ProxyList, haproxy.ACMEMap, haproxy.ACMECertList, haproxy.CertList, conf.CheckMap,
	conf.SplitMap, conf.ShareMap,
}
