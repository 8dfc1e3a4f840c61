package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// A swap carries out a plan in a loop: poll, choose a step, take it.
type swap struct {
	*run
	plan  plan
	trial *trial
	// grow and shrink are the apps as last seen. shrink is nil once it is deleted.
	grow, shrink *app

	// stage is the last state seen, and since is when it began. Each change
	// restarts the --max-wait timer.
	stage stage
	since time.Time
	// failingSince is when the present series of failed calls began, or zero.
	failingSince time.Time
	// approved holds the ids of the tasks, or the app, that the hook and the user
	// have agreed to remove.
	approved map[string]bool
	// queued is the app, as it was, of a kill that may still wait in Marathon's queue.
	queued   *app
	progress progress
}

type stage struct {
	grow, shrink                   int
	growDeploying, shrinkDeploying bool
}

func (r *run) swap(ctx context.Context, p plan) error {
	s := &swap{
		run: r, plan: p, trial: newTrial(p, r.before, r.MaxWait),
		approved: map[string]bool{}, progress: progress{log: r.Log, seen: map[string]map[string]bool{}},
	}
	for {
		done, err := s.advance(ctx)
		if err = s.tolerate(ctx, err); err == nil && !done {
			err = schedule.Sleep(ctx, s.StepDelay)
		}
		if err != nil || done {
			return interruptedOr(ctx, err)
		}
	}
}

// A temporaryError is a failed call that may work later. A write is never
// simply sent again: the next poll shows whether it is still needed.
type temporaryError struct{ error }

func (s temporaryError) Unwrap() error { return s.error }

func markIfTemporary(err error) error {
	if err != nil && isTemporary(err) {
		return temporaryError{err}
	}
	return err
}

// tolerate logs and drops a temporary error, unless calls have been failing for
// longer than --max-wait.
func (s *swap) tolerate(ctx context.Context, err error) error {
	if !errors.As(err, new(temporaryError)) || ctx.Err() != nil || s.DryRun {
		s.failingSince = time.Time{}
		return err
	}
	if s.failingSince.IsZero() {
		s.failingSince = time.Now()
	} else if time.Since(s.failingSince) > s.MaxWait {
		return err
	}
	s.progress.warn(err.Error() + "; retrying")
	return nil
}

// advance takes at most one step, and reports whether the swap is over.
func (s *swap) advance(ctx context.Context) (done bool, err error) {
	for {
		v, err := s.poll(ctx)
		if err != nil {
			return false, err
		}
		next := s.next(v)
		s.progress.show(v, next)
		switch {
		case s.DryRun:
			s.Log.Info("this is a dry run, so nothing was changed")
			return true, nil
		case next.err != nil || next.wait != "":
			return false, next.err
		case !next.writes():
			s.progress.finish(v, s.plan)
			return true, nil
		case len(s.unapproved(next)) == 0:
			return s.take(ctx, v, next)
		}
		// The hook and the user can take long, so the step is taken only if a new
		// poll still calls for it.
		if err := s.approve(ctx, next); err != nil {
			return false, err
		}
		if v.noPIDs {
			return false, nil // pause first: old workers that we cannot see get no other time to finish
		}
	}
}

// next chooses the step. Nothing is written while a kill may be queued: Marathon counts
// its tasks on arrival, so a repeat would scale down twice and kill tasks that have not drained.
func (s *swap) next(v view) step {
	if s.queued == nil {
		return s.plan.next(v)
	}
	if now := s.current(s.queued.id()); now == nil || now.instances() < s.queued.instances() {
		s.queued = nil
		return s.plan.next(v)
	}
	if v.overdue {
		return step{err: failf(statusScale, "after --max-wait, the scale down of %s has not shown and may still be queued; "+
			"go on only once Marathon takes other writes again, or has a new leader", s.queued.id())}
	}
	return step{wait: "the scale down of " + s.queued.id() + ", which may still be queued in Marathon"}
}

