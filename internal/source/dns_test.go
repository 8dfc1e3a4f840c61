package source

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

func onAgent(id, host string) marathon.App {
	a := app(id, host)
	a.Tasks[0].Host = host
	return a
}

func TestSlowNameHoldsUpNoOtherApp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.set(w.agent("slow"), time.Hour, nil)
		w.put(onAgent("/b", "slow"))
		w.launch(Options{})
		w.pass(time.Second)
		w.serves("/a[1 2] /b[]")

		w.put(onAgent("/c", "quick"))
		w.tell(marathon.TaskChanged, "/c", "quick")
		w.serves("/a[1 2] /b[] /c[quick]")

		w.pass(time.Minute)
		w.set(w.agent("slow"), 0, nil)
		w.pass(10 * time.Second)
		w.serves("/a[1 2] /b[slow] /c[quick]")
		equal(t, "lines about the failure", w.logged("dns fails"), 1)
		equal(t, "lines about its end", w.logged("dns works again"), 1)
	})
}

func TestLastAddressIsKeptWhileItsNameFails(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.set(w.agent("agent"), 500*time.Millisecond, nil)
		w.put(onAgent("/a", "agent"))
		w.start()
		w.set(w.agent("agent"), 0, errors.New("no such host"))
		w.pass(10 * time.Minute)
		w.serves("/a[agent]")
		w.neverServed("/a[]")
		equal(t, "lines about it", w.logged("no such host"), 1)
	})
}

func TestLastTaskServesUntilTheAgentOfItsSuccessorIsLookedUp(t *testing.T) {
	for name, c := range map[string]struct {
		lookup endpoint
		then   string
	}{
		"resolves": {endpoint{delay: time.Second}, "/a[new]"},
		"fails":    {endpoint{delay: time.Second, err: errors.New("no such host")}, "/a[]"},
		"hangs":    {endpoint{delay: time.Hour}, "/a[]"},
	} {
		for order, stillListed := range map[string]bool{"killed after the fetch": true, "gone by the fetch": false} {
			t.Run(name+", "+order, func(t *testing.T) {
				inWorld(t, func(_ *testing.T, w *world) {
					old, next := app("/a", "1"), onAgent("/a", "new")
					w.put(old)
					w.start()
					w.set(w.agent("new"), c.lookup.delay, c.lookup.err)
					if stillListed {
						next.Tasks = append(next.Tasks, old.Tasks...)
					}
					w.put(next)
					w.tell(marathon.TaskChanged, "/a", "new")
					if stillListed {
						next.Tasks = slices.Clone(next.Tasks)
						next.Tasks[1].State = "TASK_KILLING"
						w.put(next)
					}
					w.tell(marathon.TaskDying, "/a", "1")
					spared := min(c.lookup.delay, lookupTimeout)
					if !stillListed {
						spared = state.EndedGrace
					}
					w.pass(spared - time.Millisecond)
					w.neverServed("/a[]")
					if w.pass(time.Millisecond); !stillListed {
						w.serves("/a[]")
						w.pass(c.lookup.delay)
					}
					w.serves(c.then)
				})
			})
		}
	}
}

func TestDeletedAppWaitsForNoLookup(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.put(app("/b", "3"))
		w.start()
		w.set(w.agent("new"), time.Hour, nil)
		w.put(onAgent("/b", "new"))
		w.tell(marathon.TaskChanged, "/b", "new")
		w.remove("/b")
		w.tell(marathon.AppDeleted, "/b", "")
		w.serves("/a[1 2]")
		w.neverServed("/b[]")
	})
}
