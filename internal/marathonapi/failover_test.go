package marathonapi

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

var twoHosts = Options{Hosts: []string{"http://a.localhost", "http://b.localhost"}}

// nodes has each host answer with its letter, except that a calls fault first.
func nodes(fault func(http.ResponseWriter, *http.Request) (answered bool)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v2/events":
			w.Header().Set("Content-Type", eventStream)
			w.(http.Flusher).Flush()
			neverAnswer(w, r)
		case r.Host[0] != 'a' || !fault(w, r):
			_ = json.MarshalWrite(w, r.Host[:1])
		}
	}
}

// failing answers 503 as often as left says.
func failing(left *atomic.Int64) http.HandlerFunc {
	return nodes(func(w http.ResponseWriter, _ *http.Request) bool {
		if left.Add(-1) < 0 {
			return false
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
}

func openStream(t *testing.T, c *Client, host int) io.Closer {
	t.Helper()
	stream, err := c.Stream(t.Context(), host, "/v2/events")
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

func TestRequestsReturnToTheHostOfTheStream(t *testing.T) {
	var failures atomic.Int64
	onFakeClock(t, twoHosts, failing(&failures), func(t *testing.T, c *Client) {
		stream := openStream(t, c, 0)
		for range 3 {
			failures.Store(1)
			mustGet(t, c, "b")
			mustGet(t, c, "b")
			time.Sleep(2 * time.Second)
			mustGet(t, c, "a")
		}

		stream.Close()
		failures.Store(1)
		mustGet(t, c, "b")
		time.Sleep(time.Hour)
		mustGet(t, c, "b")

		defer openStream(t, c, 0).Close()
		mustGet(t, c, "a")
	})
}

func TestStreamHostThatKeepsFailingIsAskedLessOften(t *testing.T) {
	var failures atomic.Int64
	onFakeClock(t, twoHosts, failing(&failures), func(t *testing.T, c *Client) {
		defer openStream(t, c, 0).Close()
		failures.Store(1000)
		for range 120 {
			mustGet(t, c, "b")
			time.Sleep(time.Second)
		}
		if asked := 1000 - failures.Load(); asked != 6 {
			t.Errorf("it was asked %d times in two minutes, want 6", asked)
		}
	})
}

func TestSlowHostIsWaitedForWhileLaterRequestsGoElsewhere(t *testing.T) {
	slow := nodes(func(_ http.ResponseWriter, r *http.Request) bool {
		pause(r, 20*time.Second)
		return false
	})
	onFakeClock(t, twoHosts, slow, func(t *testing.T, c *Client) {
		first := make(chan string, 1)
		go func() {
			got, _ := get(t.Context(), c)
			first <- got
		}()
		time.Sleep(9 * time.Second)
		mustGet(t, c, "b")
		if got := <-first; got != "a" {
			t.Errorf("the first request got %q", got)
		}
		mustGet(t, c, "a")
	})
}
