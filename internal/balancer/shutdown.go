package balancer

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

const (
	// defaultDrainTimeout keeps one idle TCP connection from holding us for an hour.
	defaultDrainTimeout = time.Minute
	// exitMargin is what we ask of systemd beyond the delay and the drain.
	exitMargin = 15 * time.Second
)

// A shutdown has two stages, the delay and the drain. Each further signal ends one.
type shutdown struct {
	*balancer
	supervisor *process.Supervisor // nil if someone else runs HAProxy, which leaves nothing to do
	signals    chan os.Signal
}

func (b *balancer) beginShutdown(supervisor *process.Supervisor) shutdown {
	s := shutdown{b, supervisor, make(chan os.Signal, 2)}
	signal.Notify(s.signals, os.Interrupt, syscall.SIGTERM)
	b.tracker.SetStopping()
	b.notify(systemdStopping)
	if supervisor != nil {
		b.notify(systemdNeeds(b.ShutdownDelay + b.drainTimeout() + exitMargin))
		_ = b.fillStoppingFile() // only for a successor so far; delay reports a failure
	}
	return s
}

func (s shutdown) close() { signal.Stop(s.signals) }

// stage returns a context that ends after a time, or with the next signal.
func (s shutdown) stage(length time.Duration) (ctx context.Context, end func()) {
	ctx, cancel := context.WithTimeout(context.Background(), length)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		select {
		case <-s.signals:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		cancel()
		<-ended
	}
}

// delay fails the health check while all else goes on, so that a front balancer moves away first.
func (s shutdown) delay() {
	if s.ShutdownDelay == 0 || s.supervisor == nil || !s.supervisor.Running() {
		return
	}
	ctx, end := s.stage(s.ShutdownDelay)
	defer end()
	s.log.Infof("failing the health check, and serving for another %s", s.ShutdownDelay)
	s.failHealthCheck(ctx)
}

// drain closes the ports and lets requests finish. It calls release as soon as a
// successor may start, and touches no file after that.
func (s shutdown) drain(release func()) {
	if s.supervisor == nil {
		return
	}
	ctx, end := s.stage(s.drainTimeout())
	defer end()
	s.log.Info("stopping once requests have finished")
	s.supervisor.Release(ctx)
	s.clearStoppingFile()
	release()
	if err := s.supervisor.Stop(ctx); err != nil {
		s.log.Warn(err.Error())
	}
}

func (s *Settings) drainTimeout() time.Duration {
	switch {
	case s.DrainTimeout > 0:
		return s.DrainTimeout
	case s.HardStopAfter > 0:
		return s.HardStopAfter + time.Second
	}
	return defaultDrainTimeout
}
