package apply

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

const (
	validAgain   = "the config is valid again"
	writtenAgain = "the config is written again"
)

// failed tells the monitor of a failure, unless that comes from our own shutdown.
func (s *shared) failed(ctx context.Context, how Result, topic problem.Topic, message string) result {
	if ctx.Err() == nil {
		s.Monitor.SetError(topic, message)
	}
	return result{failure: &Outcome{Result: how}}
}

// checkUnlessItDies drops a check, which can take minutes, if HAProxy needs a restart meanwhile.
func (s *slowPath) checkUnlessItDies(ctx context.Context, c check) result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	checked, unconfirmed := make(chan result), s.state.disk.unconfirmed
	go func() { checked <- s.check(ctx, c, unconfirmed) }()
	for {
		select {
		case r := <-checked:
			return r
		case err := <-s.exited():
			if s.noteDeath(err); s.state.haproxy.up && !s.isUp() {
				cancel()
			}
		}
	}
}

// check runs beside the slow path, so it has none of its fields.
func (s *shared) check(ctx context.Context, c check, unconfirmed bool) result {
	desired := c.desired
	if busy := s.busyPorts(ctx, desired, unconfirmed); len(busy) > 0 {
		return result{failure: &Outcome{Result: PortsBusy, Ports: busy}}
	}
	if desired.Checked {
		return result{}
	}
	if c.trusted != nil && s.passesInPart(ctx, c.trusted, desired.Document) {
		return result{partlyChecked: true}
	}
	alerts, err := s.Check(ctx, desired.Document)
	if err != nil {
		return s.failed(ctx, CheckFailed, TopicCheck, CheckFailure(err))
	}
	if len(alerts) > 0 {
		path, _ := s.Store.KeepRefused(filesOf(desired.Document)) // the copy is only a help for the operator
		return result{failure: &Outcome{Result: Refused, Alerts: alerts, KeptAt: path}}
	}
	s.Monitor.ClearError(TopicCheck, validAgain)
	return result{}
}

// passesInPart checks an excerpt. Its alerts prove nothing, since it may lack an app that a line names.
func (s *shared) passesInPart(ctx context.Context, running, next *conf.Document) bool {
	part := excerpt(running, next)
	if part == nil {
		return false
	}
	alerts, err := s.Check(ctx, part)
	return err == nil && len(alerts) == 0
}

// CheckFailure words the error of a Check.
func CheckFailure(err error) string {
	return fmt.Sprintf("the config could not be checked: %v", err)
}

// busyPorts finds the new ports that another program holds. `haproxy -c` misses
// them, and a reload would pause every port for two seconds before it fails.
func (s *shared) busyPorts(ctx context.Context, desired *Desired, unconfirmed bool) (busy []process.BusyPort) {
	held := map[netip.AddrPort]bool{}
	// An unconfirmed config may have failed on one of its own ports.
	if running := s.Servers.Running(); running != nil && !unconfirmed {
		for _, addr := range running.Binds() {
			held[addr] = true
		}
	}
	added := slices.DeleteFunc(desired.optionalPorts(), func(addr netip.AddrPort) bool { return held[addr] })
	for _, addr := range s.HAProxy.BusyPorts(ctx, added) {
		busy = append(busy, process.BusyPort{Addr: addr})
	}
	return busy
}

// write puts the running config in the files.
func (s *slowPath) write(doc *conf.Document) result {
	if _, err := s.Store.Install(filesOf(s.prepareCerts(doc))); err != nil {
		return s.writeFailed(err)
	}
	if s.child != nil { // someone else's HAProxy may have loaded the files that were there
		_ = s.Store.SetPending(false) // at worst, a restart begins with older servers
	}
	if s.state.lastFailure.result != WriteFailed { // otherwise the desired config could not be written either, so its error stays
		s.Monitor.ClearError(TopicWrite, writtenAgain)
	}
	return result{}
}

func (s *slowPath) writeFailed(err error) result {
	s.Monitor.SetError(TopicWrite, fmt.Sprintf("the files on disk are unchanged: %v", err))
	return result{failure: &Outcome{Result: WriteFailed}}
}

