package marathonapi

import (
	"context"
	"fmt"
	"io"
	"mime"
)

const eventStream = "text/event-stream"

// Stream opens an event stream on host number n, counted from 0, or on the
// leader that it names. A read fails with [ErrSilent] when it has waited too long for a byte.
//
// While the stream is open, other calls prefer its host. A failure does not change the
// host that they use: the stream has its own permission and route.
func (c *Client) Stream(ctx context.Context, n int, path string) (io.ReadCloser, error) {
	h, silence := c.hosts[n], timeoutsOf(ctx).Stream
	// Up to Marathon 1.6, a follower may hold back the headers until the first heartbeat.
	ctx = WithTimeouts(ctx, Timeouts{Reply: silence / 2})
	reply, err := c.open(ctx, c.once, h, Request{Path: path}, eventStream)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h.url, err)
	}
	if kind, _, _ := mime.ParseMediaType(reply.resp.Header.Get("Content-Type")); kind != eventStream {
		reply.Close()
		return nil, fmt.Errorf("%s: want an event stream, got content of type %q", h.url, kind)
	}
	reply.watch.limit = silence
	return stream{reply, c.failover.prefer(n)}, nil
}

type stream struct {
	*reply
	endPreference func()
}

func (s stream) Close() error {
	s.endPreference()
	return s.reply.Close()
}
