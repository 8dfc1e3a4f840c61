package process

import (
	"time"

	"github.com/prometheus/procfs"
)

// vitals are what the kernel says of a process's first thread, which is the one that
// HAProxy takes our questions on. They are zero for a process that cannot be seen.
type vitals struct {
	parent   int
	state    string
	switches uint64 // how often it has left a processor
}

func readVitals(pid int) vitals {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return vitals{}
	}
	stat, err := p.Stat()
	if err != nil || isZombie(stat) {
		return vitals{}
	}
	status, _ := p.NewStatus() // the process has just ended
	return vitals{stat.PPID, stat.State, status.TotalCtxtSwitches()}
}

// A pulse tells a hung process from a slow one. Silence alone proves nothing: the
// process may be reading a large config, or waiting for its turn on a busy machine.
// A hung one is silent, and also neither runs nor wants to.
type pulse struct {
	last vitals
	// quiet is how long it has looked hung.
	quiet time.Duration
}

// record takes in one look at the process. silent means that it owes us an answer.
func (p *pulse) record(now vitals, silent bool, elapsed time.Duration) {
	stopped := now.state == "T" || now.state == "t"
	asleep := now.state == "S" || now.state == "D"
	if now == p.last && (stopped || asleep && silent) {
		p.quiet += elapsed
	} else {
		p.quiet = 0
	}
	p.last = now
}
