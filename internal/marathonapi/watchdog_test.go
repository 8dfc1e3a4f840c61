package marathonapi

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A pipeListener accepts connections in memory, where synctest can follow them.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// onFakeClock runs test with a client whose hosts, one by default, are all handler.
func onFakeClock(t *testing.T, opts Options, handler http.HandlerFunc, test func(*testing.T, *Client)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		listener, s := make(pipeListener), &http.Server{Handler: handler}
		go func() { _ = s.Serve(listener) }()
		defer s.Close()
		if opts.Hosts == nil {
			opts.Hosts = []string{"http://localhost"}
		}
		c := newClient(t, opts)
		c.once.HTTPClient.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			listener <- theirs
			return ours, nil
		}
		test(t, c)
	})
}

func pause(r *http.Request, d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.Context().Done():
	}
}

func neverAnswer(_ http.ResponseWriter, r *http.Request) {
	_ = discard(r.Body)
	<-r.Context().Done()
}

// trickle sends n spaces, one after each gap.
func trickle(w http.ResponseWriter, r *http.Request, n int, gap time.Duration) {
	for range n {
		w.(http.Flusher).Flush()
		pause(r, gap)
		_, _ = io.WriteString(w, " ")
	}
	w.(http.Flusher).Flush()
}

func timedGet(t *testing.T, c *Client) (time.Duration, error) {
	start := time.Now()
	_, err := get(t.Context(), c)
	return time.Since(start), err
}

func TestSilentHostIsGivenUpAfterAMinute(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"no first byte": neverAnswer,
		"stalled body":  func(w http.ResponseWriter, r *http.Request) { trickle(w, r, 1, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, Options{}, handler, func(t *testing.T, c *Client) {
				if took, err := timedGet(t, c); took != time.Minute || !errors.Is(err, ErrSilent) {
					t.Fatalf("got %v after %v, want a minute of silence", err, took)
				}
			})
		})
	}
}

func TestFirstRequestWaitsForALargeList(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		pause(r, 46*time.Second)
		_, _ = io.WriteString(w, `"ok"`)
	}
	onFakeClock(t, Options{}, handler, func(t *testing.T, c *Client) { mustGet(t, c, "ok") })
}

func TestProgressingReplyIsAllowedTwoMinutes(t *testing.T) {
	var gaps atomic.Int64
	handler := func(w http.ResponseWriter, r *http.Request) {
		trickle(w, r, int(gaps.Load()), 7*time.Second)
		_, _ = io.WriteString(w, `"ok"`)
	}
	onFakeClock(t, Options{}, handler, func(t *testing.T, c *Client) {
		gaps.Store(17)
		mustGet(t, c, "ok")
		gaps.Store(18)
		_, err := get(t.Context(), c)
		wantError(t, err, "took more than 2m0s")
	})
}

func TestRetryAfterIsClamped(t *testing.T) {
	handler := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	onFakeClock(t, Options{}, handler, func(t *testing.T, c *Client) {
		took, err := timedGet(t, c)
		wantError(t, err, "503")
		if took != time.Second {
			t.Errorf("took %v, want one wait of a second", took)
		}
	})
}

func TestSilentLoginIsGivenUp(t *testing.T) {
	onFakeClock(t, Options{DCOSCredential: serviceAccount(t, nil)}, neverAnswer, func(t *testing.T, c *Client) {
		_, err := get(t.Context(), c)
		wantError(t, err, "log in to DC/OS", "no answer within 8s")
	})
}

func TestStreamLivesOnHeartbeatsAndEndsAfterSilence(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.Header.Get("Accept")+";charset=UTF-8")
		trickle(w, r, 60, 10*time.Second)
		neverAnswer(w, r)
	}
	onFakeClock(t, Options{}, handler, func(t *testing.T, c *Client) {
		start := time.Now()
		stream, err := c.Stream(t.Context(), 0, "/v2/events")
		if err != nil {
			t.Fatal(err)
		}
		defer stream.Close()
		if err := discard(stream); !errors.Is(err, ErrSilent) || time.Since(start) != 630*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestStreamWaitsForHeadersThatComeWithTheFirstHeartbeat(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		pause(r, 10*time.Second)
		w.Header().Set("Content-Type", eventStream)
	}
	onFakeClock(t, Options{}, handler, func(t *testing.T, c *Client) {
		stream, err := c.Stream(t.Context(), 0, "/v2/events")
		if err != nil {
			t.Fatal(err)
		}
		stream.Close()
	})
}

func TestTimeoutsHaveDefaultsAndCanBeShortened(t *testing.T) {
	if got := timeoutsOf(t.Context()); got != (Timeouts{time.Minute, 30 * time.Second}) {
		t.Errorf("the defaults are %v", got)
	}
	if got := timeoutsOf(WithTimeouts(t.Context(), Timeouts{Stream: time.Second})); got != (Timeouts{time.Minute, time.Second}) {
		t.Errorf("got %v", got)
	}
}
