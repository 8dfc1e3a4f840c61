package live

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

func (r *rig) savedState() string {
	r.t.Helper()
	text, err := os.ReadFile(r.path("state"))
	if err != nil {
		r.t.Fatal(err)
	}
	return string(text)
}

func TestAReloadKeepsFailedChecksAndMaintenanceAndNothingElse(t *testing.T) {
	t.Parallel()
	up, sick, other := newTask(t, "up"), newTask(t, "sick"), newTask(t, "other")
	sick.sick.Store(true)
	const often, seldom, never = "check inter 20ms", "check inter 5s", "check inter 1h"
	r := start(t, x, line("fixed", sick.address, often), line("down", sick.address, seldom), line("freed", sick.address, often), line("moved", up.address, seldom),
		line("maint", up.address, "weight 2"), line("drain", up.address, seldom), line("ours", up.address, "disabled "+seldom), line("back", up.address, seldom))
	for _, command := range []string{"disable server x/maint", "disable server x/moved", "set server x/drain state drain", "set weight x/maint 50"} {
		r.send(command)
	}
	r.await("x/back UP, x/down DOWN, x/drain DRAIN, x/fixed DOWN, x/freed DOWN, x/maint MAINT, x/moved MAINT, x/ours MAINT")
	r.Update(t.Context(), conf.Parse(strings.Replace(string(r.Running().Bytes()), line("back", up.address, seldom), "", 1)), nil)

	// First checks are spread over the interval, so the last server's is far off.
	next := r.doc(x, line("freed", sick.address, ""), line("moved", other.address, never),
		line("maint", up.address, "weight 2"), line("drain", up.address, never), line("ours", up.address, never), line("back", up.address, never),
		line("down", sick.address, seldom), line("fixed", sick.address, never))
	r.reloadWith(next, func() {
		if saved := r.savedState(); strings.Count(saved, "\n") != 4 {
			t.Errorf("want three servers in\n%s", saved)
		}
	}, func() {})
	r.want("x/back UP, x/down DOWN, x/drain DRAIN, x/fixed UP, x/freed unchecked, x/maint MAINT, x/moved UP, x/ours UP")
	if stats := r.stats(); stats["x/moved"]["addr"] != other.address || stats["x/maint"]["weight"] != "2" {
		t.Errorf("the state overrode the config: %s", r.states("addr", "weight"))
	}
	if saved := r.savedState(); saved != stateHeader {
		t.Errorf("left in the state file: %s", saved)
	}
}

func TestOnlyAChangeToTheCheckStartsItAfresh(t *testing.T) {
	t.Parallel()
	a := newTask(t, "a")
	a.sick.Store(true)
	r := start(t, x, a.line("check inter 1h"))
	r.await("x/a DOWN")
	for _, c := range []struct {
		setting string
		lines   int
	}{{"  timeout server 7s", 1}, {"  http-check expect status 503", 0}} {
		r.reloadWith(r.doc(x, c.setting, a.line("check inter 1h")), func() {
			if saved := r.savedState(); strings.Count(saved, "\n") != 1+c.lines {
				t.Errorf("after %s: want %d servers in\n%s", c.setting, c.lines, saved)
			}
		}, func() {})
	}
	r.await("x/a UP")
}

func TestASavedServerRecoversWithItsNewCheck(t *testing.T) {
	t.Parallel()
	a, b := newTask(t, "a"), newTask(t, "b")
	a.sick.Store(true)
	checkAt := func(k *task) string { return a.line("check inter 20ms port", strings.Split(k.address, ":")[1]) }
	r := start(t, x, checkAt(a))
	r.await("x/a DOWN")
	r.reload(x, checkAt(b))
	r.await("x/a UP")

	r.send("disable health x/a")
	r.send("disable server x/a")
	r.reload(x, a.line("check inter 500ms rise 1 ssl verify none"))
	r.send("enable server x/a")
	r.await("x/a DOWN")
	a.sick.Store(false)
	r.await("x/a UP")
	if _, header, err := r.get("/x"); !strings.Contains(header.Get("Seen"), "TLS") {
		t.Errorf("got %v, %v", header, err)
	}
}

func TestMaintenanceThatTheOperatorEndedIsNotBroughtBack(t *testing.T) {
	t.Parallel()
	a := newTask(t, "a")
	r := start(t, x, a.line())
	r.send("disable server x/a")
	r.wantFixed(0)
	r.send("enable server x/a")
	r.reload(x, a.line("disabled"))
	r.update(x, a.line())
	r.wantAnswer("/x", "a")
}

