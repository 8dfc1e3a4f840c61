package rig

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A Balancer is a state folder and ports, with the process that last ran on them.
// Change its fields before Start.
type Balancer struct {
	// Sim is the Marathon that the balancer follows.
	Sim *marathonsim.Sim
	// Dir is the state folder. It is the working directory too, unless WorkDir is set.
	Dir, WorkDir string
	// Hosts are the -m URLs, or none for --no-marathon, and Groups the --group flags.
	Hosts, Groups []string
	// Addr is the loopback address of every listener.
	Addr                                      string
	HTTPPort, HTTPSPort, AppIDPort, StatsPort int
	// Env holds more NAME=value pairs.
	Env []string
	// MaxReloadGap is the value of that flag, or empty for its default. New turns the gap
	// off, or a test that makes one change after another would mostly wait.
	MaxReloadGap string
	// Program is the binary, if not the one built from this checkout.
	Program string
	// Wrapper is a command that runs the binary, such as prlimit with its flags.
	Wrapper []string

	t              testing.TB
	flags          []string // given to every Start
	cmd            *exec.Cmd
	exited         chan struct{}
	stdout, stderr *testbed.Output
}

// New prepares a balancer for a simulator, and does not start it.
func New(t testing.TB, sim *marathonsim.Sim) *Balancer {
	t.Helper()
	return &Balancer{
		t: t, Sim: sim, Dir: testbed.Dir(t), Hosts: []string{sim.URL()}, Groups: []string{Group}, Addr: "127.0.0.1", MaxReloadGap: "0",
		HTTPPort: testbed.Port(t), HTTPSPort: testbed.Port(t), AppIDPort: testbed.Port(t), StatsPort: testbed.Port(t),
	}
}

// Serve starts a balancer in sse mode, and waits until it serves and follows events.
func Serve(t testing.TB, sim *marathonsim.Sim, flags ...string) *Balancer {
	t.Helper()
	return New(t, sim).Serve(flags...)
}

// Serve starts the balancer in sse mode, and waits until it serves and follows events.
func (b *Balancer) Serve(flags ...string) *Balancer {
	b.t.Helper()
	return b.Start(append([]string{"sse"}, flags...)...).AwaitFollowing()
}

// ShortHeartbeat is the simulator's Heartbeat for a balancer with short waits.
const ShortHeartbeat = 200 * time.Millisecond

// WithShortWaits has Start run the program in dev/shortwaits.
func (b *Balancer) WithShortWaits() *Balancer {
	b.t.Helper()
	b.Program = shortWaits(b.t)
	return b
}

// AwaitFollowing waits until the balancer serves and follows events.
func (b *Balancer) AwaitFollowing() *Balancer {
	b.t.Helper()
	b.AwaitReady()
	b.AwaitMetric(StreamUp, Is(1))
	return b
}

// Start runs the binary with the rig's flags and then the given arguments.
func (b *Balancer) Start(args ...string) *Balancer {
	b.t.Helper()
	at := func(port int) string { return b.Addr + ":" + strconv.Itoa(port) }
	if b.Program == "" {
		b.Program = Binary(b.t)
	}
	main := append([]string{"-m"}, b.Hosts...)
	if len(b.Hosts) == 0 {
		main = []string{"--no-marathon"}
	}
	argv := slices.Concat(b.Wrapper, []string{b.Program}, main, []string{
		"--state-dir", b.Dir, "--haproxy-config", b.ConfigPath(), "--haproxy-bin", testbed.HAProxy(b.t),
		"--http-bind", at(b.HTTPPort), "--https-bind", at(b.HTTPSPort), "--appid-bind", at(b.AppIDPort),
		"--stats-bind", at(b.StatsPort), "--service-addr", b.Addr, "--syslog-socket", "/dev/null",
	})
	if b.MaxReloadGap != "" {
		argv = append(argv, "--max-reload-gap", b.MaxReloadGap)
	}
	for _, group := range b.Groups {
		argv = append(argv, "--group", group)
	}
	cmd := exec.Command(argv[0], slices.Concat(argv[1:], b.flags, args)...)
	if line := fmt.Sprint(cmd.Args); strings.Contains(line, "--acme-email") && !strings.Contains(line, "--acme-directory https://127.0.0.1:") {
		b.t.Fatal("a test must name an authority on loopback")
	}
	b.cmd, b.exited, b.stdout, b.stderr = cmd, make(chan struct{}), &testbed.Output{}, &testbed.Output{}
	cmd.Dir, cmd.Stdout, cmd.Stderr = cmp.Or(b.WorkDir, b.Dir), b.stdout, b.stderr
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}, b.Env...)
	Must(b.t, cmd.Start())
	exited, log := b.exited, b.stderr
	go func() {
		_ = cmd.Wait() // Wait reports the status
		close(exited)
	}()
	b.t.Cleanup(func() {
		_ = cmd.Process.Kill() // its HAProxy does not outlive it
		<-exited
		if text := log.String(); strings.Contains(text, "DATA RACE") || strings.Contains(text, "\npanic: ") || b.t.Failed() {
			b.t.Errorf("the balancer's log:\n%s", text)
		}
	})
	return b
}

// Args returns the command line of the last Start, without the program.
func (b *Balancer) Args() []string { return slices.Clone(b.cmd.Args[len(b.Wrapper)+1:]) }

// For returns the same running balancer, but failures end another test, such as a subtest.
func (b *Balancer) For(t testing.TB) *Balancer {
	other := *b
	other.t = t
	return &other
}

// Wait waits for the process to end, and returns its exit status.
func (b *Balancer) Wait() int {
	b.t.Helper()
	testbed.Eventually(b.t, func() error {
		if b.Running() {
			return fmt.Errorf("process %d is still running", b.PID())
		}
		return nil
	})
	return b.cmd.ProcessState.ExitCode()
}

// AwaitExit waits for the process to end, and ends the test unless it has that exit status.
func (b *Balancer) AwaitExit(want int) {
	b.t.Helper()
	if got := b.Wait(); got != want {
		b.t.Fatalf("exit status %d, want %d", got, want)
	}
}

// Running reports whether the process has not ended.
func (b *Balancer) Running() bool {
	select {
	case <-b.exited:
		return false
	default:
		return true
	}
}

// PID returns the id of the process.
func (b *Balancer) PID() int { return b.cmd.Process.Pid }

// Signal sends a signal to the process.
func (b *Balancer) Signal(signal syscall.Signal) {
	b.t.Helper()
	Must(b.t, b.cmd.Process.Signal(signal))
}

// Stdout returns what the process has printed so far.
func (b *Balancer) Stdout() string { return b.stdout.String() }

// AwaitReady waits until a config from Marathon is live.
func (b *Balancer) AwaitReady() {
	b.t.Helper()
	testbed.Eventually(b.t, func() error {
		if !b.Running() {
			b.t.Fatalf("the balancer exited with status %d", b.Wait())
		}
		return b.Stats("/_mlb/ready").HasStatus(200)
	})
}

// ConfigPath returns where the config is written.
func (b *Balancer) ConfigPath() string { return filepath.Join(b.Dir, "haproxy.cfg") }

// Config returns the config on disk.
func (b *Balancer) Config() string {
	b.t.Helper()
	text, err := os.ReadFile(b.ConfigPath())
	Must(b.t, err)
	return string(text)
}
