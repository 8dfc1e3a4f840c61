package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	// masterPoll is short because it adds to the time that a new app waits for traffic.
	masterPoll = 2 * time.Millisecond
	askAgain   = 25 * time.Millisecond
	// askTimeout bounds one question, which a process that re-executes or exits may never answer.
	askTimeout = 2 * time.Second
)

// A master is HAProxy's master process, as its socket shows it.
type master struct {
	path    string
	version conf.Version
}

// A procList is the master's answer to `show proc`.
type procList struct {
	pid, reloads, failed int
	workers              []int // newest first, old ones included
}

var (
	masterRow = regexp.MustCompile(`(?m)^(\d+) +master +(\d+) +\[failed: *(\d+)\]`)
	workerRow = regexp.MustCompile(`(?m)^(\d+) +worker +(\d+) `)
)

func parseProcList(reply string) (r procList, ok bool) {
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits)
		return n
	}
	row := masterRow.FindStringSubmatch(reply)
	if row == nil {
		return r, false
	}
	r = procList{pid: number(row[1]), reloads: number(row[2]), failed: number(row[3])}
	rows := workerRow.FindAllStringSubmatch(reply, -1)
	slices.SortStableFunc(rows, func(a, b []string) int { return number(a[2]) - number(b[2]) })
	for _, row := range rows {
		r.workers = append(r.workers, number(row[1]))
	}
	return r, true
}

// ask returns a socket's reply, or "" if there is none.
func ask(ctx context.Context, path, question string) string {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	reply, err := socket.Run(ctx, path, question)
	if err != nil {
		return ""
	}
	return reply
}

func (m master) hasSocket() bool {
	_, err := os.Lstat(m.path)
	return err == nil
}

// await polls the master until done returns true. The master does not answer
// while it re-executes.
func (m master) await(ctx context.Context, done func(procList) bool) (procList, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var r procList
	hadSocket := false
	err := schedule.Poll(ctx, masterPoll, func() (ok bool) {
		if m.hasSocket() {
			hadSocket = true
		} else if hadSocket {
			cancel(fmt.Errorf("%s was deleted", m.path))
		}
		r, ok = parseProcList(m.showProc(ctx))
		return ok && done(r)
	})
	return r, err
}

// showProc repeats its command until one gets a reply, and keeps the earlier
// connections open. On 2.6 a connection made during a reload may never be
// served.
func (m master) showProc(ctx context.Context) string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := make(chan string)
	for {
		go func() {
			select {
			case replies <- ask(ctx, m.path, "show proc"):
			case <-ctx.Done():
			}
		}()
		select {
		case reply := <-replies:
			return reply
		case <-ctx.Done():
			return ""
		case <-time.After(askAgain):
		}
	}
}

func (m master) workerInfo(ctx context.Context, pid int) string {
	return ask(ctx, m.path, fmt.Sprintf("@!%d show info", pid))
}

// serves reports whether the newest worker is ready.
func (m master) serves(ctx context.Context, r procList) bool {
	if m.version.AtLeast(3, 1) {
		// From 3.1 on, a worker is listed while it still reads the config, and a
		// command sent to it just as it becomes ready is lost. So ask the master
		// instead.
		return strings.Contains(ask(ctx, m.path, "show startup-logs"), ": Loading success.")
	}
	return socket.Info(m.workerInfo(ctx, r.workers[0])).Listening()
}

func (m master) awaitStart(ctx context.Context, pid int) error {
	_, err := m.await(ctx, func(r procList) bool { return r.pid == pid && len(r.workers) > 0 && m.serves(ctx, r) })
	return err
}

func (m master) reload(ctx context.Context, c *child) error {
	before, reply, err := m.askToReload(ctx, c)
	if err != nil {
		return err
	}
	if strings.Contains(reply, "still in progress") {
		return errors.New("an earlier reload is still under way")
	}
	after, err := m.await(ctx, func(r procList) bool {
		fresh := len(r.workers) > 0 && !slices.Contains(before.workers, r.workers[0])
		return r.pid == c.pid && r.reloads > before.reloads && (r.failed > 0 || fresh && (strings.HasPrefix(reply, "Success=1") || m.serves(ctx, r)))
	})
	if err != nil {
		return err
	}
	if after.failed > 0 {
		return errors.New("the new worker did not start")
	}
	if len(before.workers) > 0 && slices.Contains(after.workers, before.workers[0]) {
		m.awaitOldWorker(ctx, before.workers[0])
	}
	return nil
}

// askToReload returns the processes before the reload, and the master's reply. 2.6
// closes the connection at once, while later releases reply when they are done. Only
// `show proc` gives the result on both.
func (m master) askToReload(ctx context.Context, c *child) (before procList, reply string, err error) {
	if m.hasSocket() {
		if before, err = m.await(ctx, func(procList) bool { return true }); err != nil {
			return before, "", err
		}
	}
	if before.pid == c.pid {
		reply, _ = socket.Run(ctx, m.path, "reload")
		return before, reply, nil
	}
	// The socket is gone, or another master's. Ours makes a new one as it reloads, and
	// would exit if it could not.
	if _, err := os.Stat(filepath.Dir(m.path)); err != nil {
		return before, "", err
	}
	workers, err := c.workers()
	if err != nil {
		return before, "", err
	}
	slices.Reverse(workers)
	return procList{workers: workers}, "", c.process.Signal(syscall.SIGUSR2)
}

// awaitOldWorker waits for the previous worker to release its listeners. Until
// then it may still take a request, or a command that is meant for the new one.
func (m master) awaitOldWorker(ctx context.Context, pid int) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_ = schedule.Poll(ctx, masterPoll, func() bool { return !socket.Info(m.workerInfo(ctx, pid)).Listening() })
}

// killLeftover kills a master that still listens on our socket, and returns its
// id, or 0. A binary with file capabilities loses its parent-death signal, and so
// outlives a supervisor that was killed. One that drains has given up the socket.
func (m master) killLeftover(ctx context.Context) int {
	r, ok := parseProcList(ask(ctx, m.path, "show proc"))
	if !ok || r.pid <= 1 || r.pid != m.listener(ctx) { // they differ across PID namespaces
		return 0
	}
	killGroup(r.pid)
	return r.pid
}

// listener returns the process that the kernel knows to be behind the socket, or 0.
func (m master) listener(ctx context.Context) (pid int) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", m.path)
	if err != nil {
		return 0
	}
	defer conn.Close()
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		if peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid
}
