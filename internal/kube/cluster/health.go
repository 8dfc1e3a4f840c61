package cluster

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/sirupsen/logrus"
)

// A State says how far a cache can be trusted. A greater one is worse.
type State int

// The states.
const (
	Current State = iota
	Listing       // the first list is not in the cache yet
	Stale         // it was, but changes no longer arrive
)

// These stand for errors whose text differs with each attempt.
var (
	errUnreachable = errors.New("cannot reach the API server")
	errThrottled   = errors.New("the API server has too many requests")
)

// health follows the requests of one informer, and logs each change once. The
// informer's error handler is not enough: client-go retries a broken connection
// without calling it, and never says that a watch works again.
type health struct {
	subject Subject
	synced  func() bool

	mu      sync.Mutex
	log     logrus.FieldLogger
	failure error
	logged  string
}

type healthKey struct{}

// attach returns a context whose requests the transport reports to h.
func (h *health) attach(ctx context.Context, log logrus.FieldLogger) context.Context {
	h.log = log
	return context.WithValue(ctx, healthKey{}, h)
}

// recordHealth notes how a request went, if an informer made it.
func recordHealth(request *http.Request, response *http.Response, err error) {
	h, ok := request.Context().Value(healthKey{}).(*health)
	switch {
	case !ok || request.Context().Err() != nil:
	case err != nil:
		h.fail(errUnreachable)
	case response.StatusCode == http.StatusTooManyRequests:
		h.fail(errThrottled)
	case response.StatusCode == http.StatusOK && request.URL.Query().Has("watch"):
		h.recover()
	}
}

func (h *health) fail(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failure = cause
	if h.synced() && h.logged != cause.Error() {
		h.logged = cause.Error()
		h.log.Warnf("cannot watch %s, so changes are missed: %v", h.subject, cause)
	}
}

func (h *health) recover() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.logged != "" {
		h.log.Infof("watching %s again", h.subject)
	}
	h.failure, h.logged = nil, ""
}

func (h *health) state() State {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !h.synced():
		return Listing
	case h.failure != nil:
		return Stale
	}
	return Current
}
