// Package kubetest runs a real API server, etcd and vulcand for tests, on
// loopback and without root. There is no kubelet: tests set the status of pods.
package kubetest

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A Process is a program that a test started.
type Process struct {
	Stdout, Stderr testbed.Output

	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs a command until the test ends, and shows its log if the test fails.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := launch(t, cmd)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s:\n%s", cmd, p.tail())
		}
	})
	return p
}

func launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.Stdout, &p.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // even if the tests time out
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Wait has the status
		close(p.done)
	}()
	return p
}

func (p *Process) tail() string {
	text := p.Stderr.String()
	return text[max(0, len(text)-6000):]
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill ends the process without warning.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// Stop asks the process to end, and returns its exit status.
func (p *Process) Stop(t testing.TB) int {
	t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	return p.Wait(t)
}

// Wait returns the exit status of a process that ends by itself.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	testbed.Eventually(t, func() error {
		select {
		case <-p.done:
			return nil
		default:
			return fmt.Errorf("%s is still running", p.cmd.Path)
		}
	})
	return p.cmd.ProcessState.ExitCode()
}

// AwaitLog waits for a line of the log that holds all the texts.
func (p *Process) AwaitLog(t testing.TB, texts ...string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if p.CountLog(texts...) == 0 {
			return fmt.Errorf("no line of the log holds %q", texts)
		}
		return nil
	})
}

// CountLog counts the lines of the log that hold all the texts.
func (p *Process) CountLog(texts ...string) int { return p.Stderr.CountLines(texts...) }

// Address returns a free address on loopback.
func Address(t testing.TB) string {
	t.Helper()
	return fmt.Sprintf("127.0.0.1:%d", testbed.Port(t))
}
