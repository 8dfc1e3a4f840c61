package marathon

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/r3labs/sse/v2"

	"github.com/marathonlb/marathon-lb/internal/marathonapi"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	// maxFrame limits an event of many lines. The frame reader rescans its buffer, which takes
	// seconds for larger ones.
	maxFrame   = 16 << 20
	minBackoff = 100 * time.Millisecond
	// healthyAfter is how long a stream must last to count as working. During a
	// change of leader, a node answers 200 and closes at once.
	healthyAfter = 2 * time.Second
)

// Follow calls handle for each event, one at a time, until ctx ends. It
// reconnects by itself, across all hosts, and at once when [Client.Apps] works
// again after an outage. Marathon drops a subscriber that falls behind, so handle
// should return quickly.
func (c *Client) Follow(ctx context.Context, handle func(Event)) {
	follow(ctx, c.api, c.maxBackoff, c.recovered, handle)
}

// An eventSource opens the event stream of one of its hosts.
type eventSource interface {
	NumHosts() int
	URL(host int) string
	Stream(ctx context.Context, host int, path string) (io.ReadCloser, error)
}

func follow(ctx context.Context, source eventSource, maxBackoff time.Duration, recovered <-chan struct{}, handle func(Event)) {
	hosts := source.NumHosts()
	host, failures := 0, 0
	for {
		lasted, err := subscribe(ctx, source, host, handle)
		if ctx.Err() != nil {
			return
		}
		handle(Event{Kind: Disconnected, Err: err})
		healthy := lasted >= healthyAfter
		if healthy {
			failures = 0
		} else {
			failures++
		}
		if !healthy || errors.Is(err, marathonapi.ErrSilent) {
			host = (host + 1) % hosts
		}
		select {
		case <-ctx.Done():
			return
		case <-recovered:
			failures = 0
		case <-time.After(backoff(failures, hosts, maxBackoff)):
		}
	}
}

// backoff doubles with each round in which every host failed. Within a round the
// wait stays short.
func backoff(failures, hosts int, ceiling time.Duration) time.Duration {
	rounds := 1
	if failures%hosts == 0 {
		rounds = max(failures/hosts, 1)
	}
	return schedule.Jitter(schedule.Backoff{First: minBackoff, Max: ceiling}.After(rounds))
}

// subscribe handles one stream to its end, and says how long it was open.
func subscribe(ctx context.Context, source eventSource, host int, handle func(Event)) (time.Duration, error) {
	// Up to Marathon 1.6, a follower sends no headers before the first event. This one comes at once.
	types := append(slices.Sorted(maps.Keys(eventKinds)), "event_stream_attached")
	query := url.Values{"event_type": types, "plan-format": {"light"}}
	stream, err := source.Stream(ctx, host, "/v2/events?"+query.Encode())
	if err != nil {
		return 0, fmt.Errorf("follow events from %w", err)
	}
	defer stream.Close()
	opened := time.Now()
	handle(Event{Kind: Connected, Host: source.URL(host)})
	err = readEvents(ctx, stream, handle)
	return time.Since(opened), fmt.Errorf("read events: %w", err)
}

// readEvents returns why the stream ended.
func readEvents(ctx context.Context, stream io.Reader, handle func(Event)) error {
	frames := sse.NewEventStreamReader(&lineClipper{stream: stream}, maxFrame)
	for {
		frame, err := frames.ReadEvent()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, io.EOF):
			return errors.New("the stream was closed by Marathon")
		case errors.Is(err, bufio.ErrTooLong):
			return fmt.Errorf("an event is larger than the limit of %d MiB", maxFrame>>20)
		case err != nil:
			return err
		}
		for _, event := range parseFrame(frame) {
			handle(event)
		}
	}
}
