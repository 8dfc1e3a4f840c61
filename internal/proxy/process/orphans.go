package process

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// ReapOrphans returns at once. If we are PID 1, it collects the processes that
// we inherit, in the background, until ctx ends.
func ReapOrphans(ctx context.Context) {
	if os.Getpid() == 1 {
		go reapEvery(ctx, 2*time.Second)
	}
}

// reapEvery reaps dead orphans. It never waits for just any child, since that
// could take an exit status that os/exec is waiting for. os/exec holds a pidfd
// for each of its children. For kernels without pidfds, a child is reaped only
// once it has been dead for a whole interval.
func reapEvery(ctx context.Context, interval time.Duration) {
	var earlier []int
	_ = schedule.Poll(ctx, interval, func() bool {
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
