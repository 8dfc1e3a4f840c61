package rig

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A Load is clients that repeat a request until they are stopped.
type Load struct {
	t       testing.TB
	judge   func(Response, error) error
	stop    func()
	clients sync.WaitGroup
	sent    atomic.Int64
	failed  atomic.Int64
	first   atomic.Pointer[error]
}

// Load starts clients, half of them with keep-alive, and waits for their first
// answers. They send POSTs, which Go does not repeat behind our back when a
// connection closes. They end with Stop, with the test, or after half an hour.
func (r Request) Load(clients int) *Load {
	r.t.Helper()
	return r.load(clients, func(response Response, err error) error {
		if err == nil && response.Status != http.StatusOK {
			return fmt.Errorf("%s: status %d", r, response.Status)
		}
		return err
	})
}

// OnlyFrom is like Load with two clients, for an app that may be away at times.
// Only an answer from another app counts as a failure.
func (r Request) OnlyFrom(appID string) *Load {
	r.t.Helper()
	return r.load(2, func(response Response, _ error) error {
		if from := response.Echo.AppID; from != "" && from != appID {
			return fmt.Errorf("%s: answered by %s, not by %s", r, from, appID)
		}
		return nil
	})
}

func (r Request) load(clients int, judge func(Response, error) error) *Load {
	r.t.Helper()
	done := make(chan struct{})
	l := &Load{t: r.t, judge: judge, stop: sync.OnceFunc(func() { close(done) })}
	limit := time.AfterFunc(30*time.Minute, l.stop)
	r.t.Cleanup(func() {
		limit.Stop()
		l.stop()
		l.clients.Wait()
	})
	for i := range clients {
		l.clients.Go(func() { l.run(r, r.transport(i%2 == 0), done) })
	}
	l.Progress()
	return l
}

// keepAliveTimeout is when the default head closes an idle connection.
const keepAliveTimeout = time.Second

// run never repeats a request, so every failure counts.
func (l *Load) run(r Request, transport *http.Transport, done <-chan struct{}) {
	defer transport.CloseIdleConnections()
	pace := time.NewTicker(4 * time.Millisecond) // leaves the machine to the tests beside this one
	defer pace.Stop()
	for lastSent := time.Now(); ; {
		select {
		case <-done:
			return
		case <-pace.C:
		}
		// A busy machine can hold a client up until HAProxy closes its idle connection.
		// We cannot know when HAProxy sent its last answer, only that it was after we asked.
		if time.Since(lastSent) > keepAliveTimeout/4 {
			transport.CloseIdleConnections()
		}
		lastSent = time.Now()
		if err := l.judge(r.send(transport, http.MethodPost)); err != nil {
			err = fmt.Errorf("sent at %s, after %s: %w", lastSent.Format("15:04:05.000"), time.Since(lastSent), err)
			l.failed.Add(1)
			l.first.CompareAndSwap(nil, &err)
		}
		l.sent.Add(1)
	}
}

// Progress waits until some more requests have been answered.
func (l *Load) Progress() {
	l.t.Helper()
	goal := l.sent.Load() + 20
	testbed.Eventually(l.t, func() error {
		if l.sent.Load() < goal {
			return errors.New("the load makes no progress")
		}
		return nil
	})
}

// Stop ends the load after some more requests, and fails the test if any request failed.
// It returns how many were sent.
func (l *Load) Stop() int {
	l.t.Helper()
	l.Progress()
	l.stop()
	l.clients.Wait()
	if first := l.first.Load(); first != nil {
		l.t.Errorf("%d of %d requests failed, the first %v", l.failed.Load(), l.sent.Load(), *first)
	}
	return int(l.sent.Load())
}
