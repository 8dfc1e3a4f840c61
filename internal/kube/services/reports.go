package services

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/marathonlb/marathon-lb/internal/kube/runner"
)

// reannounce brings back the Event of a problem that lasts. Kubernetes deletes Events after an hour.
const reannounce = 10 * time.Minute

// A reporter logs problems, and puts them on their Service as Events. It has a queue of its
// own, so that a slow write to the API server holds up no change of pods.
type reporter struct {
	env   *runner.Env
	queue *runner.Queue

	mu    sync.Mutex
	byKey map[string]report
}

type report struct {
	service  corev1.ObjectReference
	problems []error
}

func newReporter(env *runner.Env) *reporter {
	return &reporter{env: env, queue: env.NewQueue(), byKey: map[string]report{}}
}

func (r *reporter) run(ctx context.Context) { _ = r.queue.Run(ctx, 1, r.announce) } // only a dry run has an error

// set replaces the problems of a Service, which may be nil if there are none.
func (r *reporter) set(key string, s *service, problems []error) {
	named := make([]error, len(problems))
	for i, problem := range problems {
		named[i] = fmt.Errorf("service %s: %w", key, problem)
	}
	r.env.Report(key, named...)

	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.byKey[key]
	if len(problems) == 0 {
		delete(r.byKey, key)
	} else {
		r.byKey[key] = report{s.reference, problems}
	}
	sameText := func(a, b error) bool { return a.Error() == b.Error() }
	if before.service != r.byKey[key].service || !slices.EqualFunc(before.problems, problems, sameText) {
		r.queue.Add(key)
	}
}

func (r *reporter) announce(ctx context.Context, key string) error {
	r.mu.Lock()
	found, lasts := r.byKey[key]
	r.mu.Unlock()
	if lasts {
		r.queue.AddAfter(key, reannounce)
	}
	err := r.env.Announce(ctx, found.service, 0, found.problems)
	if err == nil {
		r.env.Report("events of " + key)
		return nil
	}
	if err = fmt.Errorf("service %s: %w", key, err); errors.Is(err, runner.ErrNoEvents) {
		r.env.Report("events of "+key, err)
		return nil
	}
	return err
}