func TestChangesDuringAReloadReachTheNewWorker(t *testing.T) {
	t.Parallel()
	a, b, c, d := newTask(t, "a"), newTask(t, "b"), newTask(t, "c"), newTask(t, "d")
	first := []string{x, a.line("check"), b.line("check disabled"), c.line("check")}
	second := []string{x, b.line("check"), c.line("check disabled"), d.line("check")}
	const asFirst, asSecond = "x/a UP, x/b MAINT, x/c UP", "x/b UP, x/c MAINT, x/d UP"
	for name, c := range map[string]struct {
		old, new, last []string
		want           string
	}{
		"sent to the old worker": {second, second, second, asSecond},
		"sent to the new worker": {first, second, second, asSecond},
		"undone in between":      {second, first, first, asFirst},
		"undone afterwards":      {first, second, first, asFirst},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, first...)
			r.reloadWith(r.doc(first...), func() { r.update(c.old...) }, func() { r.update(c.new...) })
			r.update(c.last...)
			r.deleteIdle()
			r.want(c.want)
		})
	}
}

// An update that the old worker refuses halfway is repeated, and may then reach the new
// worker before Reload has found it. The test takes Reload's steps itself, to fix their order.
func TestUndrainThatReachesBothWorkersIsNoOperatorsMaintenance(t *testing.T) {
	t.Parallel()
	a := newTask(t, "a")
	r := start(t, x, a.line("disabled"))
	next := r.Running()
	r.reloading = true
	r.update(x, a.line())
	r.running.Store(next)
	r.swap(next)
	r.update(x, a.line())
	r.useNewWorker(successor{doc: next, drained: r.drainedIn(next)})
	r.reloading = false
	r.update(x, a.line())
	r.want("x/a unchecked")
}

func TestFailuresDuringAReloadCauseNoOther(t *testing.T) {
	t.Parallel()
	a, b := newTask(t, "a"), newTask(t, "b")
	r := start(t, x, a.line(), "backend y", a.line())
	during := func(backends ...string) {
		if reason := r.Update(t.Context(), r.doc(backends...), nil).Reload; reason != "" && reason != "new backend y" {
			t.Errorf("asked for another reload: %s", reason)
		}
	}
	r.reloadWith(r.doc(x, a.line()), func() {
		r.rename("admin", "away")
		during(x, b.line(), "backend y", a.line())
		r.rename("away", "admin")
	}, func() { during(x, b.line(), "backend y", b.line()) })
	r.update(x, b.line())
	r.want("x/a MAINT, x/b unchecked")
}

func TestAFailedReloadAdoptsNothingAndLeavesNoState(t *testing.T) {
	t.Parallel()
	a, b := newTask(t, "a"), newTask(t, "b")
	r := start(t, x, a.line(), b.line())
	r.send("disable server x/b")
	failure := errors.New("no")
	err := r.Reload(t.Context(), r.doc(x, b.line(), "backend y"), func(context.Context) error { r.update(x, b.line()); return failure }, func() {})
	if !errors.Is(err, failure) || r.savedState() != stateHeader {
		t.Errorf("got %v and the state %q", err, r.savedState())
	}
	r.update(x, b.line())
	r.deleteIdle()
	r.want("x/b MAINT")
}

func TestAReloadThatReturnsEarlyStillFindsItsState(t *testing.T) {
	t.Parallel()
	a := newTask(t, "a")
	r := start(t, x, a.line())
	r.send("disable server x/a")
	old := r.pid()
	if err := r.Reload(t.Context(), r.Running(), func(context.Context) error { return r.master.Process.Signal(syscall.SIGUSR2) }, func() {}); err != nil {
		t.Fatal(err)
	}
	r.awaitWorker(old)
	r.want("x/a MAINT")
}

func TestADrainFromBeforeOurStartEndsWithItsCause(t *testing.T) {
	t.Parallel()
	a := newTask(t, "a")
	r := start(t, x, a.line())
	r.update(x, a.line("disabled"))
	r.SetRunning(r.Running())
	r.reload(x, a.line())
	r.wantAnswer("/x", "a")
}

func TestTheStateFileIsWhereHAProxyLooksForIt(t *testing.T) {
	for global, want := range map[string]string{
		"server-state-base /run":                                "",
		"server-state-file s":                                   "s",
		"server-state-file s\n server-state-base /run/":         "/run/s",
		"server-state-base /run\n server-state-file /a/s":       "/a/s",
		"server-state-file a\nglobal\n server-state-file 'b c'": "b c",
	} {
		if got := stateFile(conf.Parse(fmt.Sprintf("global\n %s\n", global))); got != want {
			t.Errorf("%q: got %q, want %q", global, got, want)
		}
	}
}

func BenchmarkReadingTheStateOf15000Servers(b *testing.B) {
	var backends []string
	for i := range 5000 {
		backends = append(backends, fmt.Sprint("backend b", i), line("a", "127.0.0.1:1", ""), line("b", "127.0.0.1:2", ""), line("c", "127.0.0.1:3", ""))
	}
	r := start(b, backends...)
	r.send("disable server b77/a")
	b.Run("for a reload", func(b *testing.B) {
		for b.Loop() {
			if saved, _ := r.stateToKeep(b.Context(), r.Running()); strings.Count(saved, "\n") != 1 {
				b.Fatal(saved)
			}
		}
	})
	b.Run("to reconcile", func(b *testing.B) {
		for b.Loop() {
			r.wantFixed(0)
		}
	})
}
