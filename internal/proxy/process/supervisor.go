package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
)

// A Supervisor runs HAProxy as our child, in master-worker mode. It is safe for
// concurrent use.
type Supervisor struct {
	// HungAfter is how long a process may neither answer nor run before it is ended.
	// Set it before the first Reload. Zero means 15 s.
	HungAfter time.Duration

	binary     Binary
	configPath string
	master     master
	stdout     io.Writer
	log        logrus.FieldLogger
	relay      *relay

	turn   chan struct{} // held by the one Reload, Stop or round of questions that is under way
	child  atomic.Pointer[child]
	exited chan error
}

// NewSupervisor returns a supervisor that has not started HAProxy yet.
// HAProxy's standard output goes to stdout, which may be nil, and its standard error to the log.
func NewSupervisor(b Binary, configPath, masterSocket string, stdout io.Writer, log logrus.FieldLogger) *Supervisor {
	return &Supervisor{
		binary: b, configPath: configPath, master: master{masterSocket, b.Version}, stdout: stdout, log: log,
		relay: newRelay(log, configPath), turn: make(chan struct{}, 1), exited: make(chan error, 16),
	}
}

// Reload starts HAProxy, or reloads it if it is running, and returns once the
// new worker serves. After a failed reload the old worker goes on serving.
func (s *Supervisor) Reload(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return fmt.Errorf("reload HAProxy: %w", ctx.Err())
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	action, load := "start", s.start
	switch c := s.child.Load(); {
	case c == nil:
	case c.lostItsDir():
		action, load = "restart", s.restart
	case c.state.Load() == serving:
		action, load = "reload", s.reload
	case c.state.Load() == workerless:
		load = s.replaceWorker
	}
	s.relay.hold()
	err := load(ctx)
	alerts := s.relay.release(err != nil)
	switch {
	case err == nil:
		return nil
	case len(alerts) > 0:
		return fmt.Errorf("%s HAProxy: %w: %s", action, err, joinAlerts(alerts))
	}
	return fmt.Errorf("%s HAProxy: %w", action, err)
}

func (s *Supervisor) start(ctx context.Context) error {
	if last := s.child.Load(); last != nil {
		<-last.done
	}
	if pid := s.master.killLeftover(ctx); pid != 0 {
		s.log.Warnf("ended the HAProxy that an earlier run left behind (pid %d)", pid)
	}
	cmd := s.binary.command(context.WithoutCancel(ctx), "-W", "-db", "-S", s.master.path+",mode,600", "-f", s.configPath)
	c, err := startChild(cmd, s.stdout, s.relay, s.exited)
	if err != nil {
		return err
	}
	s.child.Store(c)
	go s.newWatchdog(c).run()
	ctx, cancel := c.bind(ctx)
	defer cancel()
	err = s.master.awaitStart(ctx, c.pid)
	if err == nil && !c.state.CompareAndSwap(starting, serving) {
		<-c.done
		err = c.err
	}
	if err != nil {
		c.kill()
	}
	return err
}

func (s *Supervisor) reload(ctx context.Context) error {
	c := s.child.Load()
	ctx, cancel := c.bind(ctx)
	defer cancel()
	return s.master.reload(ctx, c)
}

// replaceWorker keeps the master if it can, so that old workers keep their connections.
func (s *Supervisor) replaceWorker(ctx context.Context) error {
	c := s.child.Load()
	err := s.reload(ctx)
	if err == nil && c.state.CompareAndSwap(workerless, serving) || err != nil && c.state.Load() != ended {
		return err
	}
	return s.start(ctx) // the master has left with its last old worker
}

// restart closes the ports for a moment, so requests get only a second to finish.
func (s *Supervisor) restart(ctx context.Context) error {
	grace, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := s.child.Load().stop(grace); err != nil {
		s.log.Warn(err.Error())
	}
	return s.start(ctx)
}

// Running reports whether HAProxy has started, and has a worker that listens.
func (s *Supervisor) Running() bool {
	c := s.child.Load()
	return c != nil && c.state.Load() == serving
}

// Healthy reports whether HAProxy is running, and none of the processes that take
// connections or reloads looks hung.
func (s *Supervisor) Healthy() bool { return s.Running() && !s.child.Load().stalled.Load() }

// Exited delivers a value each time a running HAProxy dies or loses its current worker
// without Stop, once its ports are free. A start that fails is reported by Reload alone.
func (s *Supervisor) Exited() <-chan error { return s.exited }

// PIDs returns the master and then its workers, old ones included.
func (s *Supervisor) PIDs(context.Context) ([]int, error) {
	c := s.child.Load()
	if c == nil || c.state.Load() == ended {
		return nil, errors.New("HAProxy is not running")
	}
	workers, err := c.workers()
	return append([]int{c.pid}, workers...), err
}

// OldWorkers counts the workers that only finish their connections.
func (s *Supervisor) OldWorkers(ctx context.Context) (int, error) {
	pids, err := s.PIDs(ctx)
	const masterAndWorker = 2
	return max(0, len(pids)-masterAndWorker), err
}
