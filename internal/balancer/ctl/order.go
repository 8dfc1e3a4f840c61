package ctl

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	orderTimeout  = 30 * time.Second
	maxReplyBytes = 16 << 20
	// The gap between two looks at a drain grows, since the statistics of a large cluster are megabytes.
	firstGap, lastGap = 50 * time.Millisecond, time.Second
)

// A Command is an order with what it takes to give it.
type Command struct {
	orders.Order
	Token string
	// A drain returns once HAProxy has carried it out. With UntilIdle, the tasks must
	// also have finished their requests. MaxWait bounds both.
	UntilIdle bool
	MaxWait   time.Duration
}

// Give sends the order to every balancer, and prints a line for each.
func (c Command) Give(ctx context.Context, fleet *remote.Fleet, out io.Writer) (Outcome, error) {
	return forEach(ctx, fleet, out, func(b remote.Balancer) report {
		message, outcome := c.giveTo(ctx, b)
		return report{fmt.Sprintf("%s: %s\n", b, inspect.Printable(message)), outcome}
	})
}

func (c Command) giveTo(ctx context.Context, b remote.Balancer) (string, Outcome) {
	code, body, err := c.send(ctx, b)
	if err != nil {
		return "no answer, so the order may not have arrived: " + err.Error(), Unknown
	}
	var reply orders.Reply
	switch {
	case code == http.StatusOK && json.Unmarshal(body, &reply) == nil && reply.Message != "":
	case code != http.StatusOK && code != http.StatusNotFound && isOurs(body):
		return "failed: " + strings.TrimSpace(string(body)), Trouble
	default:
		return fmt.Sprintf("failed: %s answers with status %d; %s", orders.Route, code, remote.HintFor(code)), Unknown
	}
	if len(reply.Servers) == 0 {
		return reply.Message, Fine
	}
	if left := c.awaitDrain(ctx, b, reply.Servers); left != "" {
		return fmt.Sprintf("%s; the order stands, but %s", reply.Message, left), Trouble
	}
	if c.UntilIdle {
		reply.Message += ", now idle"
	}
	return reply.Message, Fine
}

// isOurs tells the balancer's one line from a page of HAProxy's or of another server.
func isOurs(body []byte) bool {
	line := strings.TrimSpace(string(body))
	return line != "" && !strings.Contains(line, "\n") && !strings.HasPrefix(line, "<")
}

func (c Command) send(ctx context.Context, b remote.Balancer) (code int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	if body, err = json.Marshal(c.Order); err != nil {
		return 0, nil, err
	}
	response, err := b.Do(ctx, http.MethodPost, orders.Route, http.Header{orders.TokenHeader: {c.Token}, "Content-Type": {"application/json"}}, body)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	return response.StatusCode, body, err
}

// awaitDrain returns what is left to do when the time is up, or "".
func (c Command) awaitDrain(ctx context.Context, b remote.Balancer, drained []orders.Server) (left string) {
	ctx, cancel := context.WithTimeout(ctx, c.MaxWait)
	defer cancel()
	left = "HAProxy has not confirmed it"
	for gap := firstGap; ctx.Err() == nil; gap = min(2*gap, lastGap) {
		now, err := c.leftToDrain(ctx, b, drained)
		switch {
		case err == nil && now == "":
			return ""
		case err == nil:
			left = now
		case ctx.Err() == nil:
			left = "HAProxy cannot be asked: " + err.Error()
		}
		_ = schedule.Sleep(ctx, gap) // the loop looks at ctx
	}
	return left
}

func (c Command) leftToDrain(ctx context.Context, b remote.Balancer, drained []orders.Server) (string, error) {
	servers, err := b.Servers(ctx)
	if err != nil {
		return "", err
	}
	open := 0
	for _, s := range servers {
		if !slices.Contains(drained, orders.Server{Backend: s.Backend, Name: s.Name}) {
			continue
		}
		if s.State != stats.Maint {
			return fmt.Sprintf("HAProxy has yet to drain %s/%s; `ctl status` says what it waits for", s.Backend, s.Name), nil
		}
		open += s.Pending
	}
	if !c.UntilIdle {
		return "", nil
	} else if open > 0 {
		return fmt.Sprintf("requests or connections are still open (%d)", open), nil
	}
	// Asked last, so that a reload since the statistics is seen.
	workers, _, err := b.OldWorkers(ctx)
	if workers > 0 {
		return fmt.Sprintf("old workers of HAProxy still finish requests, maybe to these tasks (%d)", workers), err
	}
	return "", err
}
