package process

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

type (
	proc         = procfs.ProcStat
	processTable []proc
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
func (t processTable) alive(match func(proc) bool) []int {
	var pids []int
	for _, p := range t {
		if !isZombie(p) && match(p) {
			pids = append(pids, p.PID)
		}
	}
	slices.Sort(pids)
	return pids
}

func (t processTable) find(pid int) (proc, bool) {
	if i := slices.IndexFunc(t, func(p proc) bool { return p.PID == pid }); i >= 0 {
		return t[i], true
	}
	return proc{}, false
}

// isZombie reports whether a process has ended. Its first thread shows as a
// zombie while the others still hold its sockets.
func isZombie(p proc) bool { return p.State == "Z" && p.NumThreads <= 1 }

// blocks reports whether a process holds back a signal. It is false for one that cannot be seen.
func blocks(pid int, signal syscall.Signal) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // procfs does not parse the masks
	_, rest, _ := strings.Cut(string(status), "\nSigBlk:")
	var mask uint64
	_, _ = fmt.Sscanf(rest, "%x", &mask)
	return mask&(1<<(signal-1)) != 0
}
