package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

// A Balancer is a state folder and ports, with the process that last ran on them.
// Change its fields before Start.
type Balancer struct {
	// Dir is the state folder and the working directory.
	Dir string
	// Hosts are the -m URLs, and Groups the --group flags.
	Hosts, Groups []string
	// Addr is the loopback address of every listener.
	Addr                                      string
	HTTPPort, HTTPSPort, AppIDPort, StatsPort int
	// Env holds more NAME=value pairs.
	Env []string
	// Program is the binary, if not the one built from this checkout.
	Program string
	// Wrapper is a command that runs the binary, such as prlimit with its flags.
	Wrapper []string

	t              testing.TB
	cmd            *exec.Cmd
	exited         chan struct{}
	stdout, stderr *output
}

// New prepares a balancer for a simulator, and does not start it.
func New(t testing.TB, sim *marathonsim.Sim) *Balancer {
	t.Helper()
	return &Balancer{
		t: t, Dir: testbed.Dir(t), Hosts: []string{sim.URL()}, Groups: []string{Group}, Addr: "127.0.0.1",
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
	b.Start(append([]string{"sse"}, flags...)...)
	b.AwaitReady()
	b.AwaitMetric("marathon_lb_event_stream_up", func(up float64) bool { return up == 1 })
	return b
}

// Start runs the binary with the rig's flags and then the given arguments.
func (b *Balancer) Start(args ...string) *Balancer {
	b.t.Helper()
	at := func(port int) string { return b.Addr + ":" + strconv.Itoa(port) }
	if b.Program == "" {
		b.Program = Binary(b.t)
	}
	argv := slices.Concat(b.Wrapper, []string{b.Program, "-m"}, b.Hosts, []string{
		"--state-dir", b.Dir, "--haproxy-config", b.ConfigPath(), "--haproxy-bin", testbed.HAProxy(b.t),
		"--http-bind", at(b.HTTPPort), "--https-bind", at(b.HTTPSPort), "--appid-bind", at(b.AppIDPort),
		"--stats-bind", at(b.StatsPort), "--service-addr", b.Addr, "--syslog-socket", "/dev/null",
	})
	for _, group := range b.Groups {
		argv = append(argv, "--group", group)
	}
	cmd := exec.Command(argv[0], append(argv[1:], args...)...)
	b.cmd, b.exited, b.stdout, b.stderr = cmd, make(chan struct{}), &output{}, &output{}
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.Dir, b.stdout, b.stderr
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

// Log returns what the process has logged so far.
func (b *Balancer) Log() string { return b.stderr.String() }

// Logged counts the lines of the log that hold all the given texts.
func (b *Balancer) Logged(texts ...string) (count int) {
	for line := range strings.Lines(b.Log()) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
			count++
		}
	}
	return count
}

// AwaitLog waits for a line that holds all the given texts.
func (b *Balancer) AwaitLog(texts ...string) {
	b.t.Helper()
	testbed.Eventually(b.t, func() error {
		if b.Logged(texts...) == 0 {
			return fmt.Errorf("no line of the log holds %q", texts)
		}
		return nil
	})
}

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

// Metric returns one series of /_mlb/metrics, named as it is there, labels included.
func (b *Balancer) Metric(series string) (float64, error) {
	response, err := b.Stats("/_mlb/metrics").Do()
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(response.Body) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("no series %s in an answer with status %d", series, response.Status)
}

// AwaitMetric waits until a series has an acceptable value, and returns it.
func (b *Balancer) AwaitMetric(series string, acceptable func(float64) bool) (value float64) {
	b.t.Helper()
	testbed.Eventually(b.t, func() (err error) {
		if value, err = b.Metric(series); err == nil && !acceptable(value) {
			err = fmt.Errorf("%s is %v", series, value)
		}
		return err
	})
	return value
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

// adminSocket also finds the socket of a balancer that has mounts of its own.
func (b *Balancer) adminSocket() string {
	if b.cmd != nil && len(b.Wrapper) > 0 {
		return filepath.Join("/proc", strconv.Itoa(b.PID()), "root", b.Dir, "socket")
	}
	return filepath.Join(b.Dir, "socket")
}

// Admin sends a command to HAProxy's admin socket.
func (b *Balancer) Admin(command string) string {
	b.t.Helper()
	reply, err := socket.Run(b.t.Context(), b.adminSocket(), command)
	Must(b.t, err)
	return reply
}

// Worker returns the process id of HAProxy's current worker, which a reload changes.
func (b *Balancer) Worker() (pid int) {
	b.t.Helper()
	testbed.Eventually(b.t, func() error {
		info, err := socket.Run(b.t.Context(), b.adminSocket(), "show info")
		if err == nil {
			_, rest, _ := strings.Cut(info, "\nPid: ")
			_, err = fmt.Sscan(rest, &pid)
		}
		return err
	})
	return pid
}

// output is a buffer that can be read while a process writes to it.
type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}
