package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A zddRun is a process of zdd.
type zddRun struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr testbed.Output
}

func newZddRun(t *testing.T, program string, args ...string) *zddRun {
	t.Helper()
	r := &zddRun{t: t, cmd: exec.CommandContext(t.Context(), program, args...)}
	r.cmd.Env = []string{"PATH=" + filepath.Dir(rig.Binary(t)) + ":" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0", "MARATHON_LB_HAPROXY_BIN=" + testbed.HAProxy(t)}
	r.cmd.Stdout, r.cmd.Stderr = &r.stdout, &r.stderr
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s\n%s", r.cmd, r.stderr.String())
		}
	})
	return r
}

func (r *zddRun) start() *zddRun {
	r.t.Helper()
	if r.cmd.Process == nil {
		rig.Must(r.t, r.cmd.Start())
	}
	return r
}

// wait runs the process to its end, and returns its status: -1 after SIGKILL.
func (r *zddRun) wait() int {
	r.t.Helper()
	_ = r.start().cmd.Wait() // the status says it all
	return r.cmd.ProcessState.ExitCode()
}

// exits checks the status, and that standard error holds the texts.
func (r *zddRun) exits(status int, texts ...string) *zddRun {
	r.t.Helper()
	if got := r.wait(); got != status {
		r.t.Fatalf("zdd exited with status %d, want %d", got, status)
	}
	for _, text := range texts {
		if !strings.Contains(r.stderr.String(), text) {
			r.t.Errorf("standard error lacks %q", text)
		}
	}
	return r
}

// says waits for a text on standard error.
func (r *zddRun) says(text string) *zddRun {
	r.t.Helper()
	r.start()
	rig.Await(r.t, "zdd says "+text, func() bool { return strings.Contains(r.stderr.String(), text) })
	return r
}

func (r *zddRun) interrupt() *zddRun {
	r.t.Helper()
	rig.Must(r.t, r.cmd.Process.Signal(os.Interrupt))
	return r
}

// advice returns the command that the run printed after "To <purpose>: ".
func (r *zddRun) advice(purpose string) *zddRun {
	r.t.Helper()
	_, rest, found := strings.Cut(r.stderr.String(), "\nTo "+purpose+": ")
	if !found {
		r.t.Fatalf("zdd does not say how to %s", purpose)
	}
	line, _, _ := strings.Cut(rest, "\n")
	return newZddRun(r.t, "sh", "-c", line+" --syslog-socket /dev/null --max-wait 50")
}

// typing gives the run a terminal, on which the text has been typed.
func (r *zddRun) typing(text string) *zddRun {
	keyboard, terminal, err := pty.Open()
	rig.Must(r.t, err)
	r.t.Cleanup(func() {
		keyboard.Close()
		terminal.Close()
	})
	_, err = keyboard.WriteString(text)
	rig.Must(r.t, err)
	r.cmd.Stdin = terminal
	return r
}
