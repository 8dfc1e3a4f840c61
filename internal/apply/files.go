package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy"
	"github.com/marathonlb/marathon-lb/internal/status"
)

// reloader is the state that only runFiles, or Once, touches.
type reloader struct {
	// settled is the last want that was applied in full, and written the document on disk.
	settled *Want
	written *conf.Document
	// unconfirmed is set while the files in place may not be what HAProxy runs.
	unconfirmed bool
	loadedCerts int
	mendedOnce  bool

	invalid invalid
	failure failure
	restart restart
}

// The ways in which settle stops short. Each has been posted on the board.
var (
	errStaleBuild   = errors.New("the build does not know the latest findings")
	errInvalid      = errors.New("the config is not valid, and nothing was changed")
	errReloadFailed = errors.New("HAProxy has not loaded the config")
	errTransient    = errors.New("the config could not be checked or written")
)

const (
	transientRetry = 2 * time.Second
	// What HAProxy refused may have lacked a file or a name that comes back.
	retrialInterval = time.Minute
)

// runFiles does all that takes time: checking, writing, reloading and restarting.
func (a *Applier) runFiles(ctx context.Context) {
	var exited <-chan error
	if a.child != nil {
		exited = a.child.Exited()
	}
	retry, minute := time.NewTimer(0), time.NewTicker(retrialInterval)
	defer retry.Stop()
	defer minute.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.filesDue:
		case <-retry.C:
		case err := <-exited:
			a.died(err)
		case <-a.fromDiskDue:
			a.reloadFromDisk(ctx)
		case <-a.resynced:
			a.written = nil
			a.mendDue.ring()
		case <-minute.C:
			a.invalid = invalid{}
			a.retrialDue.ring()
		case <-a.retryDue:
			a.invalid, a.failure = invalid{}, failure{}
			a.forgetUnbindable()
			a.retrialDue.ring()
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
	err := a.settle(ctx)
	switch {
	case errors.Is(err, errStaleBuild):
	case a.isDown() && (err != nil || a.restart.failed):
		return a.restart.postpone()
	case errors.Is(err, errTransient):
		return time.Now().Add(transientRetry)
	case errors.Is(err, errReloadFailed) && !a.failure.final:
		return a.failure.retryAt
	}
	return time.Time{}
}

// settle brings HAProxy and the files to the latest want.
func (a *Applier) settle(ctx context.Context) error {
	w, reason := a.follow(ctx)
	if w == nil {
		return nil
	}
	a.Board.SetBuild(w.Build)
	if reason = cmp.Or(reason, a.otherReason(w)); reason == "" && w.Build.Config.Fault == nil {
		a.Board.Recovered(status.Validate, "the config is valid again")
		a.applied(w)
		return a.write(w.document())
	}
	err := a.reload(ctx, w, reason)
	if running := a.servers.Running(); err != nil && running != nil && a.RuntimeAPI && !a.unconfirmed && a.settled != nil {
		// The files follow the server changes that did not wait for the reload.
		return errors.Join(err, a.write(running))
	}
	return err
}

// otherReason says why to reload although the config may be the same.
func (a *Applier) otherReason(w *Want) string {
	switch drift := a.drift.Load(); {
	case a.unconfirmed:
		return "the last reload was not confirmed"
	case w.Certs != a.loadedCerts:
		return "a certificate changed"
	case drift != nil:
		return *drift
	}
	return ""
}

func (a *Applier) applied(w *Want) {
	if a.settled == nil || a.settled.Build != w.Build {
		a.learn(w.Build.Applied)
	}
	a.settled = w
	a.Board.SetReady(true)
}

func filesOf(doc *conf.Document) proxy.Files { return proxy.Files{Config: doc.Bytes(), Maps: doc.Maps} }

// write puts a document in place, unless the files hold its bytes already.
func (a *Applier) write(doc *conf.Document) error {
	if doc == a.written {
		return nil
	}
	if _, err := a.Store.Install(filesOf(doc)); err != nil {
		return a.cannotWrite(err)
	}
	a.written = doc
	a.Board.Recovered(status.Write, "the config is written again")
	return nil
}

func (a *Applier) cannotWrite(err error) error {
	a.Board.Trouble(status.Write, fmt.Sprintf("the files in place are unchanged: %v", err))
	return errTransient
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
		err = a.Store.Check(ctx, *a.Binary, filesOf(doc))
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
	a.overruled.Store(a.settled)
	a.written = nil
	if err := a.servers.Reload(ctx, doc, a.HAProxy.Reload); err != nil {
		a.Log.Error(err.Error())
		return
	}
	a.Board.Applied(status.Change{At: time.Now(), Kind: status.Reload, Reason: reason})
}

func (a *Applier) logChanges(running, next *conf.Document) {
	const mostLines = 20
	if running != nil {
		for _, line := range conf.Changes(running, next, mostLines) {
			a.Log.Info("  " + strings.ToValidUTF8(line[:min(len(line), 300)], ""))
		}
	}
}
