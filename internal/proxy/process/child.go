package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// The states of a child.
const (
	starting int32 = iota
	serving
	workerless // the master lives on with old workers, but none of them listens
	stopping
	ended
)

// A child is one run of HAProxy: a master, and the workers in its process group.
type child struct {
	process *os.Process
	pid     int
	dir     fs.FileInfo // its working directory
	state   atomic.Int32
	stalled atomic.Bool // a process that we need looks hung
	exited  chan<- error
	done    chan struct{} // closed when every process is gone and err is set
	err     error
}

// startChild runs cmd, and sends on exited if it ends while it is serving.
func startChild(cmd *exec.Cmd, output io.Writer, r *relay, exited chan<- error) (*child, error) {
	stdout, finishStdout, err := relayStdout(cmp.Or(output, io.Discard))
	if err != nil {
		return nil, err
	}
	stderr, err := r.open()
	if err != nil {
		finishStdout()
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	// The workers exit with their master, which keeps this setting when it re-executes.
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	c := &child{exited: exited, done: make(chan struct{})}
	c.dir, _ = os.Stat(".") // without one, HAProxy says why it cannot start
	started := make(chan error)
	go func() {
		// The signal comes when the thread that forked ends, so keep it for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			r.close()
			finishStdout()
			started <- err
			return
		}
		c.process, c.pid = cmd.Process, cmd.Process.Pid
		started <- nil
		last := c.wait(cmd)
		r.close()
		if last == serving {
			c.report(c.err)
		}
		finishStdout()
		close(c.done)
	}()
	return c, <-started
}

func (c *child) report(death error) {
	select {
	case c.exited <- fmt.Errorf("HAProxy (pid %d): %w", c.pid, death):
	default: // nobody has read the earlier ones
	}
}

// loseWorker reports a death although the master lives, since every port is closed.
func (c *child) loseWorker() {
	if c.state.CompareAndSwap(serving, workerless) {
		c.report(errors.New("its current worker ended or stopped listening"))
	}
}

// lostItsDir reports whether the working directory was deleted and made again.
// HAProxy reads no config without one, and only a new master can enter the new one.
func (c *child) lostItsDir() bool {
	now, err := os.Stat(".")
	return err == nil && c.dir != nil && !os.SameFile(c.dir, now)
}

// wait returns when the whole group is gone, with the state in which the master ended.
func (c *child) wait(cmd *exec.Cmd) int32 {
	// Until the master is reaped, its id cannot be reused by another process
	// group.
	for errors.Is(unix.Waitid(unix.P_PID, c.pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
	last := c.state.Swap(ended)
	killGroup(c.pid)
	_ = cmd.Wait()
	c.err = fmt.Errorf("the master ended (%s)", cmd.ProcessState)
	return last
}

// kill ends the master, and so the rest, and waits for that.
func (c *child) kill() {
	_ = c.process.Kill()
	<-c.done
}

// bind returns a context that also ends with the master.
func (c *child) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-c.done:
			cancel(c.err)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// workers returns the master's living children, in order.
func (c *child) workers() ([]int, error) {
	all, err := processes()
	return all.alive(func(p proc) bool { return p.PPID == c.pid }), err
}

// killGroup kills a process group, and waits until it holds no port.
func killGroup(group int) {
	_ = syscall.Kill(-group, syscall.SIGKILL)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = schedule.Poll(ctx, 5*time.Millisecond, func() bool {
		all, _ := processes()
		return len(all.alive(func(p proc) bool { return p.PGRP == group })) == 0
	})
}
