package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
)

// A Supervisor runs HAProxy as our child, in master-worker mode. It is safe for
// concurrent use.
type Supervisor struct {
	binary     Binary
	configPath string
	master     master
	stdout     io.Writer
	log        logrus.FieldLogger
	relay      *relay

	turn   chan struct{} // held by the one Reload or Stop that is under way
	child  atomic.Pointer[child]
	exited chan error
}

// NewSupervisor returns a supervisor that has not started HAProxy yet.
// HAProxy's standard output goes to stdout, and its standard error to the log.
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
	if s.Running() {
		action, load = "reload", s.reload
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
	cmd.Stdout = s.stdout
	c, err := startChild(cmd, s.relay, s.exited)
	if err != nil {
		return err
	}
	s.child.Store(c)
	err = c.watch(ctx, func(ctx context.Context) error { return s.master.awaitStart(ctx, c.pid) })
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
	return s.child.Load().watch(ctx, s.master.reload)
}

// Running reports whether HAProxy has started and not ended since.
func (s *Supervisor) Running() bool {
	c := s.child.Load()
	return c != nil && c.state.Load() == serving
}

// Exited delivers a value each time a running HAProxy dies without Stop, once its
// ports are free. A start that fails is reported by Reload alone.
func (s *Supervisor) Exited() <-chan error { return s.exited }

// PIDs returns the master and then its workers, old ones included.
func (s *Supervisor) PIDs(context.Context) ([]int, error) {
	c := s.child.Load()
	if c == nil || c.state.Load() == ended {
		return nil, errors.New("HAProxy is not running")
	}
	all, err := processes()
	if err != nil {
		return nil, err
	}
	return append([]int{c.pid}, all.alive(func(p proc) bool { return p.PPID == c.pid })...), nil
}

// Stop lets requests finish, and kills HAProxy if ctx ends first, which it
// reports as an error. Either way no process is left when it returns.
func (s *Supervisor) Stop(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
	}
	c := s.child.Load()
	if c == nil {
		return nil
	}
	if !c.state.CompareAndSwap(serving, stopping) && c.state.Load() == ended {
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
