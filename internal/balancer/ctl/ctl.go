// Package ctl gives orders to running balancers, and shows their status in a terminal.
package ctl

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/marathonlb/marathon-lb/internal/balancer/remote"
)

// An Outcome is how a command ended on a balancer. It serves as the exit status.
type Outcome int

// The outcomes, from best to worst.
const (
	Fine Outcome = iota
	// Trouble means that the status has errors, or that an order was refused or has not taken full effect.
	Trouble
	// Unknown means that the balancer could not be asked.
	Unknown
)

// A report is what one balancer gave, ready to print.
type report struct {
	text    string
	outcome Outcome
}

// forEach asks all balancers at once, so that one that hangs holds up no other.
// It prints their reports in order, and returns the worst outcome.
func forEach(ctx context.Context, fleet *remote.Fleet, out io.Writer, ask func(remote.Balancer) report) (Outcome, error) {
	balancers, err := fleet.Find(ctx)
	if err != nil {
		return Unknown, err
	}
	reports, outcomes := make([]chan report, len(balancers)), make([]Outcome, len(balancers))
	var asking sync.WaitGroup
	defer asking.Wait()
	for i, balancer := range balancers {
		reports[i] = make(chan report, 1)
		asking.Go(func() { reports[i] <- ask(balancer) })
	}
	for i := range reports {
		r := <-reports[i]
		if _, err := io.WriteString(out, r.text); err != nil {
			return Unknown, err
		}
		outcomes[i] = r.outcome
	}
	return slices.Max(outcomes), nil
}
