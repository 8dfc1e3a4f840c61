package process

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// releaseTimeout bounds the wait for the workers to close their ports.
const releaseTimeout = 3 * time.Second

// Release has HAProxy close its ports and give up its master socket, while requests
// go on. Another HAProxy can then start on the same files. Call Stop next.
func (s *Supervisor) Release(ctx context.Context) {
	defer s.takeTurnToStop(ctx)()
	c := s.child.Load()
	if c == nil || !c.beginStop() {
		return
	}
	ctx, unbind := c.bind(ctx)
	defer unbind()
	wait, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if s.master.hasSocket() { // a reload that we no longer wait for may be about to open the ports again
		_, _ = s.master.await(wait, func(procList) bool { return true })
	}
	_ = c.process.Signal(syscall.SIGUSR1)
	_ = schedule.Poll(wait, askAgain, func() bool { return !c.listens() }) // at worst, both take connections for a moment
	if s.master.listener(ctx) == c.pid {                                   // or the next supervisor would take it for a leftover
		_ = os.Remove(s.master.path)
	}
}

// Stop lets requests finish, and kills HAProxy if ctx ends first, which it
// reports as an error. Either way no process is left when it returns.
func (s *Supervisor) Stop(ctx context.Context) error {
	defer s.takeTurnToStop(ctx)()
	if c := s.child.Load(); c != nil {
		return c.stop(ctx)
	}
	return nil
}

// takeTurnToStop waits for a reload to end, but no longer than ctx allows.
func (s *Supervisor) takeTurnToStop(ctx context.Context) (giveBack func()) {
	select {
	case s.turn <- struct{}{}:
		return func() { <-s.turn }
	case <-ctx.Done():
		return func() {}
	}
}

// listens asks the kernel, since a worker that is about to exit may never answer.
func (c *child) listens() bool {
	workers, _ := c.workers() // without /proc there are none
	held := ownerOf(append(workers, c.pid)).inodes
	for _, onPort := range listeners() {
		if slices.ContainsFunc(onPort, func(l listener) bool { return held[l.inode] }) {
			return true
		}
	}
	return false
}

// beginStop keeps the end from being reported as a death. It returns false if that has come already.
func (c *child) beginStop() bool {
	return c.state.CompareAndSwap(serving, stopping) || c.state.CompareAndSwap(workerless, stopping) || c.state.Load() != ended
}

func (c *child) stop(ctx context.Context) error {
	if !c.beginStop() {
		<-c.done
		return nil
	}
	for {
		// The master ignores signals while it reloads, so this one is repeated.
		_ = c.process.Signal(syscall.SIGUSR1)
		select {
		case <-c.done:
			return nil
		case <-ctx.Done():
			c.kill()
			return fmt.Errorf("killed HAProxy before its connections had ended: %w", ctx.Err())
		case <-time.After(time.Second):
		}
	}
}