// reload puts a config in the files, and has HAProxy load it.
func (s *slowPath) reload(ctx context.Context, r reload) result {
	if err := s.install(r); err != nil {
		return s.writeFailed(err)
	}
	s.Monitor.ClearError(TopicWrite, writtenAgain)
	if !r.isRetry {
		s.Monitor.Reloading(r.reason, s.Servers.Running(), r.doc)
	}
	if err := s.loadFiles(ctx, r.doc); err != nil {
		if busy := s.unbindable(r.desired, err); len(busy) > 0 {
			return result{failure: &Outcome{Result: PortsBusy, Ports: busy}}
		}
		if refusal, refused := s.checkAfterAll(ctx, r); refused {
			return refusal
		}
		return s.failed(ctx, ReloadFailed, TopicReload, err.Error())
	}
	s.Monitor.Changed(Change{Kind: Reloaded, Reason: r.reason, Delay: since(r.changedAt)})
	return result{}
}

// checkAfterAll finds out whether a reload has failed on a fault that the excerpt did not show.
// The files go back first, since the check takes a while.
func (s *slowPath) checkAfterAll(ctx context.Context, r reload) (_ result, refused bool) {
	if !r.partlyChecked || ctx.Err() != nil {
		return result{}, false
	}
	s.write(s.state.haproxy.running) // a failure is reported, and the write repeated
	checked := s.checkUnlessItDies(ctx, check{attempt: r.attempt})
	return checked, checked.failure != nil && checked.failure.Result == Refused
}

// install marks the files as pending first, so that a crash before the reload is noticed too.
func (s *slowPath) install(r reload) error {
	confirmed := !s.state.disk.unconfirmed
	if confirmed { // a config that never ran must not push one that did out of the archive
		if err := s.Store.Archive(); err != nil {
			s.Log.Debugf("going on without an archive: %v", err)
		}
	}
	if running := s.state.haproxy.running; s.child != nil && running != nil {
		if err := s.Store.KeepConfirmed(filesOf(running)); err != nil && r.partlyChecked {
			return err // a crash could leave no files that are known to load
		} else if err != nil {
			s.Log.Debugf("going on without a copy to restart from: %v", err)
		}
	}
	if err := s.Store.SetPending(true); err != nil {
		return err
	}
	changed, err := s.Store.Install(filesOf(s.prepareCerts(r.doc)))
	if err != nil && confirmed && !changed {
		_ = s.Store.SetPending(false) // at worst, one reload too many after a restart
	}
	return err
}

// unbindable returns the optional ports that a reload failed on. No check foresees
// that where HAProxy has other rights than we do.
func (s *slowPath) unbindable(desired *Desired, err error) []process.BusyPort {
	if s.Check == nil {
		return nil
	}
	optional := desired.optionalPorts()
	return slices.DeleteFunc(process.BindFailures(err), func(p process.BusyPort) bool { return !slices.Contains(optional, p.Addr) })
}

// loadFiles has HAProxy load the files on disk, which hold doc.
func (s *slowPath) loadFiles(ctx context.Context, doc *conf.Document) error {
	if err := s.Servers.Reload(ctx, doc, s.HAProxy.Reload, s.updateAgain); err != nil {
		return err
	}
	s.certs.loaded, s.certs.failure = s.certs.installed, ""
	_ = s.Store.SetPending(false) // at worst, one reload too many after a restart
	return nil
}

// start serves the last good config, without waiting for the cluster or a check.
func (s *slowPath) start(ctx context.Context) result {
	doc, _ := s.load()
	if !s.isOurs(doc) {
		return result{}
	}
	s.refreshCerts(doc)
	if err := s.loadFiles(ctx, doc); err != nil {
		return s.failed(ctx, ReloadFailed, TopicProcess, fmt.Sprintf("the last good config cannot be served: %v", err))
	}
	s.Monitor.Changed(Change{Kind: Started})
	return result{loaded: doc}
}

// reloadFiles only logs a failure, since the operator who asked is there to read it.
func (s *slowPath) reloadFiles(ctx context.Context, reason string) result {
	doc, err := s.loadChecked(ctx)
	if err == nil {
		s.Monitor.Reloading(reason, nil, doc)
		s.refreshCerts(doc)
		err = s.loadFiles(ctx, doc)
	}
	if err != nil {
		s.Log.Errorf("the config on disk is not reloaded: %v", err)
		return result{}
	}
	s.Monitor.Changed(Change{Kind: Reloaded, Reason: reason})
	return result{loaded: doc}
}

func (s *slowPath) loadChecked(ctx context.Context) (*conf.Document, error) {
	doc, err := s.load()
	if err != nil {
		return nil, err
	}
	if !s.isUp() && !s.isOurs(doc) {
		return nil, errors.New("HAProxy is not running, and we did not write this config")
	}
	if s.Check == nil {
		return doc, nil
	}
	alerts, err := s.Check(ctx, doc)
	if len(alerts) > 0 {
		err = &process.Refusal{Alerts: alerts}
	}
	return doc, err
}
