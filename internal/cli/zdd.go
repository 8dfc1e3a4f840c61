package cli

import (
	"context"
	"errors"
)

func zddCommand() command {
	return command{
		name:    "zdd",
		summary: "Run a blue/green or canary deployment.",
		run:     func(context.Context, invocation) error { return errors.ErrUnsupported },
	}
}
