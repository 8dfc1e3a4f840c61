package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/marathonapi"
)

// authFlags are the flags that say how to log in to Marathon.
type authFlags marathonapi.Auth

func (a *authFlags) setPair(value string) error {
	if value != "" && !strings.Contains(value, ":") {
		return errors.New("want user:password")
	}
	a.Pair = value
	return nil
}

// noEnvironment is the getenv for commands that take credentials from flags only.
func noEnvironment(string) string { return "" }

func (a *authFlags) resolve(ctx context.Context, getenv func(string) string) (marathonapi.Credentials, error) {
	credentials, err := (*marathonapi.Auth)(a).Resolve(ctx, getenv)
	if mistake, ok := errors.AsType[marathonapi.SettingError](err); ok {
		err = usageError(mistake)
	}
	return credentials, err
}
