package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/internal/marathonapi"
)

// secretFlags are the flags whose value no error may show.
var secretFlags = []string{"auth-credentials", "dcos-auth-credentials"}

// authFlags say how to log in to Marathon.
func authFlags(a *marathonapi.Auth) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "marathon-auth-credential-file", Category: groupCredentials, Destination: &a.File,
			Usage: "A `FILE` that holds user:password. It wins over every other source of credentials."},
		&cli.StringFlag{Name: "auth-credentials", Category: groupCredentials, Destination: &a.Pair, Action: checkPair,
			Usage: "Log in to Marathon as `USER:PASSWORD`. Other users of the machine can see a command line, so prefer the file."},
		&cli.StringFlag{Name: "dcos-auth-credentials", EnvVars: []string{"DCOS_SERVICE_ACCOUNT_CREDENTIAL"}, Category: groupCredentials, Destination: &a.DCOS,
			Usage: "A DC/OS service account as `JSON`, with uid, private_key and login_endpoint. Used when there is no password."},
		&cli.StringFlag{Name: "marathon-ca-cert", Category: groupCredentials, Destination: &a.CACert,
			Usage: "A PEM `FILE` with the CA certificates to trust for Marathon and Vault."},
		&cli.BoolFlag{Name: "marathon-insecure", EnvVars: env("MARATHON_INSECURE"), Category: groupCredentials, Destination: &a.Insecure,
			Usage: "Do not verify the certificates of Marathon and Vault."},
	}
}

func checkPair(_ *cli.Context, pair string) error {
	if pair != "" && !strings.Contains(pair, ":") {
		return errors.New("want user:password")
	}
	return nil
}

// noEnvironment is the getenv for commands that take credentials from flags only.
func noEnvironment(string) string { return "" }

func findCredentials(ctx context.Context, auth *marathonapi.Auth, getenv func(string) string) (marathonapi.Credentials, error) {
	credentials, err := auth.Resolve(ctx, getenv)
	if mistake, ok := errors.AsType[marathonapi.SettingError](err); ok {
		err = usageError(mistake)
	}
	return credentials, err
}