// current returns one of the two apps as last seen.
func (s *swap) current(id string) *app {
	if id == s.grow.id() {
		return s.grow
	}
	return s.shrink
}

func (s *swap) poll(ctx context.Context) (view, error) {
	began := time.Now()
	apps, err := s.cluster.colours(ctx)
	if err != nil {
		return view{}, markIfTemporary(err)
	}
	if err := s.findApps(apps); err != nil {
		return view{}, err
	}
	reports, err := s.readBalancers(ctx)
	if err != nil {
		return view{}, temporaryError{err}
	}
	v := s.trial.view(*s.grow, s.shrink, reports, time.Now())
	now := stage{v.grow.instances, v.shrink.instances, v.grow.deploying, v.shrink.deploying}
	if now != s.stage || s.since.IsZero() {
		s.stage, s.since = now, time.Now()
	}
	v.overdue = began.Sub(s.since) > s.MaxWait
	return v, nil
}

// findApps finds the plan's apps, and stops if someone else has changed the group.
func (s *swap) findApps(apps []app) error {
	s.grow, s.shrink = find(apps, s.plan.grow), find(apps, s.plan.shrink)
	switch {
	case len(apps) == 0:
		return temporaryError{failf(statusRead, "Marathon lists no app of %s", s.cluster.group)}
	case s.grow == nil:
		return fmt.Errorf("someone else has deleted or replaced %s", s.plan.grow.id())
	case len(apps) > 2 || len(apps) == 2 && s.shrink == nil:
		return fmt.Errorf("someone else has begun a deployment: the group has %s", ids(apps))
	}
	return nil
}

func (s *swap) unapproved(next step) []string {
	ids := slices.Clone(next.kill)
	if next.remove {
		ids = append(ids, s.shrink.id())
	}
	return slices.DeleteFunc(ids, func(id string) bool { return s.approved[id] })
}

func (s *swap) approve(ctx context.Context, next step) error {
	began, ids := time.Now(), s.unapproved(next)
	question := fmt.Sprintf("Delete %s?", s.shrink.id())
	if !next.remove {
		owner, other := s.shrink, s.grow
		if next.killFrom == s.grow.id() {
			owner, other = other, owner
		}
		if err := s.runHook(ctx, *owner, ids, *other); err != nil {
			return err
		}
		question = fmt.Sprintf("Kill %s of %s (%s)?", tasks(len(ids)), owner.id(), strings.Join(ids, ", "))
	}
	if err := s.ask(ctx, question); err != nil {
		return err
	}
	for _, id := range ids {
		s.approved[id] = true
	}
	s.since = s.since.Add(time.Since(began)) // this time does not count towards --max-wait
	return nil
}

func (s *swap) take(ctx context.Context, v view, next step) (done bool, err error) {
	if next.remove {
		if err := s.cluster.delete(ctx, v.shrink.id, next.abandon); err != nil {
			return false, markIfTemporary(err)
		}
		s.Log.Infof("deleted %s", v.shrink.id)
		if v.unserved {
			return false, nil // grow has yet to come back, and maybe to grow
		}
		s.progress.finish(v, s.plan)
		return true, nil
	}
	if len(next.kill) > 0 {
		if err := s.cluster.killAndScale(ctx, next.killFrom, next.kill); mayBeQueued(err) {
			s.queued, s.since = s.current(next.killFrom), time.Now()
			s.Log.Warn(err.Error())
			return false, nil
		} else if err != nil {
			return false, markIfTemporary(err)
		}
		s.Log.Infof("killed %s of %s: %s", tasks(len(next.kill)), next.killFrom, strings.Join(next.kill, ", "))
		ctx = context.WithoutCancel(ctx) // an interruption should not leave the roles flipped
	}
	if next.scaleTo > 0 {
		if err := s.cluster.scale(ctx, v.grow.id, next.scaleTo); err != nil {
			return false, markIfTemporary(err)
		}
		s.Log.Infof("scaled %s to %s", v.grow.id, tasks(next.scaleTo))
	}
	return false, nil
}
