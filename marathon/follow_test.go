package marathon

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/marathonlb/marathon-lb/internal/marathonapi"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// An attempt is one step of a scripted connection, and what follow should do before it.
type attempt struct {
	host    int
	wait    time.Duration // jitter may take up to half of it
	refused bool
	lasts   time.Duration
	end     error
}

type script struct {
	t        *testing.T
	attempts []attempt
	idleFrom time.Time
	cancel   func()
}

func (*script) NumHosts() int  { return 2 }
func (*script) URL(int) string { return "" }

func (s *script) Stream(ctx context.Context, host int, _ string) (io.ReadCloser, error) {
	if len(s.attempts) == 0 {
		s.cancel()
		return nil, ctx.Err()
	}
	a := s.attempts[0]
	s.attempts = s.attempts[1:]
	if waited, most := time.Since(s.idleFrom), a.wait; host != a.host || waited > most || waited < most/2 {
		s.t.Errorf("tried host %d after %v, want %+v", host, waited, a)
	}
	s.idleFrom = time.Now().Add(a.lasts)
	if a.refused {
		return nil, errors.New("refused")
	}
	r, w := io.Pipe()
	time.AfterFunc(a.lasts, func() { w.CloseWithError(a.end) })
	return r, nil
}

func TestBackoffGrowsByRoundAndResetsAfterAHealthyStream(t *testing.T) {
	const ms = time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		s := &script{t: t, cancel: cancel, idleFrom: time.Now(), attempts: []attempt{
			{host: 0, refused: true},
			{host: 1, wait: 100 * ms, refused: true},
			{host: 0, wait: 100 * ms, refused: true},
			{host: 1, wait: 100 * ms, refused: true},
			{host: 0, wait: 200 * ms}, // a stream that closes at once has failed too
			{host: 1, wait: 100 * ms},
			{host: 0, wait: 400 * ms, refused: true},
			{host: 1, wait: 100 * ms, refused: true},
			{host: 0, wait: 450 * ms, refused: true},
			{host: 1, wait: 100 * ms, lasts: time.Minute},
			{host: 1, wait: 100 * ms, lasts: time.Minute, end: marathonapi.ErrSilent},
			{host: 0, wait: 100 * ms, refused: true},
			{host: 1, wait: 100 * ms, refused: true},
			{host: 0, wait: 100 * ms, refused: true},
		}}
		counts := map[EventKind]int{}
		follow(ctx, s, 450*ms, nil, func(e Event) {
			counts[e.Kind]++
			wantEqual(t, e.Err != nil, e.Kind == Disconnected)
		})
		wantEqual(t, counts, map[EventKind]int{Connected: 4, Disconnected: 14})
	})
}

func TestBackoffEndsWhenMarathonAnswersAgain(t *testing.T) {
	const ms = time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		s := &script{t: t, cancel: cancel, idleFrom: time.Now(), attempts: []attempt{
			{host: 0, refused: true},
			{host: 1, wait: 100 * ms, refused: true},
			{host: 0, wait: 100 * ms, refused: true},
			{host: 1, wait: 100 * ms, refused: true},
			{host: 0, refused: true}, // Marathon has recovered
			{host: 1, wait: 100 * ms, refused: true},
			{host: 0, wait: 100 * ms, refused: true},
		}}
		recovered := schedule.NewSignal()
		follow(ctx, s, time.Minute, recovered, func(Event) {
			if len(s.attempts) == 3 {
				recovered.Notify()
			}
		})
	})
}

func TestOnlyAListAfterAFailedOneCountsAsRecovery(t *testing.T) {
	var code atomic.Int32
	c := newClient(t, Options{Hosts: []string{serve(t, func(w http.ResponseWriter, r *http.Request) {
		answer(int(code.Load()), `{"apps":[]}`)(w, r)
	})}})
	for _, step := range []struct {
		code    int32
		signals int
	}{{http.StatusOK, 0}, {http.StatusForbidden, 0}, {http.StatusOK, 1}} {
		code.Store(step.code)
		_, err := c.Apps(t.Context())
		wantEqual(t, err == nil, step.code == http.StatusOK)
		wantEqual(t, len(c.recovered), step.signals)
	}
}

func TestBackoffStaysJitteredBelowItsCeiling(t *testing.T) {
	seen := map[time.Duration]bool{}
	for failures := 20; failures < 200; failures++ {
		wait := backoff(failures, 1, time.Minute)
		if wait < time.Minute/2 || wait > time.Minute {
			t.Errorf("after %d failures: %v", failures, wait)
		}
		seen[wait] = true
	}
	if len(seen) < 2 {
		t.Error("every wait is the same")
	}
}
