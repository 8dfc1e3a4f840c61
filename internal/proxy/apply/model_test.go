package apply

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// A scenario is random changes, failures and crashes. The machine itself checks that
// no invalid config is loaded, and that none is reported as applied before it ran.
type scenario struct {
	*rand.Rand
	m       *machine
	r       *run
	options Options
	ours    bool

	name     string
	servers  []int
	lastName int
	doc      *conf.Document
	history  []string
}

func TestApplierConvergesThroughChangesFailuresAndCrashes(t *testing.T) {
	for seed := range uint64(400) {
		synctest.Test(t, func(t *testing.T) {
			s := newScenario(t, seed)
			defer func() {
				if t.Failed() {
					t.Logf("seed %d, ours %t, Runtime API %t:\n%s", seed, s.ours, s.options.RuntimeAPI, strings.Join(s.history, "\n"))
				}
			}()
			for range 3 {
				for range 25 {
					s.history = append(s.history, s.step())
					synctest.Wait()
					s.wantNoDeadServer()
				}
				s.healAndWantConvergence()
			}
		})
	}
}

func newScenario(t *testing.T, seed uint64) *scenario {
	s := &scenario{Rand: rand.New(rand.NewPCG(seed, 0)), m: newMachine(t), name: "c0", servers: []int{1, 2}}
	s.ours = s.IntN(3) > 0
	s.options = Options{
		RuntimeAPI: s.IntN(4) > 0, MaxRetries: s.IntN(4) - 1, ReloadGap: schedule.Backoff{First: time.Second, Max: time.Duration(s.IntN(3)) * time.Second},
		ReloadRetry: schedule.Backoff{First: time.Second, Max: 10 * time.Second},
	}
	s.r = s.m.start(s.options, s.ours)
	s.submit(Trigger{})
	return s
}

func (s *scenario) submit(trigger Trigger) {
	s.doc = config(s.name, s.servers...)
	s.r.set(s.doc, trigger)
}

func (s *scenario) rename(prefix string) {
	s.lastName++
	s.name = fmt.Sprint(prefix, s.lastName)
}

func (s *scenario) step() string {
	switch s.IntN(12) {
	case 0, 1, 2:
		s.servers = []int{s.servers[1], s.servers[1] + 1}
		s.submit(Trigger{ChangedAt: time.Now()})
		return fmt.Sprint("servers ", s.servers)
	case 3, 4:
		s.rename([]string{"c", "c", "c", "bad", "incomplete"}[s.IntN(5)])
		s.submit(Trigger{})
		return "config " + s.name
	case 5:
		trigger := Trigger{Resync: true, Retry: s.IntN(2) == 0}
		s.r.set(s.doc, trigger)
		return fmt.Sprintf("%+v", trigger)
	case 6:
		f := faults{s.IntN(4) == 0, s.IntN(4) == 0, s.IntN(3) == 0, s.duration(), s.duration()}
		s.m.set(f)
		return fmt.Sprintf("faults %+v", f)
	case 7:
		if s.ours {
			s.m.kill()
			return "HAProxy dies"
		}
	case 8:
		return s.restart()
	case 9:
		s.r.ReloadFiles()
		return "reload the files"
	}
	d := s.duration()
	time.Sleep(d)
	return "wait " + d.String()
}

func (s *scenario) duration() time.Duration {
	return []time.Duration{0, 30 * time.Millisecond, 700 * time.Millisecond, 4 * time.Second}[s.IntN(4)]
}

func (s *scenario) restart() (what string) {
	if what = "we stop"; s.IntN(2) == 0 {
		s.r.crash()
		what = "we crash"
	}
	s.r.stop()
	if s.ours {
		s.m.with(func() { s.m.runs, s.m.exited = "", make(chan error, 1000) })
	}
	s.r = s.m.start(s.options, s.ours)
	s.submit(Trigger{Resync: true})
	return what
}

// wantNoDeadServer holds whatever else is stuck, unless an operator has had the files reloaded.
func (s *scenario) wantNoDeadServer() {
	if !s.options.RuntimeAPI || s.mayBeOverridden() {
		return
	}
	s.m.with(func() {
		_, servers, running := strings.Cut(s.m.runs, "backend b\n")
		if _, want, _ := strings.Cut(textOf(s.doc), "backend b\n"); running && servers != want {
			s.m.t.Fatalf("HAProxy has the servers\n%swant\n%s", servers, want)
		}
	})
}

// mayBeOverridden reports whether the files were reloaded after the last change of servers.
func (s *scenario) mayBeOverridden() bool {
	for _, step := range slices.Backward(s.history) {
		if strings.HasPrefix(step, "servers") || step == "reload the files" {
			return step == "reload the files"
		}
	}
	return false
}

func (s *scenario) healAndWantConvergence() {
	s.history = append(s.history, "heal")
	s.m.set(faults{})
	time.Sleep(time.Minute) // for what is under way
	synctest.Wait()
	// Help comes only where the applier cannot be expected to get on by itself.
	switch {
	case !strings.HasPrefix(s.name, "c"):
		s.rename("c")
		s.submit(Trigger{})
	case strings.HasSuffix(s.r.lastOutcome(), string(GaveUp)):
		s.r.set(s.doc, Trigger{Resync: true, Retry: true})
	case s.mayBeOverridden():
		s.r.set(s.doc, Trigger{Resync: true})
	}
	time.Sleep(time.Minute)
	synctest.Wait()

	var loads, checks int
	last := s.r.lastOutcome()
	s.m.with(func() {
		want := textOf(s.doc)
		if s.m.runs != want || s.m.disk != want || last != s.name+" applied" || len(s.r.errors) > 0 || s.ours && !s.r.serving {
			s.m.t.Fatalf("want\n%sHAProxy runs\n%sthe disk has\n%sthe last outcome is %q, the errors are %q, serving is %t",
				want, s.m.runs, s.m.disk, last, s.r.errors, s.r.serving)
		}
		loads, checks = len(s.m.loads), s.m.checks
	})
	time.Sleep(time.Hour)
	s.m.with(func() {
		if len(s.m.loads) != loads || s.m.checks != checks {
			s.m.t.Fatal("checks or reloads go on although nothing changes")
		}
	})
}
