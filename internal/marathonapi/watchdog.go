package marathonapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// ErrSilent marks a host that kept the connection open and sent nothing.
var ErrSilent = errors.New("nothing received")

// A watchdog cancels a request when one wait for bytes lasts too long. It runs
// only while we wait, so a slow reader is never taken for a silent host.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	limit  time.Duration
	timer  *time.Timer
}

// newWatchdog returns a disarmed watchdog for one request.
func newWatchdog(ctx context.Context) *watchdog {
	w := &watchdog{limit: timeoutsOf(ctx).Reply}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	return w
}

func (w *watchdog) arm() {
	limit := w.limit
	w.timer = time.AfterFunc(limit, func() { w.cancel(fmt.Errorf("%w for %v", ErrSilent, limit.Round(time.Second))) })
}

func (w *watchdog) disarm() { w.timer.Stop() }

// explain replaces the error of a cancelled request with the reason.
func (w *watchdog) explain(err error) error {
	if cause := context.Cause(w.ctx); cause != nil {
		return cause
	}
	return err
}

func (w *watchdog) close() { w.cancel(nil) }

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
