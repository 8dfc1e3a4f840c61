package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	watchInterval    = 500 * time.Millisecond
	defaultHungAfter = 15 * time.Second
	// A process counts as stalled once a fifth of that time has passed.
	stalledShare = 5
)

// A watchdog looks after one run of HAProxy. It reports when no worker listens any
// more, which the master lets pass while an old worker lives, and it ends hung
// processes. One goroutine owns its fields.
type watchdog struct {
	*Supervisor
	child     *child
	hungAfter time.Duration

	masterPulse pulse
	workers     map[int]*worker
}

// A worker is what the watchdog knows of one.
type worker struct {
	pulse
	// stopping is set once it has said that it listens no more. It is not asked again.
	stopping bool
	// open counts the questions that it has not answered. The master keeps each one
	// open even if we hang up, and has room for only ten, so there are two at most.
	open    int
	replies chan string
	// terminated is set once we have sent it SIGTERM.
	terminated bool
}

const mostOpen = 2

func (s *Supervisor) newWatchdog(c *child) *watchdog {
	return &watchdog{Supervisor: s, child: c, hungAfter: cmp.Or(s.HungAfter, defaultHungAfter), workers: map[int]*worker{}}
}

func (w *watchdog) run() {
	ctx, cancel := w.child.bind(context.Background())
	defer cancel()
	last := time.Now()
	_ = schedule.Poll(ctx, watchInterval, func() bool {
		// A longer gap means that we were held up too, as when the whole machine is paused.
		elapsed := min(time.Since(last), askTimeout+watchInterval)
		last = time.Now()
		w.look(ctx, elapsed)
		return false
	})
}

func (w *watchdog) look(ctx context.Context, elapsed time.Duration) {
	list, silent := w.askMaster(ctx)
	w.masterPulse.record(readVitals(w.child.pid), silent, elapsed)
	if len(list.workers) > 0 {
		w.track(list.workers)
		w.askWorkers(ctx, list)
	}
	longest := w.masterPulse.quiet
	for pid, worker := range w.workers {
		v := readVitals(pid)
		if v.parent != w.child.pid {
			delete(w.workers, pid)
			continue
		}
		worker.takeReplies()
		worker.record(v, worker.open == mostOpen, elapsed)
		if !worker.stopping {
			longest = max(longest, worker.quiet)
		}
		if worker.quiet >= w.hungAfter {
			w.endWorker(pid, worker)
		}
	}
	w.child.stalled.Store(longest >= w.hungAfter/stalledShare)
	if w.masterPulse.quiet >= w.hungAfter {
		w.log.Errorf("ending HAProxy: its master (pid %d) has been hung for %s", w.child.pid, w.hungAfter)
		w.child.kill()
	}
}

// askMaster returns the master's list, which is empty if there is none. The master
// is silent only if the question could reach it.
func (w *watchdog) askMaster(ctx context.Context) (_ procList, silent bool) {
	if w.child.state.Load() == stopping { // the socket may be a successor's by now
		return procList{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	reply, err := socket.Run(ctx, w.master.path, "show proc")
	if list, ok := parseProcList(reply); ok && list.pid == w.child.pid {
		return list, false
	}
	return procList{}, err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED)
}

func (w *watchdog) track(pids []int) {
	maps.DeleteFunc(w.workers, func(pid int, _ *worker) bool { return !slices.Contains(pids, pid) })
	for _, pid := range pids {
		if w.workers[pid] == nil {
			w.workers[pid] = &worker{replies: make(chan string, mostOpen)}
		}
	}
}

// askWorkers does nothing during a reload, which hands the listeners over on the
// channel that our questions would take.
func (w *watchdog) askWorkers(ctx context.Context, list procList) {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	default:
		return
	}
	for _, pid := range list.workers {
		if worker := w.workers[pid]; !worker.stopping && worker.open < mostOpen {
			w.askWorker(ctx, pid, worker)
		}
	}
	if newest := list.workers[0]; w.workers[newest].stopping && w.child.state.Load() == serving {
		// Unless a reload has come between the two questions.
		if now, _ := w.askMaster(ctx); len(now.workers) > 0 && now.workers[0] == newest && now.reloads == list.reloads {
			w.child.loseWorker()
		}
	}
}

// askWorker waits only briefly for the reply. takeReplies finds a later one.
func (w *watchdog) askWorker(ctx context.Context, pid int, worker *worker) {
	worker.open++
	go func() {
		reply, _ := socket.Run(ctx, w.master.path, fmt.Sprintf("@!%d show info", pid)) // a failure is an empty reply
		worker.replies <- reply
	}()
	select {
	case reply := <-worker.replies:
		worker.take(reply)
	case <-time.After(askAgain):
	}
}

func (w *worker) takeReplies() {
	for len(w.replies) > 0 {
		w.take(<-w.replies)
	}
}

func (w *worker) take(reply string) {
	w.open--
	w.stopping = w.stopping || socket.Info(reply).Field("Stopping") == "1"
}

// endWorker tries SIGTERM first. After any other fatal signal to its current
// worker, the master ends the old ones too.
func (w *watchdog) endWorker(pid int, worker *worker) {
	if worker.terminated {
		_ = syscall.Kill(pid, syscall.SIGKILL)
		return
	}
	w.log.Errorf("ending a worker of HAProxy (pid %d) that has been hung for %s", pid, w.hungAfter)
	worker.terminated = true
	_ = syscall.Kill(pid, syscall.SIGTERM)
	_ = syscall.Kill(pid, syscall.SIGCONT) // a stopped process acts on no other signal
}
