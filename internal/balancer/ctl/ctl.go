// Package ctl gives orders to running balancers, and shows their status in a terminal.
package ctl

import (
	"context"
	"io"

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

// forEach prints the report of each balancer, and returns the worst outcome.
func forEach(ctx context.Context, fleet *remote.Fleet, out io.Writer, ask func(remote.Balancer) report) (worst Outcome, err error) {
	balancers, err := fleet.Find(ctx)
	if err != nil {
		return Unknown, err
	}
	for _, r := range remote.AskAll(balancers, ask) {
		if _, err := io.WriteString(out, r.text); err != nil {
			return Unknown, err
		}
		worst = max(worst, r.outcome)
	}
	return worst, nil
}
