package cli

import (
	"context"
	"errors"
)

func explainCommand() command {
	return command{
		name:    "explain",
		summary: "Say where a request goes, and why.",
		run:     func(context.Context, invocation) error { return errors.ErrUnsupported },
	}
}
