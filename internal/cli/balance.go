package cli

import (
	"context"
	"errors"

	"github.com/sirupsen/logrus"
)

// balance runs the balancer until its work is done or ctx ends, which SIGINT
// and SIGTERM bring about. The caller logs its error.
func balance(_ context.Context, _ *settings, _ System, _ *logrus.Logger) error {
	return errors.New("this build holds no balancer")
}
