package apply

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

var everyTenSeconds = schedule.Backoff{First: 10 * time.Second, Max: 10 * time.Second}

// loadsWithin lets time pass, and returns the distinct moments of the loads since a start.
func (m *machine) loadsWithin(start time.Time, d time.Duration) string {
	time.Sleep(time.Until(start.Add(d)))
	synctest.Wait()
	var after []time.Duration
	m.with(func() {
		for _, at := range m.loads {
			if !at.Before(start) {
				after = append(after, at.Sub(start))
			}
		}
	})
	return fmt.Sprint(slices.Compact(after))
}

// serving returns an applier whose HAProxy has run the config "first" for an hour.
func serving(t *testing.T, o Options) (*machine, *run) {
	m := newMachine(t)
	r := m.start(o, true)
	r.set(config("first", 1), Trigger{})
	time.Sleep(time.Hour)
	return m, r
}

func TestFailedReloadIsRetriedAtItsInterval(t *testing.T) {
	for retries, want := range map[int]string{0: "[0s]", 2: "[0s 10s 20s]", -1: "[0s 10s 20s 30s 40s]"} {
		synctest.Test(t, func(t *testing.T) {
			m, r := serving(t, Options{MaxRetries: retries, ReloadRetry: everyTenSeconds})
			began, doc := time.Now(), config("second", 1)
			m.set(faults{reload: true})
			r.set(doc, Trigger{})
			r.set(doc, Trigger{Resync: true})
			if got := m.loadsWithin(began, 45*time.Second); got != want {
				t.Errorf("with %d retries: loads at %s, want %s", retries, got, want)
			}
		})
	}
}

func TestTaskChangesDoNotHurryAFailingReloadButOtherChangesDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := serving(t, Options{RuntimeAPI: true, MaxRetries: -1, ReloadRetry: everyTenSeconds})
		began := time.Now()
		m.set(faults{reload: true})
		for server := range 3 {
			r.set(config("second", 1+server), Trigger{})
			time.Sleep(time.Second)
		}
		r.set(config("third", 3), Trigger{})
		if got := m.loadsWithin(began, 15*time.Second); got != "[0s 3s 13s]" {
			t.Errorf("loads at %s", got)
		}
	})
}

func TestDelayOfAChangeDoesNotCountFromAnEarlierOneThatFailed(t *testing.T) {
	for name, f := range map[string]faults{"bad": {}, "unloadable": {reload: true}} {
		synctest.Test(t, func(t *testing.T) {
			m, r := serving(t, Options{RuntimeAPI: true, MaxRetries: 2, ReloadRetry: everyTenSeconds})
			m.set(f)
			for server := range 2 { // a task that changes meanwhile waits for no reload
				r.set(config(name, 1+server), Trigger{ChangedAt: time.Now()})
				time.Sleep(time.Hour + time.Second)
			}
			m.set(faults{})
			r.set(config("fixed", 2), Trigger{ChangedAt: time.Now().Add(-time.Second)})
			m.with(func() {
				if got := r.lastChange; got.Kind != Reloaded || got.Delay != time.Second {
					t.Errorf("after the config %s: got %+v, want a reload after 1s", name, got)
				}
			})
		})
	}
}

func TestErrorFromComparingWithADyingWorkerEndsWithTheRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := serving(t, Options{RuntimeAPI: true})
		wantErrors := func(want int) {
			t.Helper()
			m.with(func() {
				if len(r.errors) != want {
					t.Errorf("got the errors %v, want %d", r.errors, want)
				}
			})
		}
		m.with(func() { r.reconcileErr = errors.New("connection reset") })
		r.set(config("first", 1), Trigger{Resync: true})
		wantErrors(1)
		m.with(func() { r.reconcileErr = nil })
		m.kill()
		time.Sleep(time.Minute)
		wantErrors(0)
	})
}

func TestReloadsKeepTheirGapAndBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := serving(t, Options{ReloadGap: schedule.Backoff{First: time.Second, Max: time.Second}, MaxRetries: -1, ReloadRetry: schedule.Backoff{First: time.Second, Max: time.Minute}})
		began := time.Now()
		for i := range 3 {
			r.set(config(fmt.Sprint("burst", i), 1), Trigger{})
		}
		m.set(faults{reload: true})
		if got := m.loadsWithin(began, 10*time.Second); got != "[0s 1s 2s 4s 8s]" {
			t.Errorf("loads at %s", got)
		}
	})
}

func TestGapGrowsWhileChangesKeepComingAndEndsAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := serving(t, Options{ReloadGap: schedule.Backoff{First: time.Second, Max: 5 * time.Second}})
		for round := range 2 {
			began := time.Now()
			for i := range 150 {
				r.set(config(fmt.Sprint("storm", round, "-", i), 1), Trigger{})
				time.Sleep(100 * time.Millisecond)
			}
			if got := m.loadsWithin(began, 17*time.Second+5*time.Second+burstEndsAfter); got != "[0s 1s 3s 7s 12s 17s]" {
				t.Errorf("loads at %s", got)
			}
		}
	})
}

