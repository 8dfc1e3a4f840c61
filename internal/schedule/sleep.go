package schedule

import (
	"context"
	"time"
)

// Sleep waits for a time. It returns an error if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Poll calls done at once and then after each interval, until it is true or ctx ends.
func Poll(ctx context.Context, interval time.Duration, done func() bool) error {
	for !done() {
		if err := Sleep(ctx, interval); err != nil {
			return err
		}
	}
	return nil
}
