package live

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

const x = "backend x\n  balance roundrobin\n  option httpchk GET /health"

// load sends requests until the result is called. served waits for some more to succeed.
func load(r *rig) (served, stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var clients sync.WaitGroup
	var count atomic.Int64
	for range 4 {
		clients.Go(func() {
			for ctx.Err() == nil {
				if _, _, err := r.get("/x"); err != nil {
					r.t.Errorf("a request failed: %v", err)
				}
				count.Add(1)
			}
		})
	}
	served = func() {
		from := count.Load()
		testbed.Eventually(r.t, func() error {
			if n := count.Load() - from; n < 20 {
				return fmt.Errorf("only %d requests", n)
			}
			return nil
		})
	}
	return served, func() { cancel(); clients.Wait() }
}

func TestRollingReplacementUnderLoadLosesNoRequestAndKeepsTheWorker(t *testing.T) {
	t.Parallel()
	r := start(t, x, newTask(t, "t").line("check"))
	worker := r.pid()
	served, stop := load(r)
	defer stop()
	for i := range 40 {
		served()
		r.update(x, newTask(t, fmt.Sprint("t", i)).line("check"))
		r.DeleteIdle(t.Context())
	}
	r.deleteIdle()
	r.want("x/t39 UP")
	if r.pid() != worker {
		t.Error("the worker changed")
	}
}

func TestARemovedServerFinishesItsRequestsAndIsDeletedOnceIdle(t *testing.T) {
	t.Parallel()
	a, b := newTask(t, "a"), newTask(t, "b")
	r := start(t, x, a.line())
	finish := a.occupy(r, "x")
	if outcome := r.update(x, b.line()); fmt.Sprint(outcome.Ops) != "[add x/b remove x/a]" || outcome.Leaving != 1 {
		t.Errorf("got %+v", outcome)
	}
	if left := r.DeleteIdle(t.Context()); left != 1 {
		t.Errorf("%d left, want the busy server", left)
	}
	r.wantAnswer("/x", "b")
	finish()
	r.deleteIdle()
	r.want("x/b unchecked")
}

func TestAnIPv6ServerIsAddedAndKeptInMaintenance(t *testing.T) {
	t.Parallel()
	a := newTaskAt(t, "a", "[::1]:0")
	r := start(t, x)
	r.update(x, a.line("check"))
	r.wantAnswer("/x", "a")
	r.send("disable server x/a")
	r.reload(x, a.line("check"))
	r.wantFixed(0)
	r.want("x/a MAINT")
}

func TestAServerThatComesBack(t *testing.T) {
	t.Parallel()
	a := newTask(t, "a")
	t.Run("cancels its deletion", func(t *testing.T) {
		r := start(t, x, a.line("check"))
		defer a.occupy(r, "x")()
		r.update(x)
		if outcome := r.update(x, a.line("check")); outcome.Leaving != 0 {
			t.Errorf("got %+v", outcome)
		}
		r.deleteIdle()
		r.wantAnswer("/x", "a")
	})
	t.Run("with other options is replaced", func(t *testing.T) {
		r := start(t, x, a.line())
		r.update(x)
		r.update(x, a.line("weight 9"))
		r.deleteIdle()
		if got := r.states("weight"); got != "x/a unchecked 9" {
			t.Error(got)
		}
	})
	t.Run("with other options while busy takes a reload", func(t *testing.T) {
		r := start(t, x, a.line())
		defer a.occupy(r, "x")()
		r.update(x)
		r.wantReload("backend x: server a must be replaced: it still has connections", x, a.line("weight 9"))
		r.reload(x, a.line("weight 9"))
		r.update(x, a.line("weight 9"))
		r.wantAnswer("/x", "a")
	})
	t.Run("under another name does without its id", func(t *testing.T) {
		r := start(t, x, "server old "+a.address+" id 5")
		r.update(x)
		r.update(x, "server new "+a.address+" id 5")
		r.want("x/new unchecked, x/old MAINT")
		r.wantAnswer("/x", "a")
	})
}

func (r *rig) wantReload(reason string, backends ...string) {
	r.t.Helper()
	if got := r.Update(r.t.Context(), r.doc(backends...), nil).Reload; !strings.Contains(got, reason) {
		r.t.Fatalf("the reason to reload is %q, want %q", got, reason)
	}
}

