// Command shortwaits is marathon-lb for the tests that sit out one of its long waits.
//
// It also takes the agents' addresses from the folder "hosts" in its working
// directory, since a test cannot change the machine's resolver. Each file there is
// named after an agent, and holds its address or the word "hang".
package main

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/marathonlb/marathon-lb/internal/balancer"
	"github.com/marathonlb/marathon-lb/internal/cli"
	"github.com/marathonlb/marathon-lb/internal/marathonapi"
)

func main() {
	sys := cli.Host("")
	sys.Lookup = lookUp
	sys.Waits = balancer.Waits{
		// These are still long enough for an answer on a very busy machine.
		Marathon:        marathonapi.Timeouts{Reply: 4 * time.Second, Stream: 5 * time.Second},
		Doubt:           2 * time.Second,
		AddressLifetime: time.Second,
		Hung:            3 * time.Second,
		// This one is longer, so that a busy machine cannot make it run out.
		FirstConfig: time.Minute,
	}
	os.Exit(cli.Main(context.Background(), os.Args, sys))
}

func lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	text, err := os.ReadFile(filepath.Join("hosts", host))
	if err != nil {
		return nil, err
	}
	if string(text) == "hang" {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	addr, err := netip.ParseAddr(string(text))
	if err != nil {
		return nil, err
	}
	return []netip.Addr{addr}, nil
}
