package apply

import (
	"cmp"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	// transientRetry is the wait after a check or a write could not be done.
	transientRetry = 2 * time.Second
	// recheckInterval is the wait after a refusal. The config may lack only a file
	// or a name that comes back.
	recheckInterval = time.Minute
	// writeGap is the least time between two writes that only bring servers up to date.
	writeGap = 3 * time.Second
	// An HAProxy that ran for steadyAfter before it died is restarted at once.
	steadyAfter = 30 * time.Second
)

var restartBackoff = schedule.Backoff{First: 100 * time.Millisecond, Max: 5 * time.Second}

// record brings the state up to date with an input. If there is an outcome to
// report, it returns that action, and otherwise nil.
func (p policy) record(s *state, in input) action {
	s.recordProcess(in)
	report := p.recordResult(s, in)
	if in.progress != nil {
		s.recordProgress(*in.progress)
	}
	s.goal.reloadFiles = s.goal.reloadFiles || in.reloadFiles
	s.goal.certsChanged = s.goal.certsChanged || in.certsChanged
	if in.rewrite != "" {
		s.goal.rewrite, s.disk.holds, s.request.replacedByEdit = in.rewrite, nil, nil
	}
	return report
}

func (s *state) recordProcess(in input) {
	restart := &s.haproxy.restart
	switch {
	case s.haproxy.up && !in.up:
		if in.now.Sub(restart.startedAt) > steadyAfter {
			restart.failures = 0
		}
		restart.postpone(in.now)
		s.newEpoch()
	case !s.haproxy.up && in.up:
		restart.startedAt = in.now
	}
	s.haproxy.up = in.up
}

// postpone ends a round of starts, and sets the time of the next.
func (r *restart) postpone(now time.Time) {
	r.round, r.at = filesUntried, now.Add(restartBackoff.After(r.failures))
	r.failures++
}

// newEpoch discards what the fast path has told us so far, and has it tell again.
func (s *state) newEpoch() {
	s.request.epoch++
	s.goal.fresh = false
}

func (p policy) recordResult(s *state, in input) action {
	switch s.phase {
	case checking:
		if in.failure != nil {
			return p.fail(s, *in.failure, in.now)
		}
	case reloading:
		s.newEpoch()
		return p.recordReload(s, in)
	case updatingCerts:
		s.recordCerts(in.certReload)
	case writing:
		return s.recordWrite(in)
	case reporting:
		s.newEpoch() // the caller may have set another config in answer
	case starting:
		s.recordStart(in)
	case reloadingFiles:
		if s.newEpoch(); in.loaded != nil {
			s.recordLoad(in.loaded)
		} else if s.applied != nil && s.haproxy.running == s.applied.Document { // no edit is running
			s.request.replacedByEdit = nil
		}
	}
	return nil
}

func (p policy) recordReload(s *state, in input) action {
	if in.failure != nil && (in.failure.Result == WriteFailed || in.failure.Result == Refused) { // HAProxy cannot have loaded it
		s.disk.holds = nil
		return p.fail(s, *in.failure, in.now)
	}
	s.endRoundIfDown(in.now)
	if in.failure != nil {
		s.haproxy.burst = burst{1, in.now} // it has left no worker behind, and its retries have their own pace
		s.disk.holds, s.disk.unconfirmed = s.attempt.doc, true
		return p.fail(s, *in.failure, in.now)
	}
	if s.haproxy.running != nil { // otherwise this was the start
		s.haproxy.burst = burst{s.haproxy.burst.reloads + 1, in.now}
	}
	s.recordLoad(s.attempt.doc)
	s.haproxy.certs.version, s.goal.changedAt = s.attempt.desired.CertVersion, time.Time{}
	return s.markApplied(s.attempt.desired)
}

func (s *state) recordCerts(reload string) {
	s.haproxy.certs.lists, s.haproxy.certReload = conf.CertLists(s.attempt.doc), reload
	if desired := s.attempt.desired; desired != nil {
		s.haproxy.certs.version = desired.CertVersion
	} else { // the running config is the only one to reload
		s.goal.rewrite = cmp.Or(s.goal.rewrite, reload)
	}
	s.disk.holds = nil // the files may have to name a last good copy now, or no longer
	s.newEpoch()
}

