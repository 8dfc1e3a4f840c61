package marathonapi

import (
	"cmp"
	"context"
	"time"
)

// Timeouts say how long a host may send nothing. A zero field means the default.
type Timeouts struct {
	// Reply is for a request. The default is a minute, because Marathon assembles a whole
	// list before it sends the first byte.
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
	defaultReplyTimeout  = time.Minute
	defaultStreamTimeout = 30 * time.Second
)
