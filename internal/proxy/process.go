package proxy

import (
	"fmt"
	"slices"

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
