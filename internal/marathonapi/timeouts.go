package marathonapi

import (
	"cmp"
	"context"
	"time"
)

// Timeouts say how long a host may send nothing. A zero field means the default.
type Timeouts struct {
	// Reply is the least that a request waits; it waits longer for a host that has
	// been slow. The default of 8 s lets a caller try again within 10 s.
	Reply time.Duration
	// Stream is for the event stream. The default of 30 s is three of Marathon's heartbeats.
	Stream time.Duration
}

type timeoutsKey struct{}

// WithTimeouts sets the timeouts of the requests made with a context. They travel in
// the context so that the public client, which lies in between, need not export them.
func WithTimeouts(ctx context.Context, t Timeouts) context.Context {
	return context.WithValue(ctx, timeoutsKey{}, t)
}

func timeoutsOf(ctx context.Context) Timeouts {
	t, _ := ctx.Value(timeoutsKey{}).(Timeouts)
	return Timeouts{cmp.Or(t.Reply, defaultReplyTimeout), cmp.Or(t.Stream, defaultStreamTimeout)}
}

const (
	defaultReplyTimeout  = 8 * time.Second
	defaultStreamTimeout = 30 * time.Second
)
