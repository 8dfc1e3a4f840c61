package proxy

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

type (
	process      = procfs.ProcStat
	processTable []process
)

func processes() (processTable, error) {
	procs, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	var table processTable
	for _, p := range procs {
		if stat, err := p.Stat(); err == nil { // else it has just ended
			table = append(table, stat)
		}
	}
	return table, nil
}

// alive returns the ids of the living processes that match, in order.
func (t processTable) alive(match func(process) bool) []int {
	var pids []int
	for _, p := range t {
		if !isZombie(p) && match(p) {
			pids = append(pids, p.PID)
		}
	}
	slices.Sort(pids)
	return pids
}

func (t processTable) find(pid int) (process, bool) {
	if i := slices.IndexFunc(t, func(p process) bool { return p.PID == pid }); i >= 0 {
		return t[i], true
	}
	return process{}, false
}

// isZombie reports whether a process has ended. Its first thread shows as a
// zombie while the others still hold its sockets.
func isZombie(p process) bool { return p.State == "Z" && p.NumThreads <= 1 }

// ReapOrphans returns at once. If we are PID 1, it collects the processes that
// we inherit, in the background, until ctx ends.
func ReapOrphans(ctx context.Context) {
	if os.Getpid() == 1 {
		go reapEvery(ctx, 2*time.Second)
	}
}

// reapEvery never waits for just any child, which would steal from os/exec. That
// holds a pidfd for each of its own; on kernels without them, it has had a whole
// interval to collect a child that we find dead twice.
func reapEvery(ctx context.Context, interval time.Duration) {
	var earlier []int
	_ = poll(ctx, interval, func() bool {
		all, _ := processes()
		var dead []int
		for _, p := range all {
			if p.PPID == os.Getpid() && isZombie(p) {
				dead = append(dead, p.PID)
			}
		}
		for _, pid := range dead {
			if slices.Contains(earlier, pid) && !holdsPidfd(pid) {
				_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
			}
		}
		earlier = dead
		return false
	})
}

func holdsPidfd(pid int) bool {
	return slices.ContainsFunc(namesEnding("/proc/self/fdinfo", ""), func(fd string) bool {
		info, _ := os.ReadFile("/proc/self/fdinfo/" + fd)
		return strings.Contains(string(info), "\nPid:\t"+strconv.Itoa(pid)+"\n")
	})
}

// DescriptorLimit returns how many descriptors a child HAProxy can open. It raises
// its own soft limit, so the hard one counts, up to the kernel's ceiling.
func DescriptorLimit() int {
	most := uint64(math.MaxInt32)
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		most = min(most, limit.Max)
	}
	text, _ := os.ReadFile("/proc/sys/fs/nr_open")
	if ceiling, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
		most = min(most, ceiling)
	}
	return int(most)
}