func TestEachFallbackTakesAKilledServerOutAndThenReloads(t *testing.T) {
	t.Parallel()
	a, b, c := newTask(t, "a"), newTask(t, "b"), newTask(t, "c")
	for reason, change := range map[string]struct{ head, added string }{
		"balance source":       {"backend x\n balance source", c.line()},
		"balance static-rr":    {"defaults\n mode http\n balance static-rr\nbackend x", c.line()},
		"option non-stick":     {x + "\n default-server non-stick", c.line()},
		"http-reuse never":     {x + "\n http-reuse never", c.line()},
		"use-server":           {x + "\n use-server b if { path /b }", c.line()},
		"not an IP address":    {x, "server c ipv4@" + c.address},
		"option max-reuse":     {x, c.line("max-reuse 9")},
		"HAProxy answered add": {x, c.line("ssl")}, // no CA to verify it with
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			r := start(t, change.head, a.line(), b.line())
			r.wantReload(reason, change.head, b.line(), change.added)
			r.want("x/a MAINT, x/b unchecked")
			r.wantAnswer("/x", "b")
			r.wantSameAsFresh()

			added := strings.TrimSuffix(change.added, "ssl")
			r.reload(change.head, b.line("disabled"), added)
			r.update(change.head, b.line("disabled"), added)
			r.wantAnswer("/x", "c")
		})
	}
}

func TestARefusalCostsOneBackendAndAsksForAReloadUntilThereIsOne(t *testing.T) {
	t.Parallel()
	a, b := newTask(t, "a"), newTask(t, "b")
	r := start(t, x, a.line(), "backend y", a.line())
	r.wantReload("backend x: HAProxy answered add server c", x, a.line(), b.line(), line("c", b.address, "inter soon"), "backend y", b.line())
	r.deleteIdle()
	r.want("x/a unchecked, y/b unchecked")
	r.wantSameAsFresh()
	r.wantReload("backend x: HAProxy answered", x, a.line(), "backend y", b.line())
	r.reload(x, a.line(), "backend y", b.line())
	r.update(x, b.line(), "backend y", b.line())
}

func TestADeadSocketAsksForAReloadAndLosesNoKill(t *testing.T) {
	t.Parallel()
	a, b := newTask(t, "a"), newTask(t, "b")
	r := start(t, x, a.line(), b.line())
	before := r.Running()
	r.rename("admin", "away")
	r.wantReload("no such file", x, b.line())
	if _, _, err := r.Reconcile(t.Context()); err == nil || r.Running() != before {
		t.Errorf("Reconcile gave %v, or the running document moved on", err)
	}
	r.rename("away", "admin")
	r.wantReload("no such file", x, b.line())
	r.want("x/a MAINT, x/b unchecked")
}

func (r *rig) rename(from, to string) {
	if err := os.Rename(r.path(from), r.path(to)); err != nil {
		r.t.Fatal(err)
	}
}

func TestNothingIsSentBeforeTheFirstConfig(t *testing.T) {
	s := New("", conf.Oldest, nil)
	fixed, reload, err := s.Reconcile(t.Context())
	if got := s.Update(t.Context(), conf.Parse(x), nil); got.Reload != "first config" || s.Running() != nil || fixed != 0 || reload != "" || err != nil {
		t.Errorf("got %+v and %d, %q, %v", got, fixed, reload, err)
	}
}

func TestAnOperatorsModeOutlastsOurDrain(t *testing.T) {
	t.Parallel()
	a := newTask(t, "a")
	active, drained := a.line("check"), a.line("check disabled")
	for name, changes := range map[string]func(*rig){
		"at run time":        func(r *rig) { r.update(x, drained); r.update(x, active) },
		"removed and back":   func(r *rig) { r.update(x); r.update(x, active) },
		"across a reload":    func(r *rig) { r.update(x, drained); r.reload(x, drained); r.update(x, active); r.reload(x, active) },
		"ended by a reload":  func(r *rig) { r.update(x, drained); r.reload(x, active) },
		"with reloads alone": func(r *rig) { r.reload(x, drained); r.reload(x, drained); r.reload(x, active) },
		"ended during reload": func(r *rig) {
			r.update(x, drained)
			r.reloadWith(r.Running(), func() { r.update(x, active) }, func() {})
		},
	} {
		for state, status := range map[string]string{"ready": "UP", "drain": "DRAIN", "maint": "MAINT"} {
			t.Run(name+" "+state, func(t *testing.T) {
				t.Parallel()
				r := start(t, x, active)
				r.send("set server x/a state " + state)
				changes(r)
				r.update(x, active)
				r.wantFixed(0)
				r.want("x/a " + status)
			})
		}
	}
}
