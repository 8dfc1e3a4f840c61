package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// minReloadRetry keeps a retry interval of 0 from spinning.
const minReloadRetry = 100 * time.Millisecond

// The slowPath does all that takes time. It gathers an input, asks policy.next what
// to do, does that, and starts over.
type slowPath struct {
	*shared
	policy policy
	state  state
	certs  workerCerts
}

func newSlowPath(s *shared, onDisk *conf.Document) *slowPath {
	retry := s.ReloadRetry
	retry.First, retry.Max = max(retry.First, minReloadRetry), max(retry.Max, minReloadRetry)
	slow := &slowPath{shared: s, state: state{phase: idle}, policy: policy{
		version: s.Version, ours: s.child != nil, checks: s.Check != nil, runtimeAPI: s.RuntimeAPI,
		reloadGap: s.ReloadGap, reloadRetry: retry, maxRetries: s.MaxRetries,
	}}
	if s.child == nil {
		slow.state.haproxy.up, slow.state.disk.unconfirmed = true, s.Store.Pending()
		slow.inheritCerts(onDisk)
	} else if s.isOurs(onDisk) {
		slow.state.haproxy.running, slow.state.haproxy.restart.newsDueAt = onDisk, time.Now().Add(s.FirstConfigWait)
		if !s.Store.Pending() {
			slow.state.disk.holds = onDisk
		}
	}
	return slow
}

// run returns the result of its last action once ctx ends.
func (s *slowPath) run(ctx context.Context) (last result) {
	for ctx.Err() == nil {
		in := s.gather(last)
		before := s.state
		var act action
		s.state, act = s.policy.next(before, in)
		s.announce(before, in)
		s.unwritten.Store(s.policy.unwritten(&s.state, in.now))
		last = s.do(ctx, act)
	}
	return last
}

// flush leaves files that a restart can use. Call it when the other goroutines have ended.
func (s *slowPath) flush(last result) {
	s.policy.record(&s.state, s.gather(last))
	if s.state.haproxy.running != nil && s.RuntimeAPI && s.Servers.Running() != nil {
		s.state.haproxy.running = s.Servers.Running() // the fast path may have had no time to tell us
	}
	if s.policy.filesLag(&s.state) {
		s.write(s.state.haproxy.running)
	}
}

func (s *slowPath) gather(last result) input {
	return input{now: time.Now(), up: s.isUp(), slowNews: s.toSlow.Take(), result: last}
}

// announce tells the others what a step of the state machine has changed.
func (s *slowPath) announce(before state, in input) {
	if up := s.state.haproxy.up; up != before.haproxy.up {
		if up {
			s.Monitor.ClearError(TopicProcess, runningAgain)
		} else {
			s.Servers.SetRunning(nil)
		}
		s.Monitor.SetServing(up)
	}
	if request := s.state.request; request != before.request {
		s.toFast.Put(func(news *fastNews) { news.request = &request })
	}
	// A start is compared too, since the worker before may have died during a comparison and left its error.
	hasNewWorker := before.phase == reloading && in.failure == nil || before.phase == starting && in.loaded != nil
	if in.progress != nil && in.progress.trigger.Resync || hasNewWorker {
		s.toUpkeep.Put(func(news *upkeepNews) { news.reconcile = true })
	}
}

func (s *slowPath) do(ctx context.Context, act action) result {
	switch act := act.(type) {
	case check:
		return s.checkUnlessItDies(ctx, act)
	case reload:
		return s.reload(ctx, act)
	case updateCerts:
		return s.updateCerts(ctx, act.running)
	case write:
		return s.write(act.doc)
	case start:
		return s.start(ctx)
	case reloadFiles:
		return s.reloadFiles(ctx, act.reason)
	case report:
		s.report(ctx, act)
	case wait:
		s.wait(ctx, act.until)
	}
	return result{}
}

func (s *slowPath) report(ctx context.Context, r report) {
	r.desired.Report(ctx, r.Outcome)
	if r.Result == Applied {
		s.Monitor.ClearError(TopicCheck, validAgain)
		s.Monitor.ClearError(TopicReload, "HAProxy has loaded the config")
	}
}

func (s *slowPath) wait(ctx context.Context, until time.Time) {
	select {
	case <-ctx.Done():
	case <-s.toSlow.Ready():
	case <-schedule.At(until):
	case err := <-s.exited():
		s.noteDeath(err)
	}
}

// exited delivers the deaths of an HAProxy of ours, and nothing for someone else's.
func (s *slowPath) exited() <-chan error {
	if s.child == nil {
		return nil
	}
	return s.child.Exited()
}

const runningAgain = "HAProxy is running again"

// noteDeath only tells the monitor. The state machine learns of it from input.up.
func (s *slowPath) noteDeath(err error) {
	s.Monitor.SetError(TopicProcess, fmt.Sprintf("HAProxy has died: %v", err))
	if s.isUp() { // it was restarted before this news came
		s.Monitor.ClearError(TopicProcess, runningAgain)
	}
}
