package apply

import (
	"context"
	"errors"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// A Check asks HAProxy whether it accepts a config, and returns its alerts if not.
// An error means that HAProxy gave no answer, and says nothing about the config.
type Check func(context.Context, *conf.Document) ([]process.Alert, error)

// CheckWith returns a Check that runs `haproxy -c`, for configs that belong in dir.
func CheckWith(binary process.Binary, dir string) Check {
	return func(ctx context.Context, doc *conf.Document) ([]process.Alert, error) {
		err := binary.Check(ctx, dir, filesOf(doc))
		if refusal, refused := errors.AsType[*process.Refusal](err); refused {
			return refusal.Alerts, nil
		}
		return nil, err
	}
}
