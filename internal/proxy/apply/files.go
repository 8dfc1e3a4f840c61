package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
)

// reloader is the state that only runFiles, or Once, touches.
type reloader struct {
	// settled is the last want that was applied in full, and written the document on disk.
	settled *Want
	written *conf.Document
	// unconfirmed is set while the files in place may not be what HAProxy runs.
	unconfirmed bool
	loadedCerts int

	// invalid is a want that HAProxy refuses with no app to blame.
	invalid *Want
	failure failure
	restart restart
}

// The ways in which settle stops short. Each has been posted on the board.
var (
	errStaleBuild   = errors.New("the build does not know the latest findings")
	errInvalid      = errors.New("the config is not valid, and nothing was changed")
	errReloadFailed = errors.New("HAProxy has not loaded the config")
	errUnchecked    = errors.New("nothing was changed, for want of a check")
	errUnwritten    = errors.New("the config has not been written")
)

const (
	transientRetry = 2 * time.Second
	// What HAProxy refused may have lacked a file or a name that comes back.
	retrialInterval = time.Minute
)

// runFiles does all that takes time: checking, writing, reloading and restarting.
func (a *Applier) runFiles(ctx context.Context) {
	retry, minute := time.NewTimer(0), time.NewTicker(retrialInterval)
	defer retry.Stop()
	defer minute.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.due.files:
		case <-retry.C:
		case err := <-a.exited():
			a.died(err)
		case <-a.due.fromDisk:
			a.reloadFromDisk(ctx)
		case <-a.due.resync:
			a.written = nil
			a.overruled.Store(nil)
			a.due.mend.Notify()
		case <-minute.C:
			a.invalid = nil
			a.due.retrial.Notify()
		case <-a.due.retry:
			a.invalid, a.failure = nil, failure{}
			a.forgetUnbindable()
			a.due.retrial.Notify()
		}
		if at := a.pass(ctx); !at.IsZero() {
			retry.Reset(time.Until(at))
		}
	}
}

// pass does what is due, and returns when to try again, or the zero time.
func (a *Applier) pass(ctx context.Context) time.Time {
	if a.isDown() {
		if time.Now().Before(a.restart.at) {
			return a.restart.at
		}
		a.startFromDisk(ctx)
	}
	gaveUp := a.failure.final
	err := a.settle(ctx)
	switch {
	case errors.Is(err, errStaleBuild):
	case a.isDown() && (err != nil || a.restart.failed):
		return a.restart.postpone()
	case errors.Is(err, errUnchecked), errors.Is(err, errUnwritten):
		return time.Now().Add(transientRetry)
	case errors.Is(err, errReloadFailed) && !a.failure.final:
		return a.failure.retryAt
	case a.failure.final && !gaveUp:
		a.Log.Errorf("giving up on this reload after %d attempts, until the next change or SIGHUP", a.failure.attempts)
	}
	return time.Time{}
}

// settle brings HAProxy and the files to the latest want.
func (a *Applier) settle(ctx context.Context) (err error) {
	w, reason := a.follow(ctx)
	if w == nil {
		return nil
	}
	a.Board.SetBuild(w.Build)
	reason = cmp.Or(reason, a.otherReason(w))
	if reason == "" && w.Build.Config.Fault == nil {
		a.Board.Recovered(status.Validate, "the config is valid again")
		a.applied(w)
		err = a.write(w.document())
	} else if err = a.reload(ctx, w, reason); err != nil {
		err = errors.Join(err, a.writeRunning())
	}
	if !errors.Is(err, errUnwritten) && !errors.Is(err, errStaleBuild) {
		a.Board.Recovered(status.Write, "the config is written again")
	}
	return err
}

// otherReason says why to reload although the config may be the same.
func (a *Applier) otherReason(w *Want) string {
	switch {
	case a.unconfirmed:
		return "the last reload was not confirmed"
	case w.Certs != a.loadedCerts:
		return "a certificate changed"
	}
	return ""
}

func (a *Applier) applied(w *Want) {
	if a.settled == nil || a.settled.Build != w.Build {
		a.learn(w.Build.Applied)
	}
	a.settled, a.failure, a.invalid = w, failure{}, nil
	a.Board.Recovered(status.Reloading, "HAProxy has loaded the config")
	a.Board.SetReady(true)
}

func filesOf(doc *conf.Document) files.Set { return files.Set{Config: doc.Bytes(), Maps: doc.Maps} }

// write puts a document in place, unless the files hold its bytes already.
func (a *Applier) write(doc *conf.Document) error {
	if doc == a.written {
		return nil
	}
	if _, err := a.Store.Install(filesOf(doc)); err != nil {
		return a.cannotWrite(err)
	}
	a.written = doc
	return nil
}

// writeRunning keeps the files fit to restart from while a want cannot be loaded.
// Someone else's HAProxy may still load an unconfirmed config, so that stays in place.
func (a *Applier) writeRunning() error {
	running := a.servers.Running()
	if running == nil || a.overruled.Load() != nil || a.child == nil && (a.unconfirmed || a.settled == nil) {
		return nil
	}
	return a.write(running)
}

func (a *Applier) cannotWrite(err error) error {
	a.Board.Trouble(status.Write, fmt.Sprintf("the files in place are unchanged: %v", err))
	return errUnwritten
}

func (a *Applier) load() (*conf.Document, error) {
	files, err := a.Store.Load(haproxy.VHostMap, haproxy.AppMap, haproxy.CertList)
	if err != nil {
		return nil, err
	}
	return conf.Parse(string(files.Config), files.Maps...), nil
}

// reloadFromDisk does what SIGUSR1 asks for.
func (a *Applier) reloadFromDisk(ctx context.Context) {
	doc, err := a.load()
	if err == nil && a.Binary != nil {
		err = a.Binary.Check(ctx, a.Store.Dir(), filesOf(doc))
	}
	if err == nil && a.isDown() && !isOurs(doc) {
		err = errors.New("it is not from Marathon")
	}
	if err != nil {
		a.Log.Errorf("the config on disk is not reloaded: %v", err)
		return
	}
	const reason = "asked to reload the config on disk"
	a.Log.Info("reloading: " + reason)
	// Files that merely lag behind HAProxy, as on a full disk, overrule nothing.
	if a.settled != nil && a.written == a.settled.document() {
		a.overruled.Store(a.settled)
	}
	if err := a.loadInPlace(ctx, doc); err != nil {
		a.Log.Error(err.Error())
		return
	}
	a.Board.Applied(status.Change{At: time.Now(), Kind: status.Reload, Reason: reason})
}

func (a *Applier) logChanges(running, next *conf.Document) {
	const mostLines = 20
	if running != nil {
		for _, line := range plan.Changes(running, next, mostLines) {
			a.Log.Info("  " + strings.ToValidUTF8(line[:min(len(line), 300)], ""))
		}
	}
}
