package process

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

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
	fds, _ := os.ReadDir("/proc/self/fdinfo")
	return slices.ContainsFunc(fds, func(fd os.DirEntry) bool {
		info, _ := os.ReadFile("/proc/self/fdinfo/" + fd.Name())
		return strings.Contains(string(info), "\nPid:\t"+strconv.Itoa(pid)+"\n")
	})
}
