// Marathon-lb keeps HAProxy's config in step with the apps that Marathon runs.
package main

import (
	"context"
	"os"

	"github.com/marathonlb/marathon-lb/internal/cli"
)

// version is set by -ldflags "-X main.version=...".
var version string

func main() {
	os.Exit(cli.Main(context.Background(), os.Args, cli.Host(version)))
}
