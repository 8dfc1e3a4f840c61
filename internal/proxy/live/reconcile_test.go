package live

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func (r *rig) wantFixed(want int) {
	r.t.Helper()
	if fixed, reload, err := r.Reconcile(r.t.Context()); fixed != want || reload != "" || err != nil {
		r.t.Fatalf("Reconcile gave %d, %q, %v, want %d fixed", fixed, reload, err, want)
	}
}

func TestReconcileUndoesDrift(t *testing.T) {
	t.Parallel()
	a, b := newTask(t, "a"), newTask(t, "b")
	for name, commands := range map[string][]string{
		"missing":            {"disable server x/a", "del server x/a"},
		"stray":              {"add server x/stray " + b.address, "enable server x/stray"},
		"wrong address":      {"set server x/a addr 127.0.0.2"},
		"wrong port":         {"set server x/a addr 127.0.0.1 port " + strings.Split(b.address, ":")[1]},
		"drain not in force": {"enable server x/b"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, x, a.line(), b.line("disabled"))
			before := r.states("addr")
			for _, command := range commands {
				r.send(command)
			}
			testbed.Eventually(t, func() error { // 3.x changes an address in the background
				if r.states("addr") == before {
					return errors.New("no drift yet")
				}
				return nil
			})
			r.wantFixed(1)
			r.wantFixed(0)
			r.deleteIdle()
			r.want("x/a unchecked, x/b MAINT")
			r.wantAnswer("/x", "a")
		})
	}
}

func TestReconcileEndsADrainThatOutlivedItsCause(t *testing.T) {
	t.Parallel()
	a := newTask(t, "a")
	r := start(t, x, a.line("disabled"))
	r.SetRunning(r.doc(x, a.line()))
	r.wantFixed(1)
	r.wantAnswer("/x", "a")
	r.send("disable server x/a")
	r.wantFixed(0)
	r.want("x/a MAINT")
}

func TestReconcileLeavesAloneWhatIsNoDrift(t *testing.T) {
	t.Parallel()
	a, sick := newTask(t, "a"), newTask(t, "sick")
	sick.sick.Store(true)
	r := start(t, x, a.line(), sick.line("check inter 20ms"),
		"backend t\n server-template s 1 "+a.address, "backend u\n server s unix@/nowhere",
		"backend v\n default-server disabled", a.line(), "backend w\n disabled", a.line())
	r.send("disable server x/a")
	const states = "t/s1 unchecked, u/s unchecked, v/a MAINT, x/a MAINT, x/sick DOWN"
	r.await(states)
	r.wantFixed(0)
	r.want(states)
}

func TestReconcileAsksOnceForTheReloadThatItNeeds(t *testing.T) {
	t.Parallel()
	const static = "backend x\n balance source"
	a := newTask(t, "a")
	r := start(t, static)
	claimed := r.doc(static, a.line())
	r.SetRunning(claimed)
	const reason = "backend x: server a is missing, and balance source cannot take servers at run time"
	if _, reload, err := r.Reconcile(t.Context()); reload != reason || err != nil {
		t.Fatalf("got %q, %v", reload, err)
	}
	r.wantReload(reason, static, a.line())
	if err := r.Reload(t.Context(), claimed, func(context.Context) error { r.swap(r.doc(static)); return nil }, func() {}); err != nil {
		t.Fatal(err)
	}
	r.wantFixed(0)
}

func TestReconcileAndDeleteIdleBesideUpdateSeeNoDrift(t *testing.T) {
	t.Parallel()
	a, b := newTask(t, "a"), newTask(t, "b")
	r := start(t, x, a.line())
	ctx, cancel := context.WithCancel(t.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	background.Go(func() {
		for ctx.Err() == nil {
			r.DeleteIdle(t.Context())
			if fixed, reload, err := r.Reconcile(t.Context()); fixed > 0 || reload != "" || err != nil {
				t.Errorf("Reconcile gave %d, %q, %v", fixed, reload, err)
			}
		}
	})
	for i := range 100 {
		k := []*task{b, a}[i%2]
		r.update(x, k.line())
		r.wantAnswer("/x", k.name)
	}
}

func TestBackendThatNoReloadFixesIsLoggedOnce(t *testing.T) {
	log, lines := test.NewNullLogger()
	s, failures := New("", conf.Oldest, log), map[string]error{"shop": badReply("no")}
	if s.askForReload(s.worker, failures) == "" {
		t.Fatal("no reload was asked for")
	}
	s.useNewWorker(successor{})
	for range 3 {
		if reason := s.askForReload(s.worker, failures); reason != "" {
			t.Errorf("another reload was asked for: %s", reason)
		}
	}
	if n := len(lines.AllEntries()); n != 1 {
		t.Errorf("got %d lines, want 1", n)
	}
}
