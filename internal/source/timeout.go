package source

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// optionalTimeout bounds the fetches that we can do without. Only a whole list is worth
// the minute that the client would wait.
const optionalTimeout = 5 * time.Second

func withTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %v", limit))
}

// isCancelled tells a shutdown, which is not worth a warning, from a timeout.
func isCancelled(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }
