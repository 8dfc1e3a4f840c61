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
// A failure does not change the host that other calls use. The stream has its
// own permission and route, so its failure says little about them.
func (c *Client) Stream(ctx context.Context, n int, path string) (io.ReadCloser, error) {
	h := c.hosts[n]
	reply, err := c.open(ctx, c.once, h, Request{Path: path}, eventStream)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h.url, err)
	}
	if kind, _, _ := mime.ParseMediaType(reply.resp.Header.Get("Content-Type")); kind != eventStream {
		reply.Close()
		return nil, fmt.Errorf("%s: want an event stream, got content of type %q", h.url, kind)
	}
	reply.watch.expectEvery(timeoutsOf(ctx).Stream)
	return reply, nil
}
