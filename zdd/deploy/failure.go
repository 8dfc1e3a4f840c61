package deploy

import (
	"context"
	"errors"
	"fmt"
)

// The exit statuses, which scripts rely on.
const (
	statusDeclined = iota + 1
	statusOther
	statusNothingToComplete
	statusMissingField
	statusBalancer
	statusRead
	statusCreate
	statusDelete
	statusScale
)

var (
	errUnhealthy   = errors.New("is not healthy")
	errRefused     = errors.New("has labels that a balancer refuses")
	errInterrupted = errors.New("interrupted")
)

// A failure is an error with its exit status.
type failure struct {
	status int
	err    error
}

func (f failure) Error() string   { return f.err.Error() }
func (f failure) Unwrap() error   { return f.err }
func (f failure) ExitStatus() int { return f.status }

func failf(status int, format string, args ...any) error {
	return failure{status, fmt.Errorf(format, args...)}
}

func statusOf(err error) int {
	if f, ok := errors.AsType[failure](err); ok {
		return f.status
	}
	return statusOther
}

// interruptedOr replaces err with errInterrupted if ctx is cancelled, since the
// call then failed only because of the interruption.
func interruptedOr(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return errInterrupted
	}
	return err
}
