package cli

import (
	"context"
	"errors"
)

func checkCommand() command {
	return command{
		name:    "check",
		summary: "Check the labels of app definitions before they are deployed.",
		run:     func(context.Context, invocation) error { return errors.ErrUnsupported },
	}
}
