// Package apply brings a real HAProxy to a desired config. Both binaries use it,
// and it knows nothing of Marathon or Kubernetes.
//
// It runs three goroutines, each with a type that holds its fields:
//
//   - The fastPath sends server changes over the socket at once, so a dying task
//     never waits for a check or a reload. Then it tells the slow path what is left.
//   - The slowPath checks, writes, reloads, restarts and sends certificates. It decides
//     nothing itself: policy.next does.
//   - The upkeep fixes drift, and deletes removed servers once they are idle.
package apply

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/live"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// HAProxy is a *process.Supervisor or a *process.External.
type HAProxy interface {
	// Reload has HAProxy load the files on disk, and returns once it has confirmed that.
	Reload(context.Context) error
	BusyPorts(context.Context, []netip.AddrPort) []netip.AddrPort
}

// A child is an HAProxy that we run. Its Reload starts it if need be.
type child interface {
	Running() bool
	Exited() <-chan error
}

// Servers is a *live.Servers.
type Servers interface {
	Running() *conf.Document
	SetRunning(*conf.Document)
	Update(context.Context, *conf.Document, plan.FateOf) live.Result
	Reload(ctx context.Context, next *conf.Document, reload func(context.Context) error, answered func()) error
	Reconcile(context.Context) (fixed int, reload string, err error)
	DeleteIdle(context.Context) (left int)
}

// Store is a *files.Store.
type Store interface {
	Load(mapNames ...string) (files.Set, error)
	Install(files.Set) (changed bool, err error)
	Archive() error
	KeepRefused(files.Set) (path string, err error)
	KeepConfirmed(files.Set) error
	LoadConfirmed(mapNames ...string) (files.Set, error)
	Pending() bool
	SetPending(bool) error
}

// Options say where configs go, and how.
type Options struct {
	HAProxy HAProxy
	Version conf.Version
	Servers Servers
	Store   Store
	// MapNames are the files beside the config that belong to it.
	MapNames []string
	// Check may be nil. Then neither configs nor ports are checked.
	Check Check
	// CertFiles may be nil. Then certificates are not read, and any change to them is a reload.
	CertFiles  CertFiles
	CertSender CertSender
	// CAFiles has the authorities that tasks are verified with. It is set if CertFiles is.
	CAFiles CertFiles
	// IsOurs tells a config that we wrote from one that came with HAProxy's package
	// or image, which must never be started. If it is nil, every config is ours.
	IsOurs func(*conf.Document) bool

	// RuntimeAPI allows changes over the socket. Without it, each change is a reload.
	RuntimeAPI bool
	// FirstConfigWait is how long an HAProxy of ours waits for a desired config, before
	// it starts from files whose servers may have died.
	FirstConfigWait time.Duration
	// ReloadGap is the least time between two reloads. It grows with each reload of a
	// burst, since each leaves an old worker behind.
	ReloadGap schedule.Backoff
	// ReloadRetry is the wait after a failed reload, and MaxRetries bounds the
	// retries of one config. Below 0 there is no bound.
	ReloadRetry schedule.Backoff
	MaxRetries  int

	Monitor Monitor
	Log     logrus.FieldLogger
}

// An Applier brings HAProxy to the config that was set last. Its methods are safe
// for concurrent use.
type Applier struct {
	*shared
	onDisk *conf.Document
}

// shared is what the goroutines have in common. Only unwritten changes after New.
type shared struct {
	Options
	child child // nil if someone else runs HAProxy

	// unwritten is the running config while its write waits for the gap to end, and otherwise nil.
	unwritten atomic.Pointer[conf.Document]

	toFast   *schedule.Mailbox[fastNews]
	toSlow   *schedule.Mailbox[slowNews]
	toUpkeep *schedule.Mailbox[upkeepNews]
}

