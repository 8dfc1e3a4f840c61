package rig

import (
	"fmt"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// Log returns what the process has logged so far.
func (b *Balancer) Log() string { return b.stderr.String() }

// Logged counts the lines of the log that hold all the given texts.
func (b *Balancer) Logged(texts ...string) int { return b.stderr.CountLines(texts...) }

// AwaitLog waits for a line that holds all the given texts.
func (b *Balancer) AwaitLog(texts ...string) {
	b.t.Helper()
	b.awaitAtLeast(1, texts)
}

// AwaitLogLines waits for a number of lines that hold all the texts, and fails the test if there are more.
func (b *Balancer) AwaitLogLines(want int, texts ...string) {
	b.t.Helper()
	if got := b.awaitAtLeast(want, texts); got != want {
		b.t.Errorf("%d lines of the log hold %q, want %d", got, texts, want)
	}
}

// WantNotLogged checks that no line holds all the texts.
func (b *Balancer) WantNotLogged(texts ...string) {
	b.t.Helper()
	if got := b.Logged(texts...); got > 0 {
		b.t.Errorf("%d lines of the log hold %q, want none", got, texts)
	}
}

func (b *Balancer) awaitAtLeast(want int, texts []string) (got int) {
	b.t.Helper()
	testbed.Eventually(b.t, func() error {
		if got = b.Logged(texts...); got < want {
			return fmt.Errorf("%d lines of the log hold %q, want %d", got, texts, want)
		}
		return nil
	})
	return got
}
