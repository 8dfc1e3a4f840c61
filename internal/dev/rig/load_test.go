package rig

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// errorRecorder keeps the errors that would fail the test.
type errorRecorder struct {
	testing.TB
	errors []string
}

func (r *errorRecorder) Errorf(format string, args ...any) {
	r.errors = append(r.errors, fmt.Sprintf(format, args...))
}

func loadOn(t testing.TB, handler http.HandlerFunc) *Load {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Request{t: t, URL: server.URL, Header: http.Header{}}.Load(1)
}

func TestLoadCountsARequestThatIsCutInFlight(t *testing.T) {
	t.Parallel()
	for _, after := range []time.Duration{0, keepAliveTimeout} {
		var requests atomic.Int64
		recorder := &errorRecorder{TB: t}
		loadOn(recorder, func(http.ResponseWriter, *http.Request) {
			if requests.Add(1) == 5 {
				time.Sleep(after)
				panic(http.ErrAbortHandler)
			}
		}).Stop()
		if len(recorder.errors) != 1 || !strings.HasPrefix(recorder.errors[0], "1 of ") {
			t.Errorf("a request was cut after %s, and the load reported %q", after, recorder.errors)
		}
	}
}

func TestLoadDoesNotReuseAConnectionThatMayBeAboutToTimeOut(t *testing.T) {
	t.Parallel()
	var (
		requests   atomic.Int64
		slow, next atomic.Pointer[string]
	)
	load := loadOn(t, func(_ http.ResponseWriter, r *http.Request) {
		switch requests.Add(1) {
		case 5:
			slow.Store(&r.RemoteAddr)
			time.Sleep(keepAliveTimeout)
		case 6:
			next.Store(&r.RemoteAddr)
		}
	})
	testbed.Eventually(t, func() error {
		if next.Load() == nil {
			return fmt.Errorf("only %d requests so far", requests.Load())
		}
		return nil
	})
	if load.Stop(); *slow.Load() == *next.Load() {
		t.Error("the connection was used again")
	}
}
