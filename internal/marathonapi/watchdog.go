package marathonapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	maxReplyTimeout = time.Minute
	maxSlowURLs     = 256
)

// ErrSilent marks a host that kept the connection open and sent nothing.
var ErrSilent = errors.New("nothing received")

// slowURLs remembers the URLs that were slow, so that a busy leader gets the
// time it needs. It goes by URL, or a quick small call would cut short the next
// big one.
type slowURLs struct {
	timeouts *lru.Cache[string, time.Duration]
}

func newSlowURLs() slowURLs {
	slow, _ := lru.New[string, time.Duration](maxSlowURLs) // fails only for a size below 1
	return slowURLs{slow}
}

// watch returns a disarmed watchdog for one request to url.
func (s slowURLs) watch(ctx context.Context, url string) *watchdog {
	limit, _ := s.timeouts.Get(url)
	least := timeoutsOf(ctx).Reply
	w := &watchdog{limit: max(limit, least)}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.report = func(longest time.Duration) {
		if next := min(2*longest, maxReplyTimeout); next > least {
			s.timeouts.Add(url, next)
		} else if ctx.Err() == nil {
			s.timeouts.Remove(url)
		}
	}
	return w
}

// A watchdog cancels a request when one wait for bytes lasts too long. It runs
// only while we wait, so a slow reader is never taken for a silent host.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	limit  time.Duration
	report func(longest time.Duration) // may be nil

	timer   *time.Timer
	armedAt time.Time
	longest time.Duration
}

func (w *watchdog) arm() {
	limit := w.limit
	w.armedAt = time.Now()
	w.timer = time.AfterFunc(limit, func() { w.cancel(fmt.Errorf("%w for %v", ErrSilent, limit.Round(time.Second))) })
}

func (w *watchdog) disarm() {
	w.timer.Stop()
	w.longest = max(w.longest, time.Since(w.armedAt))
}

// expectEvery sets a fixed limit for the rest of the request, whose waits then
// say nothing about how slow the host is.
func (w *watchdog) expectEvery(limit time.Duration) {
	w.report(w.longest)
	w.limit, w.report = limit, nil
}

// explain replaces the error of a cancelled request with the reason.
func (w *watchdog) explain(err error) error {
	if cause := context.Cause(w.ctx); cause != nil {
		return cause
	}
	return err
}

func (w *watchdog) close() {
	if w.report != nil {
		w.report(w.longest)
	}
	w.cancel(nil)
}

// A reply is a response whose body is read under a watchdog.
type reply struct {
	resp  *http.Response
	watch *watchdog
}

func (r *reply) Read(p []byte) (int, error) {
	r.watch.arm()
	n, err := r.resp.Body.Read(p)
	r.watch.disarm()
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.watch.explain(err)
	}
	return n, err
}

func (r *reply) Close() error {
	defer r.watch.close()
	return r.resp.Body.Close()
}
