package apply

import (
	"context"
	"time"

	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
)

// minRetryInterval keeps --reload-interval 0 from spinning.
const minRetryInterval = 100 * time.Millisecond

// failure is a reload that did not work.
type failure struct {
	want     *Want
	attempts int
	retryAt  time.Time
	final    bool
}

// reload checks a want, puts it in place and has HAProxy load it.
func (a *Applier) reload(ctx context.Context, w *Want, reason string) error {
	switch {
	case w.Build.Findings() != a.Findings():
		return errStaleBuild
	case w.Build.Config.Fault != nil, a.alike(a.invalid, w):
		return errInvalid
	case a.mustWait(w):
		return errReloadFailed
	}
	if w.Certs != a.loadedCerts {
		a.due.retrial.Notify()
	}
	if err := a.checkUnlessItDies(ctx, w); err != nil {
		return err
	}
	// A task may have died during the check; the new worker need not learn that the hard way.
	doc := w.document()
	if latest := a.wanted.Load(); latest != w && latest.Build.Config.Fault == nil {
		doc = plan.Diff(doc, latest.document(), a.Version).After
	}
	if err := a.install(doc); err != nil {
		return err
	}
	return a.confirm(ctx, w, doc, reason)
}

// alike reports whether a want differs from an earlier one, which may be nil, in
// no more than the Runtime API could change. That mends no refusal and no failure.
func (a *Applier) alike(earlier, w *Want) bool {
	return earlier != nil && earlier.Certs == w.Certs && plan.Diff(earlier.document(), w.document(), a.Version).Reload == ""
}

// mustWait paces a reload that has failed, since each attempt may pause every port.
func (a *Applier) mustWait(w *Want) bool {
	switch f := a.failure; {
	case a.isDown():
		return false
	case f.final:
		return w.sameAs(f.want)
	default:
		return time.Now().Before(f.retryAt) && (w.sameAs(f.want) || a.RuntimeAPI && a.alike(f.want, w))
	}
}

// install marks the files as unconfirmed first, so that a crash before the reload is noticed too.
func (a *Applier) install(doc *conf.Document) error {
	if !a.unconfirmed { // what never ran must not push out what did
		if err := a.Store.Archive(); err != nil {
			a.Log.Debugf("going on without an archive: %v", err)
		}
	}
	if err := a.Store.SetPending(true); err != nil {
		return a.cannotWrite(err)
	}
	a.written = nil
	err := a.write(doc)
	if err != nil && !a.unconfirmed {
		_ = a.Store.SetPending(false) // at worst, one reload too many after a restart
	}
	return err
}

// confirm reloads the files that install has put in place.
func (a *Applier) confirm(ctx context.Context, w *Want, doc *conf.Document, reason string) error {
	if !a.alike(a.failure.want, w) {
		a.Log.Info("reloading: " + reason)
		a.logChanges(a.servers.Running(), doc)
	}
	a.unconfirmed = true
	heardAt := a.delays.takeReload()
	err := a.loadInPlace(ctx, doc)
	if a.RuntimeAPI {
		a.follow(ctx)
	}
	if err != nil {
		a.delays.awaitReload(heardAt)
		return a.failed(ctx, w, err)
	}
	a.loadedCerts = w.Certs
	a.Board.Applied(status.Change{At: time.Now(), Kind: status.Reload, Reason: reason, Delay: since(heardAt)})
	a.applied(w)
	a.due.mend.Notify()
	a.due.files.Notify()
	return nil
}

// loadInPlace has HAProxy load the files in place, which hold doc. It starts one of ours if need be.
func (a *Applier) loadInPlace(ctx context.Context, doc *conf.Document) error {
	wasDown := a.isDown()
	if err := a.servers.Reload(ctx, doc, a.HAProxy.Reload); err != nil {
		a.restart.failed = a.isDown()
		return err
	}
	a.unconfirmed, a.written = false, doc
	_ = a.Store.SetPending(false) // at worst, one reload too many after a restart
	if wasDown {
		a.started()
	}
	return nil
}

func (a *Applier) failed(ctx context.Context, w *Want, err error) error {
	if ctx.Err() != nil {
		return errReloadFailed
	}
	if a.Binary != nil && a.learnUnbindable(w.Build, err) {
		return errStaleBuild
	}
	f := failure{want: w, attempts: 1, retryAt: time.Now().Add(max(a.RetryInterval, minRetryInterval))}
	if w.sameAs(a.failure.want) {
		f.attempts += a.failure.attempts
	}
	f.final = a.MaxRetries >= 0 && f.attempts > a.MaxRetries && !a.isDown()
	a.failure = f
	a.Board.Trouble(status.Reloading, err.Error())
	return errReloadFailed
}