func TestRewriteBringsBackTheRunningConfigEvenWhileTheDesiredOneIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := serving(t, Options{RuntimeAPI: true})
		r.set(config("bad", 1), Trigger{})
		began := time.Now()
		m.with(func() { m.disk = "" })
		r.Rewrite("deleted")
		if got := m.loadsWithin(began, time.Hour); got != "[0s]" || nameIn(m.disk) != "first" || nameIn(m.runs) != "first" {
			t.Errorf("loads at %s, and the disk has %q", got, m.disk)
		}
	})
}

func TestRestartsBackOffAndNeverGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := serving(t, Options{})
		m.set(faults{reload: true})
		m.kill()
		if got := m.loadsWithin(time.Now(), 20*time.Second); got != "[0s 100ms 300ms 700ms 1.5s 3.1s 6.3s 11.3s 16.3s]" || r.serving {
			t.Errorf("starts at %s, serving %v", got, r.serving)
		}
		m.set(faults{})
		if m.loadsWithin(time.Now(), 5*time.Second); !r.serving || len(r.errors) > 0 {
			t.Errorf("serving %v, with errors %v", r.serving, r.errors)
		}
	})
}

func TestDeathCutsACheckShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := serving(t, Options{})
		m.set(faults{checkTime: time.Hour})
		r.set(config("second", 1), Trigger{})
		m.kill()
		if synctest.Wait(); nameIn(m.runs) != "first" {
			t.Errorf("HAProxy runs %q", m.runs)
		}
	})
}

func TestEditOnDiskStaysUntilTheNextChangeOrResync(t *testing.T) {
	for name, then := range map[string]Trigger{"change": {}, "resync": {Resync: true}} {
		synctest.Test(t, func(t *testing.T) {
			m, doc := newMachine(t), config("first", 1)
			r := m.start(Options{RuntimeAPI: true}, true)
			r.set(doc, Trigger{})
			edit := textOf(config("edited", 9))
			m.with(func() { m.disk = edit })
			r.ReloadFiles()
			synctest.Wait()
			r.set(doc, Trigger{})
			if time.Sleep(time.Hour); m.runs != edit || m.disk != edit {
				t.Fatalf("the edit was undone: HAProxy runs\n%s", m.runs)
			}
			if name == "change" {
				doc = config("first", 2)
			}
			if r.set(doc, then); m.runs != textOf(doc) || m.disk != textOf(doc) {
				t.Errorf("after a %s HAProxy runs\n%s", name, m.runs)
			}
		})
	}
}

func TestHAProxyComesBackAlthoughItsFilesWereDeleted(t *testing.T) {
	for name, before := range map[string]func(*run){
		"with no desired config": func(*run) {},
		"with a refused one":     func(r *run) { r.set(config("bad", 1), Trigger{}) },
		"after a reload of the missing files": func(r *run) {
			r.set(config("first", 1), Trigger{})
			r.m.with(func() { r.m.disk = "" })
			r.ReloadFiles()
			synctest.Wait()
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := newMachine(t)
			m.disk = textOf(config("first", 1))
			before(m.start(Options{RuntimeAPI: true}, true))
			m.with(func() { m.disk = "" })
			m.kill()
			if m.loadsWithin(time.Now(), time.Second); nameIn(m.runs) != "first" {
				t.Errorf("%s: HAProxy runs %q", name, m.runs)
			}
		})
	}
}

func TestAfterACrashHAProxyStartsFromAConfigThatHasLoaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := serving(t, Options{RuntimeAPI: true})
		m.set(faults{reloadTime: time.Hour})
		r.set(config("second", 1), Trigger{})
		r.crash()
		m.with(func() { m.runs, m.faults = "", faults{} })
		if m.start(Options{RuntimeAPI: true}, true); nameIn(m.runs) != "first" || m.disk != m.runs || m.pending {
			t.Errorf("HAProxy runs %q, the disk has %q, pending is %t", nameIn(m.runs), nameIn(m.disk), m.pending)
		}
	})
}

// The monitor logs a line whenever an error begins or ends.
func TestLastingFailureIsOneErrorThatEndsOnce(t *testing.T) {
	for _, f := range []faults{{check: true}, {write: true}, {reload: true}} {
		synctest.Test(t, func(t *testing.T) {
			m, r := serving(t, Options{RuntimeAPI: true, MaxRetries: -1, ReloadRetry: everyTenSeconds})
			m.set(f)
			for server := range 5 {
				r.set(config("second", 1+server), Trigger{Resync: true})
				time.Sleep(time.Minute)
			}
			m.set(faults{})
			if m.loadsWithin(time.Now(), time.Minute); r.errorsEnded != 1 || len(r.errors) > 0 {
				t.Errorf("%+v: %d errors have ended, and these are left: %v", f, r.errorsEnded, r.errors)
			}
		})
	}
}
