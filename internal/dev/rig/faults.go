package rig

import (
	"os"
	"path/filepath"
	"syscall"
)

// OldWorkers is the series that counts the workers which still finish their connections.
const OldWorkers = "marathon_lb_old_workers"

// Hang stops one of HAProxy's processes until resume, or the end of the test.
func (b *Balancer) Hang(pid int) (resume func()) {
	b.t.Helper()
	process, err := os.FindProcess(pid) // its handle cannot reach a later process with the same id
	Must(b.t, err)
	Must(b.t, process.Signal(syscall.SIGSTOP))
	resume = func() { _ = process.Signal(syscall.SIGCONT) }
	b.t.Cleanup(resume)
	return resume
}

// AwaitGone waits until a process has ended.
func (b *Balancer) AwaitGone(pid int) {
	b.t.Helper()
	Await(b.t, "the process is gone", func() bool { return ProcessIsGone(pid) })
}

// EmptyStateFolder deletes all that the state folder holds.
func (b *Balancer) EmptyStateFolder() {
	b.t.Helper()
	entries, err := os.ReadDir(b.Dir)
	Must(b.t, err)
	bin := b.t.TempDir()
	for _, entry := range entries {
		// Unlike RemoveAll, a rename cannot fail on a file that the balancer adds meanwhile.
		if err := os.Rename(filepath.Join(b.Dir, entry.Name()), filepath.Join(bin, entry.Name())); !os.IsNotExist(err) {
			Must(b.t, err)
		}
	}
}

// Successor returns a balancer with the same state folder and ports, and does not start it.
func (b *Balancer) Successor() *Balancer {
	next := *b
	return &next
}
