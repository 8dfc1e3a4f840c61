package balancer

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/balancer/loop"
	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/textfile"
)

const maxTokenBytes = 4 << 10

// ReadToken reads the file of --admin-token-file.
func ReadToken(path string) (string, error) {
	text, err := textfile.Read(path, maxTokenBytes)
	if err != nil {
		return "", fmt.Errorf("--admin-token-file: %w", err)
	}
	token := strings.TrimSpace(text)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", fmt.Errorf("--admin-token-file: want one line of ASCII in %s, such as the output of `openssl rand -hex 32`", path)
	}
	return token, nil
}

// token returns nil if the balancer takes no orders. The file is read for each order, so that it can be replaced.
func (b *balancer) token() func() (string, error) {
	if b.AdminTokenFile == "" {
		return nil
	}
	return func() (string, error) { return ReadToken(b.AdminTokenFile) }
}

// shiftTimeout allows for the reload that a shift takes without the Runtime API.
const shiftTimeout = 20 * time.Second

// obeyAndSave confirms an order only once a restart would keep it, and a shift once HAProxy has it.
func obeyAndSave(l *loop.Loop, saved *record[*orders.Orders], tracker *status.Tracker) func(context.Context, orders.Order) (orders.Reply, error) {
	return func(ctx context.Context, order orders.Order) (orders.Reply, error) {
		reply, err := l.Obey(ctx, order)
		if err != nil {
			return reply, err
		}
		if err := saved.trySave(); err != nil {
			return reply, fmt.Errorf("%s; but %w", reply.Message, err)
		}
		ctx, cancel := context.WithTimeout(ctx, shiftTimeout)
		defer cancel()
		if tracker.AwaitShares(ctx, reply.Splits) != nil {
			return reply, fmt.Errorf("%s; the order stands, but HAProxy has not confirmed it; `ctl status` says why", reply.Message)
		}
		return reply, nil
	}
}
