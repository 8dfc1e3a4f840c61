// Command marathon-sim runs a simulated Marathon on loopback.
package main

import (
	"context"
	"os"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
)

func main() {
	os.Exit(marathonsim.Main(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