// New returns an applier, which does nothing until Run.
func New(options Options) *Applier {
	s := &shared{
		Options: options,
		toFast:  schedule.NewMailbox[fastNews](), toSlow: schedule.NewMailbox[slowNews](), toUpkeep: schedule.NewMailbox[upkeepNews](),
	}
	s.child, _ = options.HAProxy.(child)
	s.Check = s.checkWithGoodCerts(options.Check)
	onDisk, _ := s.load() // without one, the first config takes a reload
	if s.child == nil {
		s.Servers.SetRunning(onDisk)
	} else if s.Store.Pending() { // the files may never have loaded
		confirmed, _ := parse(s.Store.LoadConfirmed(s.MapNames...))
		onDisk = cmp.Or(confirmed, onDisk)
	}
	return &Applier{s, onDisk}
}

// Inherited returns the config that an earlier run left on disk, or nil.
func (a *Applier) Inherited() *conf.Document { return a.onDisk }

// Running returns the config that HAProxy runs, or nil if it runs none that we know. It does not wait.
func (a *Applier) Running() *conf.Document { return a.Servers.Running() }

// Files returns the config on disk with the named maps, as they are once a write that waits for its turn has been done.
func (a *Applier) Files(mapNames ...string) (files.Set, error) {
	doc := a.unwritten.Load()
	if doc == nil {
		return a.Store.Load(mapNames...)
	}
	doc, _ = a.withGoodCerts(doc)
	set := files.Set{Config: doc.Bytes()}
	for _, name := range mapNames {
		m := conf.Map{Name: name}
		if i := slices.IndexFunc(doc.Maps, func(m conf.Map) bool { return m.Name == name }); i >= 0 {
			m = doc.Maps[i]
		}
		set.Maps = append(set.Maps, m)
	}
	return set, nil
}

// Set replaces the desired config. It does not wait.
func (a *Applier) Set(desired Desired, trigger Trigger) {
	a.toFast.Put(func(news *fastNews) { news.desired, news.trigger = &desired, news.trigger.Merge(trigger) })
}

// ReloadFiles checks the files on disk and reloads them. If someone has edited them,
// the edit stays until the next change or resync. It does not wait.
func (a *Applier) ReloadFiles() {
	a.toSlow.Put(func(news *slowNews) { news.reloadFiles = true })
}

// UpdateCerts renews the certificates of the last good config, for a caller that
// cannot set one yet. It does not wait.
func (a *Applier) UpdateCerts() {
	a.toSlow.Put(func(news *slowNews) { news.certsChanged = true })
}

// Rewrite writes the running config again and reloads it, for when someone has deleted
// its files or sockets. It does not wait.
func (a *Applier) Rewrite(reason string) {
	a.toSlow.Put(func(news *slowNews) { news.rewrite = reason })
}

// Reconcile does the upkeep now and waits for it, for a caller that is about to
// exit or has no config to set. If a reload is needed to finish it, the next Set brings one.
func (a *Applier) Reconcile(ctx context.Context) {
	if a.RuntimeAPI {
		(&upkeep{shared: a.shared}).reconcile(ctx)
		a.Servers.DeleteIdle(ctx)
	}
}

// Run works until ctx ends. An HAProxy of ours starts from the last good config,
// if there is one, and is left running.
func (a *Applier) Run(ctx context.Context) {
	slow := newSlowPath(a.shared, a.onDisk)
	var running sync.WaitGroup
	running.Go(func() { (&fastPath{shared: a.shared}).run(ctx) })
	running.Go(func() { (&upkeep{shared: a.shared}).run(ctx) })
	last := slow.run(ctx)
	running.Wait()
	slow.flush(last)
}

func (s *shared) load() (*conf.Document, error) {
	doc, err := parse(s.Store.Load(s.MapNames...))
	return s.withOriginalCerts(doc), err
}

func parse(set files.Set, err error) (*conf.Document, error) {
	if err != nil {
		return nil, err
	}
	return conf.Parse(string(set.Config), set.Maps...), nil
}

// updateAgain has the fast path compare HAProxy's servers with the desired ones.
func (s *shared) updateAgain() { s.toFast.Put(func(*fastNews) {}) }

func (s *shared) isOurs(doc *conf.Document) bool {
	return doc != nil && (s.IsOurs == nil || s.IsOurs(doc))
}

// isUp is always true for an HAProxy that someone else runs.
func (s *shared) isUp() bool { return s.child == nil || s.child.Running() }

func filesOf(doc *conf.Document) files.Set { return files.Set{Config: doc.Bytes(), Maps: doc.Maps} }
