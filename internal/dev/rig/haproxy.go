package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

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

// HAProxyPIDs returns the process ids of HAProxy's master and then its workers.
func (b *Balancer) HAProxyPIDs() (pids []int) {
	b.t.Helper()
	for word := range strings.FieldsSeq(b.Stats("/_haproxy_getpids").Get().Body) {
		pid, err := strconv.Atoi(word)
		Must(b.t, err)
		pids = append(pids, pid)
	}
	return pids
}

// ProcessIsGone reports whether a process has ended and has been reaped.
func ProcessIsGone(pid int) bool {
	_, err := os.Stat(fmt.Sprint("/proc/", pid))
	return err != nil
}
