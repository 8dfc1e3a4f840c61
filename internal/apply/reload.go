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

// invalid is a config that no app is to blame for. Task changes do not mend it,
// so they are not worth another check.
type invalid struct {
	doc   *conf.Document
	certs int
}

// failure is a reload that did not work.
type failure struct {
	doc      *conf.Document
	certs    int
	attempts int
	retryAt  time.Time
	final    bool
}

// reload checks a want, puts it in place and has HAProxy load it.
func (a *Applier) reload(ctx context.Context, w *Want, reason string) error {
	switch {
	case w.Build.Findings() != a.Findings():
		return errStaleBuild
	case w.Build.Config.Fault != nil:
		return errInvalid
	case a.invalid.doc != nil && a.invalid.certs == w.Certs && a.differInServers(a.invalid.doc, w.document()):
		return errInvalid
	case a.failure.doc != w.document() || a.failure.certs != w.Certs || a.isDown():
		a.failure = failure{}
	case a.failure.final || time.Now().Before(a.failure.retryAt):
		return errReloadFailed
	}
	if w.Certs != a.loadedCerts {
		a.retrialDue.ring()
	}
	if err := a.check(ctx, w); err != nil {
		return err
	}
	// A task may have died during the check; the new worker need not learn that the hard way.
	if latest := a.wanted.Load(); latest != w && latest.Certs == w.Certs && latest.Build.Config.Fault == nil &&
		a.differInServers(w.document(), latest.document()) {
		w = latest
	}
	if err := a.install(w.document()); err != nil {
		return err
	}
	return a.confirm(ctx, w, reason)
}

// differInServers reports whether two documents differ in no more than the Runtime API could change.
func (a *Applier) differInServers(x, y *conf.Document) bool {
	return conf.Diff(x, y, a.Version).Reload == ""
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
		a.Board.Trouble(status.Validate, fmt.Sprintf("the config could not be checked, so no app is blamed and we will try again: %v", err))
	}
	return errTransient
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
	a.invalid = invalid{w.document(), w.Certs}
	a.Board.Trouble(status.Validate, cause+"; the running config stays"+kept)
	return errInvalid
}

// install marks the files as unconfirmed first, so that a crash before the reload is noticed too.
func (a *Applier) install(doc *conf.Document) error {
	if err := a.Store.Archive(); err != nil {
		a.Log.Debugf("going on without an archive: %v", err)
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
func (a *Applier) confirm(ctx context.Context, w *Want, reason string) error {
	if a.failure.attempts == 0 && !a.restart.failed {
		a.Log.Info("reloading: " + reason)
		a.logChanges(a.servers.Running(), w.document())
	}
	a.unconfirmed = true
	heardAt, wasDown := a.delays.takeReload(), a.isDown()
	err := a.servers.Reload(ctx, w.document(), a.HAProxy.Reload)
	if a.RuntimeAPI {
		a.follow(ctx)
	}
	if err != nil {
		a.delays.awaitReload(heardAt)
		return a.failed(ctx, w, err)
	}
	if wasDown {
		a.started()
	}
	a.unconfirmed, a.loadedCerts, a.failure = false, w.Certs, failure{}
	a.drift.Store(nil)
	_ = a.Store.SetPending(false) // at worst, one reload too many after a restart
	a.Board.Recovered(status.Reloading, "the reload has worked")
	a.Board.Applied(status.Change{At: time.Now(), Kind: status.Reload, Reason: reason, Delay: since(heardAt)})
	a.Board.SetBuild(w.Build)
	a.applied(w)
	a.mendDue.ring()
	a.filesDue.ring()
	return nil
}

func (a *Applier) failed(ctx context.Context, w *Want, err error) error {
	if ctx.Err() != nil {
		return errReloadFailed
	}
	if a.Binary != nil && a.learnUnbindable(w.Build, err) {
		return errStaleBuild
	}
	f := failure{doc: w.document(), certs: w.Certs, attempts: a.failure.attempts + 1, retryAt: time.Now().Add(max(a.RetryInterval, minRetryInterval))}
	a.Board.Trouble(status.Reloading, err.Error())
	if a.isDown() {
		a.restart.failed = true
	} else if f.final = a.MaxRetries >= 0 && f.attempts > a.MaxRetries; f.final {
		a.Log.Errorf("giving up on this reload after %d attempts, until the next change or SIGHUP", f.attempts)
	}
	a.failure = f
	return errReloadFailed
}

// minRetryInterval keeps --reload-interval 0 from spinning.
const minRetryInterval = 100 * time.Millisecond