func (s *state) recordLoad(doc *conf.Document) {
	s.haproxy.running, s.disk, s.goal.rewrite = doc, diskState{holds: doc}, ""
	s.haproxy.certs.lists, s.haproxy.certReload = conf.CertLists(doc), ""
}

// endRoundIfDown schedules the next restart if HAProxy is still down.
func (s *state) endRoundIfDown(now time.Time) {
	if restart := &s.haproxy.restart; !s.haproxy.up && restart.round != filesUntried {
		restart.postpone(now)
	}
}

func (s *state) recordWrite(in input) action {
	if in.failure != nil {
		s.disk.retryAt = in.now.Add(transientRetry)
		if s.goal.desired == nil {
			return nil
		}
		return report{s.goal.desired, *in.failure}
	}
	if s.disk.holds != nil {
		s.disk.gapEnd = in.now.Add(writeGap)
	}
	s.disk.holds = s.attempt.doc
	if desired := s.attempt.desired; desired != nil && desired != s.applied {
		return s.markApplied(desired)
	}
	return nil
}

func (s *state) recordStart(in input) {
	restart := &s.haproxy.restart
	restart.round = filesMissing
	switch {
	case in.loaded != nil:
		s.newEpoch()
		s.recordLoad(in.loaded)
		s.endRoundIfDown(in.now) // it may have died again already
	case in.failure != nil, s.haproxy.running != nil:
		restart.round = filesFailed
		s.disk.holds = nil             // they may have been deleted or damaged
		s.request.replacedByEdit = nil // an edit that does not load must not keep our own config out
	}
}

func (s *state) recordProgress(p progress) {
	g := &s.goal
	if p.desired != g.desired && s.isStuck() { // the time spent on a config that failed is not this one's delay
		g.changedAt = time.Time{}
	}
	g.desired, g.reload, g.urgent, g.fresh = p.desired, p.reload, p.urgent, p.epoch == s.request.epoch
	g.running = p.running
	g.retry = g.retry || p.trigger.Retry
	if p.trigger.Resync {
		s.disk.holds = nil // someone may have changed the files
	}
	if p.trigger.Resync || !p.desired.identical(s.request.replacedByEdit) {
		s.request.replacedByEdit = nil
	}
	if p.reload != "" {
		g.changedAt = schedule.Earliest(g.changedAt, p.trigger.ChangedAt)
	}
	if s.inSync() {
		g.changedAt, g.retry, s.lastFailure = time.Time{}, false, failure{}
	}
	// The files of someone else's HAProxy are left alone until it first runs a config of ours.
	if g.fresh && p.running != nil && (s.haproxy.running != nil || s.inSync()) {
		s.haproxy.running = p.running
	}
}

// isStuck reports whether the desired config has failed, and no other attempt is under way.
func (s *state) isStuck() bool {
	return s.lastFailure.result != "" && s.phase != checking && s.phase != pausing
}

func (s *state) markApplied(desired *Desired) action {
	s.applied, s.lastFailure = desired, failure{}
	return report{desired, Outcome{Result: Applied}}
}

// fail notes that the attempt has failed, and when to try again.
func (p policy) fail(s *state, outcome Outcome, now time.Time) action {
	last, desired := s.lastFailure, s.attempt.desired
	next := failure{result: outcome.Result, desired: desired, retryAt: now.Add(transientRetry)}
	if desired.identical(last.desired) {
		next.attempts = last.attempts
	}
	if last.failures > 0 && p.differOnlyInServers(last.desired, desired) {
		next.failures = last.failures
	}
	switch outcome.Result {
	case Refused, PortsBusy:
		next.retryAt = now.Add(recheckInterval)
	case ReloadFailed:
		next.attempts++
		next.failures++
		next.retryAt = now.Add(p.reloadRetry.After(next.failures))
		if p.maxRetries >= 0 && next.attempts > p.maxRetries && s.haproxy.up {
			next.result = GaveUp
		}
	}
	if s.applied == desired { // as after a death. Its success must be reported anew.
		s.applied = nil
	}
	s.lastFailure, outcome.Result, outcome.Attempts = next, next.result, next.attempts
	return report{desired, outcome}
}
