// Package apply takes builds to HAProxy. Servers change at once over the Runtime
// API, in a goroutine of their own; another checks, writes and reloads; a third
// does the upkeep. So a dying task never waits for a reload.
package apply

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/live"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// HAProxy is an HAProxy that can be made to load the files in place.
type HAProxy interface {
	Reload(context.Context) error
	PIDs(context.Context) ([]int, error)
}

// A child is an HAProxy that we run, and that Reload starts if need be.
type child interface {
	Running() bool
	Exited() <-chan error
}

// Options say where builds go, and how.
type Options struct {
	HAProxy     HAProxy
	Store       *files.Store
	AdminSocket string
	// Binary checks configs. Without one, neither they nor ports are checked.
	Binary  *process.Binary
	Version conf.Version

	RuntimeAPI bool
	// RefuseWhole refuses an invalid config instead of the apps at fault.
	RefuseWhole bool
	// MaxRetries bounds the retries of a failed reload; below 0 there is no bound.
	MaxRetries    int
	RetryInterval time.Duration

	Board *status.Board
	Log   logrus.FieldLogger
}

// A Want is a build to apply.
type Want struct {
	Build *pipeline.Result
	// Certs counts the changes to certificate files, which the config does not show.
	Certs int
	// HeardAt is when we first heard of what has changed, or zero.
	HeardAt time.Time
}

func (w *Want) document() *conf.Document { return w.Build.Config.Document }

// sameAs reports whether HAProxy could not tell two wants apart. The other may be nil.
func (w *Want) sameAs(other *Want) bool {
	return other != nil && w.document() == other.document() && w.Certs == other.Certs
}

// An Applier brings HAProxy to the latest Want. Its methods are safe for
// concurrent use, and none but Run and Once waits.
type Applier struct {
	Options
	servers *live.Servers
	child   child // nil if someone else runs HAProxy

	wanted atomic.Pointer[Want]
	// following orders the calls to servers.Follow, so that an older want never undoes a newer.
	following sync.Mutex
	// overruled is the want that a config edited on disk has replaced.
	overruled atomic.Pointer[Want]

	learning sync.Mutex
	findings atomic.Pointer[pipeline.Findings]

	due struct {
		servers, files, mend, sweep, retrial schedule.Signal // work that one lane leaves for another
		fromDisk, retry, resync              schedule.Signal // asked for from outside
	}
	learned schedule.Signal
	delays  delays
	reloader
}

// New returns an applier, and the config that an earlier run left in place, or nil.
func New(options Options) (*Applier, *conf.Document) {
	a := &Applier{Options: options, servers: live.New(options.AdminSocket, options.Version, options.Log)}
	d := &a.due
	for _, b := range []*schedule.Signal{&d.servers, &d.files, &d.mend, &d.sweep, &d.retrial, &d.fromDisk, &d.retry, &d.resync, &a.learned} {
		*b = schedule.NewSignal()
	}
	a.findings.Store(&pipeline.Findings{})
	a.child, _ = options.HAProxy.(child)
	onDisk, _ := a.load() // with none, the first build is reloaded
	if a.child == nil {
		a.servers.Adopt(onDisk)
		a.unconfirmed = a.Store.Pending()
	}
	return a, onDisk
}

// Want replaces the build to apply.
func (a *Applier) Want(w Want) {
	a.delays.heard(w.HeardAt)
	a.wanted.Store(&w)
	a.due.servers.Notify()
}

// Resynced says that the latest want follows a whole list from Marathon, which
// is the time to compare the files and HAProxy's servers with it.
func (a *Applier) Resynced() { a.due.resync.Notify() }

// Retry tries again, now, whatever has been refused or given up on.
func (a *Applier) Retry() { a.due.retry.Notify() }

// ReloadFromDisk checks the files in place and reloads them. If someone has edited
// them, that stands until the next change or resync.
func (a *Applier) ReloadFromDisk() { a.due.fromDisk.Notify() }

// Findings returns what the next build has to know.
func (a *Applier) Findings() *pipeline.Findings { return a.findings.Load() }

// Learned delivers a value when the findings have changed. Nothing is reloaded
// until a build with them is wanted.
func (a *Applier) Learned() <-chan struct{} { return a.learned }

func (a *Applier) learn(change func(*pipeline.Findings) *pipeline.Findings) {
	a.learning.Lock()
	defer a.learning.Unlock()
	before := a.Findings()
	if next := change(before); next != before {
		a.findings.Store(next)
		a.learned.Notify()
	}
}

// Run applies wants until ctx ends. An HAProxy of ours starts from the last good
// config, if there is one, and is left running.
func (a *Applier) Run(ctx context.Context) {
	var lanes sync.WaitGroup
	lanes.Go(func() { a.runServers(ctx) })
	lanes.Go(func() { a.runUpkeep(ctx) })
	lanes.Go(func() { a.runRetrials(ctx) })
	a.runFiles(ctx)
	lanes.Wait()
	_ = a.writeRunning() // a failure is on the board
}

// Once applies one state of the cluster, building it again as long as there is
// more to learn, and returns once HAProxy has confirmed it or will not.
func (a *Applier) Once(ctx context.Context, rebuild func(*pipeline.Findings) *pipeline.Result) error {
	mended := false
	for {
		a.wanted.Store(&Want{Build: rebuild(a.Findings())})
		err := a.settle(ctx)
		switch {
		case err == nil && a.RuntimeAPI && !mended:
			mended = true
			a.mend(ctx)
			a.servers.Sweep(ctx)
		case errors.Is(err, errStaleBuild):
		case errors.Is(err, errReloadFailed) && !a.failure.final:
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(time.Until(a.failure.retryAt)):
			}
		default:
			return cmp.Or(ctx.Err(), err)
		}
	}
}
