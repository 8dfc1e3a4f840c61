package runner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// Reconcile brings the object with this key to its desired state. An error
// should name the object; it is logged, and the key is tried again.
type Reconcile func(ctx context.Context, key string) error

// A Queue holds the keys that need work, each once, and gives a key to one worker
// at a time.
type Queue struct {
	env   *Env
	items workqueue.TypedRateLimitingInterface[string]
}

// NewQueue returns a queue, which the caller must close.
func (e *Env) NewQueue() *Queue {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, lastRetry)
	return &Queue{e, workqueue.NewTypedRateLimitingQueue(backoff)}
}

// Add asks for a key to be reconciled.
func (q *Queue) Add(key string) { q.items.Add(key) }

// AddAfter asks for a key to be reconciled after a while. Of several such
// requests, the earliest counts.
func (q *Queue) AddAfter(key string, d time.Duration) { q.items.AddAfter(key, d) }

// Close stops the queue.
func (q *Queue) Close() { q.items.ShutDown() }

// Run works on keys until the context ends. A dry run takes just the keys that
// are waiting, once each.
func (q *Queue) Run(ctx context.Context, workers int, reconcile Reconcile) error {
	if q.env.Dry {
		return q.once(ctx, reconcile)
	}
	defer context.AfterFunc(ctx, q.Close)()
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for key, closed := q.items.Get(); !closed && ctx.Err() == nil; key, closed = q.items.Get() {
				q.work(ctx, key, reconcile)
			}
		})
	}
	running.Wait()
	return nil
}

func (q *Queue) work(ctx context.Context, key string, reconcile Reconcile) {
	defer q.items.Done(key)
	start := time.Now()
	err := attempt(ctx, key, reconcile)
	q.env.metrics.duration.Observe(time.Since(start).Seconds())
	switch {
	case err == nil:
		q.items.Forget(key)
	case ctx.Err() == nil:
		q.env.Failed(err)
		q.items.AddRateLimited(key)
	}
}

func (q *Queue) once(ctx context.Context, reconcile Reconcile) error {
	keys := make([]string, q.items.Len())
	for i := range keys {
		keys[i], _ = q.items.Get()
	}
	slices.Sort(keys)
	var errs []error
	for _, key := range keys {
		errs = append(errs, attempt(ctx, key, reconcile))
	}
	return errors.Join(errs...)
}

// attempt turns a panic into an error, so that it affects only one key.
func attempt(ctx context.Context, key string, reconcile Reconcile) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: panic: %v\n%s", key, cause, debug.Stack())
		}
	}()
	return reconcile(ctx, key)
}
