package marathonapi

import (
	"sync"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// slowAfter is how long a request may take before later ones go to the next host. It
// lets a caller that starts a second request get past a hung host within 10 s.
const slowAfter = 8 * time.Second

// returnAfter is how long requests stay away from the host of the stream after it has failed.
var returnAfter = schedule.Backoff{First: 2 * time.Second, Max: time.Minute}

// A failover says which host to ask first: the one that works. It prefers the host of
// the event stream, since the answers of any other may be older than our events.
type failover struct {
	hosts int

	mu      sync.Mutex
	current int
	stream  *streamHost // nil while no stream is open
}

type streamHost struct {
	index    int
	failures int
	returnAt time.Time
}

func (f *failover) inUse() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current
}

// pick returns the host for a new request.
func (f *failover) pick() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stream != nil && !time.Now().Before(f.stream.returnAt) {
		f.current = f.stream.index
	}
	return f.current
}

// leave moves on from a host, unless a concurrent request has done so already.
func (f *failover) leave(host int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current != host {
		return
	}
	f.current = (host + 1) % f.hosts
	if s := f.stream; s != nil && s.index == host {
		s.failures++
		s.returnAt = time.Now().Add(returnAfter.After(s.failures))
	}
}

// answered notes that a host works. If we left it only for being slow, we go back: the
// others pass our requests to the same leader.
func (f *failover) answered(host int, wasSlow bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if wasSlow {
		f.current = host
	}
	if f.stream != nil && f.stream.index == host {
		f.stream.failures = 0
	}
}

// prefer makes a host that of the stream, until the returned function is called.
func (f *failover) prefer(host int) (end func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	stream := &streamHost{index: host}
	f.stream = stream
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.stream == stream {
			f.stream = nil
		}
	}
}
