// Kube-sync watches Kubernetes, renders what it finds and applies the result, as
// one of five controllers: haproxy, services, vulcand, rollout and operator.
package main

import (
	"os"

	"github.com/marathonlb/marathon-lb/internal/kube/cli"
)

// version is set by -ldflags "-X main.version=...".
var version string

func main() {
	os.Exit(cli.Main(os.Args, version, os.Stdout, os.Stderr))
}
