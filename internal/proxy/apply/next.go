package apply

import (
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// A policy holds the settings that the slow path's decisions depend on. Its methods
// are pure: they touch no clock, disk or socket.
type policy struct {
	version conf.Version
	// ours is set if we run HAProxy, and checks if there is a Check.
	ours, checks, runtimeAPI bool
	reloadGap, reloadRetry   schedule.Backoff
	maxRetries               int
}

// next is the slow path's state machine. It takes in an input, and says what to do.
func (p policy) next(s state, in input) (state, action) {
	act := p.record(&s, in)
	switch {
	case act != nil:
	case s.phase == checking:
		act = p.beginReload(&s, in.partlyChecked)
	default:
		act = p.decide(&s, in.now)
	}
	s.phase = act.phase()
	return s, act
}

// decide picks the most urgent work.
func (p policy) decide(s *state, now time.Time) action {
	restart := &s.haproxy.restart
	isDown := !s.haproxy.up
	switch {
	case s.goal.reloadFiles && s.disk.holds != nil && p.mustWrite(s, now): // or tasks that have died would come back
		return beginWrite(s)
	case s.goal.reloadFiles:
		return beginReloadFiles(s)
	case isDown && now.Before(restart.at):
		return wait{down, restart.at}
	case isDown && s.goal.desired == nil && now.Before(restart.newsDueAt):
		return wait{down, restart.newsDueAt}
	case isDown && restart.round == filesUntried:
		p.updateServersForStart(s)
		if p.mustWrite(s, now) {
			return beginWrite(s)
		}
		return start{}
	case s.certsAreDue(): // also if a reload follows, since that may be refused or have to wait
		s.attempt = attempt{desired: s.goal.desired, doc: s.goal.running}
		return updateCerts{s.goal.running}
	case s.goal.certsChanged && !isDown && s.haproxy.running != nil:
		s.goal.certsChanged, s.attempt = false, attempt{doc: s.haproxy.running}
		return updateCerts{s.haproxy.running}
	}

	resting := wait{in: idle}
	if reason := s.reloadReason(); reason != "" {
		var mustWait bool
		if resting, mustWait = p.reloadWait(s, now); !mustWait {
			return p.beginAttempt(s, reason, now)
		}
	}
	switch {
	case p.mustWrite(s, now):
		return beginWrite(s)
	case s.goal.rewrite != "" && !isDown && !p.filesLag(s):
		reason := s.goal.rewrite
		s.goal.rewrite = ""
		return reloadFiles{reason}
	case s.inSync() && s.applied != s.goal.desired:
		return s.markApplied(s.goal.desired)
	case isDown && restart.round == filesFailed && (s.goal.fresh || s.goal.desired == nil):
		restart.postpone(now)
		return wait{down, restart.at}
	case isDown:
		resting.in = down
	}
	if p.filesLag(s) {
		resting.until = schedule.Earliest(resting.until, p.writeAt(s))
	}
	return resting
}

// reloadReason says why the desired config needs a reload. It is empty if it
// needs none, and also while the fast path has yet to tell.
func (s *state) reloadReason() string {
	switch desired := s.goal.desired; {
	case !s.goal.fresh || s.request.replacedByEdit != nil:
		return ""
	case s.goal.reload != "":
		return s.goal.reload
	case !s.haproxy.up:
		return "HAProxy is not running"
	case s.disk.unconfirmed:
		return "the last reload was not confirmed"
	case s.certsAreDue():
		return certChanged // until updateCerts knows better
	case s.haproxy.certReload != "":
		return s.haproxy.certReload
	case desired.Incomplete:
		return "the config is incomplete"
	}
	return ""
}

// certsAreDue reports whether HAProxy's certificates have to be compared with the files.
func (s *state) certsAreDue() bool {
	g := &s.goal
	return g.fresh && g.running != nil && s.haproxy.up && s.request.replacedByEdit == nil &&
		s.haproxy.certs != certState{g.desired.CertVersion, conf.CertLists(g.running)}
}

// inSync reports whether HAProxy runs the desired config.
func (s *state) inSync() bool {
	return s.goal.fresh && s.request.replacedByEdit == nil && s.reloadReason() == ""
}

// reloadWait says whether a needed reload has to wait, and for what.
func (p policy) reloadWait(s *state, now time.Time) (wait, bool) {
	desired, last := s.goal.desired, s.lastFailure
	failedReload := last.result == ReloadFailed || last.result == GaveUp
	switch {
	case last.result == "", s.goal.retry:
	case failedReload && !s.haproxy.up: // the rounds of restart set the pace
	case last.result == GaveUp:
		if desired.identical(last.desired) {
			return wait{in: gaveUp}, true
		}
	case !now.Before(last.retryAt), !p.differOnlyInServers(last.desired, desired):
	case last.result == Refused, last.result == PortsBusy:
		return wait{blocked, last.retryAt}, true
	// Without the Runtime API only a reload can change servers, so new ones are worth another.
	case !failedReload || p.runtimeAPI || desired.identical(last.desired):
		return wait{waitingToRetry, last.retryAt}, true
	}
	if end := s.haproxy.burst.gapEnd(p.reloadGap, s.goal.urgent); s.haproxy.up && now.Before(end) {
		return wait{pausing, end}, true
	}
	return wait{}, false
}

// differOnlyInServers reports whether two configs differ at most in servers that
// can change at run time. Such a change cannot fix a config that was refused or failed to load.
func (p policy) differOnlyInServers(earlier, later *Desired) bool {
	return earlier != nil && earlier.CertVersion == later.CertVersion && earlier.Incomplete == later.Incomplete &&
		plan.Diff(earlier.Document, later.Document, p.version).Reload == ""
}

// filesLag reports whether the files should be rewritten with the running config.
// Someone else's HAProxy may yet load an unconfirmed config, so that one stays on disk.
func (p policy) filesLag(s *state) bool {
	running := s.haproxy.running
	return running != nil && running != s.disk.holds && s.request.replacedByEdit == nil && (p.ours || !s.disk.unconfirmed)
}

func (p policy) mustWrite(s *state, now time.Time) bool {
	return p.filesLag(s) && !now.Before(p.writeAt(s))
}

// writeAt is when files that lag may be written. They wait for the gap only if they lack
// nothing but changes made over the socket, and nothing can load them before we write them.
// Someone else's HAProxy can be restarted at any time.
func (p policy) writeAt(s *state) time.Time {
	mayWait := p.ours && s.haproxy.up && s.disk.holds != nil && !s.disk.unconfirmed && !s.goal.reloadFiles && s.goal.rewrite == ""
	if mayWait && s.disk.gapEnd.After(s.disk.retryAt) {
		return s.disk.gapEnd
	}
	return s.disk.retryAt
}

// unwritten returns the running config if only the gap keeps it out of the files, or else nil.
func (p policy) unwritten(s *state, now time.Time) *conf.Document {
	if p.filesLag(s) && !p.mustWrite(s, now) && !now.Before(s.disk.retryAt) {
		return s.haproxy.running
	}
	return nil
}

func beginWrite(s *state) action {
	s.attempt = attempt{doc: s.haproxy.running}
	if s.inSync() {
		s.attempt.desired = s.goal.desired
	}
	return write{s.attempt}
}

func (p policy) beginAttempt(s *state, reason string, now time.Time) action {
	desired := s.goal.desired
	if s.goal.retry {
		s.goal.retry, s.lastFailure = false, failure{}
	}
	s.attempt, s.haproxy.burst = attempt{desired, desired.Document, reason}, s.haproxy.burst.at(now, p.reloadGap)
	switch {
	case desired.Incomplete:
		return p.fail(s, Outcome{Result: Refused}, now)
	case p.checks:
		return check{s.attempt, p.trusted(s)}
	}
	return p.beginReload(s, false)
}

// trusted returns the running config if what it shares with the next one needs no check, or else nil.
// Only with an HAProxy of ours do we know that a failed reload does no harm, and that
// nothing else loads the files meanwhile.
func (p policy) trusted(s *state) *conf.Document {
	if p.ours && s.haproxy.up && !s.disk.unconfirmed && s.lastFailure.result == "" {
		return s.haproxy.running
	}
	return nil
}

// beginReload loads the config of the attempt, with the server changes that have come
// since it began. Otherwise the new worker would start with tasks that have died.
func (p policy) beginReload(s *state, partlyChecked bool) action {
	if latest := s.goal.desired; latest != s.attempt.desired && !latest.Incomplete {
		s.attempt.doc = p.diff(s.attempt.doc, latest).After
	}
	isRetry := s.lastFailure.failures > 0 && p.differOnlyInServers(s.lastFailure.desired, s.attempt.desired)
	return reload{s.attempt, s.goal.changedAt, isRetry, partlyChecked}
}

// updateServersForStart keeps HAProxy from starting with tasks that died while it was down.
func (p policy) updateServersForStart(s *state) {
	latest := s.goal.desired
	if s.haproxy.running == nil || latest == nil || latest.Incomplete || s.request.replacedByEdit != nil {
		return
	}
	if way := p.diff(s.haproxy.running, latest); len(way.Ops) > 0 {
		s.haproxy.running = way.After
	}
}

func (p policy) diff(from *conf.Document, to *Desired) plan.Plan {
	return plan.DiffWith(from, to.Document, plan.Options{Version: p.version, FateOf: to.FateOf})
}

func beginReloadFiles(s *state) action {
	s.goal.reloadFiles = false
	// Files that merely lag behind HAProxy, as on a full disk, hold no edit.
	if s.applied != nil && s.disk.holds == s.applied.Document {
		s.request.replacedByEdit = s.applied
	}
	return reloadFiles{"asked to reload the config on disk"}
}
