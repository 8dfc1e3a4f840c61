package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/build"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy"
	"github.com/marathonlb/marathon-lb/internal/status"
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
		a.due.retrial.ring()
	}
	if err := a.checkUnlessItDies(ctx, w); err != nil {
		return err
	}
	// A task may have died during the check; the new worker need not learn that the hard way.
	doc := w.document()
	if latest := a.wanted.Load(); latest != w && latest.Build.Config.Fault == nil {
		doc = conf.Diff(doc, latest.document(), a.Version).After
	}
	if err := a.install(doc); err != nil {
		return err
	}
	return a.confirm(ctx, w, doc, reason)
}

// alike reports whether a want differs from an earlier one, which may be nil, in
// no more than the Runtime API could change. That mends no refusal and no failure.
func (a *Applier) alike(earlier, w *Want) bool {
	return earlier != nil && earlier.Certs == w.Certs && conf.Diff(earlier.document(), w.document(), a.Version).Reload == ""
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

// check returns errStaleBuild if it has learned something that the next build must know.
func (a *Applier) check(ctx context.Context, w *Want) error {
	if a.Binary == nil {
		return nil
	}
	if a.probePorts(ctx, w.Build) {
		return errStaleBuild
	}
	alerts, err := a.validate(ctx, w.document())
	if err == nil && len(alerts) > 0 {
		err = a.isolate(ctx, w, alerts)
	}
	switch {
	case err == nil:
		a.Board.Recovered(status.Validate, "the config is valid again")
		return nil
	case errors.Is(err, errStaleBuild), errors.Is(err, errInvalid):
		return err
	case ctx.Err() == nil:
		a.Board.Trouble(status.Validate, fmt.Sprintf("the config could not be checked, so no app is blamed: %v", err))
	}
	return errUnchecked
}

func (a *Applier) validate(ctx context.Context, doc *conf.Document) ([]haproxy.Alert, error) {
	return Validator(func(ctx context.Context, files proxy.Files) error { return a.Store.Check(ctx, *a.Binary, files) })(ctx, doc)
}

// Validator turns a check of files, which fails with a *proxy.Refusal, into one of documents.
func Validator(check func(context.Context, proxy.Files) error) haproxy.Validator {
	return func(ctx context.Context, doc *conf.Document) ([]haproxy.Alert, error) {
		err := check(ctx, filesOf(doc))
		refusal, refused := errors.AsType[*proxy.Refusal](err)
		if !refused {
			return nil, err
		}
		alerts := make([]haproxy.Alert, len(refusal.Alerts))
		for i, alert := range refusal.Alerts {
			alerts[i] = haproxy.Alert(alert)
		}
		return alerts, nil
	}
}

// isolate finds who is to blame for a config that HAProxy refuses.
func (a *Applier) isolate(ctx context.Context, w *Want, alerts []haproxy.Alert) error {
	kept := ""
	if path, err := a.Store.KeepRefused(filesOf(w.document())); err == nil {
		kept = "; the refused config is in " + path
	}
	cause := "HAProxy refuses the config, and --skip-config-cleanup keeps us from dropping the app at fault: " + alerts[0].Text
	if !a.RefuseWhole {
		refusals, err := w.Build.Isolate(ctx, a.validate, alerts)
		if err == nil {
			a.learn(func(f *build.Findings) *build.Findings { return f.Refusing(refusals) })
			return errStaleBuild
		}
		if _, global := errors.AsType[*haproxy.TemplateError](err); !global {
			return err
		}
		cause = err.Error()
	}
	a.invalid = w
	a.Board.Trouble(status.Validate, cause+"; the running config stays"+kept)
	return errInvalid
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
	a.due.mend.ring()
	a.due.files.ring()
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
