package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

const removalDelay = 5 * time.Minute

func nthID(n int) string { return fmt.Sprintf("/n%02d", n) }

// nth returns an app with one task, t<n>, which has a port of its own on a named agent.
func nth(n int) marathon.App {
	a := app(nthID(n), fmt.Sprint("t", n))
	a.Tasks[0].Host, a.Tasks[0].Ports = "agent", []int{32000 + n}
	return a
}

// fill replaces /a with that many apps.
func (w *world) fill(apps int) {
	w.remove("/a")
	for n := range apps {
		w.put(nth(n))
	}
}

// hide removes the first apps without an event.
func (w *world) hide(apps int) {
	for n := range apps {
		w.remove(nthID(n))
	}
}

func (w *world) follow(o Options) {
	w.launch(o)
	w.send(marathon.Event{Kind: marathon.Connected})
	w.pass(time.Minute)
}

// holds checks how many apps have a task in service, and how many of those are held.
func (w *world) holds(apps, held int) {
	w.t.Helper()
	equal(w.t, "served apps", strings.Count(served(w.latest()), "[t"), apps)
	w.with(func() { equal(w.t, "held apps", w.held, held) })
}

// duringHold runs a test just after 10 of 40 apps have vanished.
func duringHold(t *testing.T, run func(t *testing.T, w *world)) {
	t.Helper()
	inWorld(t, func(t *testing.T, w *world) {
		w.fill(40)
		w.follow(Options{RemovalDelay: removalDelay})
		w.hide(10)
		w.tell(marathon.GroupChanged, "", "")
		w.holds(40, 10)
		run(t, w)
	})
}

func TestOnlyAMassRemovalIsHeld(t *testing.T) {
	for _, c := range []struct {
		apps, gone, held int
		delay            time.Duration
	}{{40, 10, 10, removalDelay}, {41, 10, 0, removalDelay}, {12, 9, 0, removalDelay}, {10, 10, 10, removalDelay}, {40, 30, 0, 0}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				w.fill(c.apps)
				w.follow(Options{RemovalDelay: c.delay})
				w.hide(c.gone)
				w.tell(marathon.GroupChanged, "", "")
				w.holds(c.apps-c.gone+c.held, c.held)
			})
		})
	}
}

func TestMassRemovalWaitsForItsDelay(t *testing.T) {
	for name, c := range map[string]struct {
		pods bool
		poll time.Duration
		lose func(w *world, a marathon.App)
	}{
		"apps":      {lose: func(w *world, a marathon.App) { w.remove(a.ID) }},
		"pods":      {pods: true, lose: func(w *world, a marathon.App) { w.remove(a.ID) }},
		"poll mode": {poll: time.Minute, lose: func(w *world, a marathon.App) { w.remove(a.ID) }},
		"tasks":     {lose: func(w *world, a marathon.App) { a.Tasks = nil; w.put(a) }},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.remove("/a")
				var apps []marathon.App
				for n := range 12 {
					a := nth(n)
					a.Pod = c.pods
					w.put(a)
					apps = append(apps, a)
				}
				archives := 0
				w.launch(Options{RemovalDelay: removalDelay, PollInterval: c.poll, BeforeMassRemoval: func() { w.with(func() { archives++ }) }})
				for _, a := range apps[:10] {
					c.lose(w, a)
				}
				w.pass(cmp.Or(c.poll, resyncInterval))
				w.holds(12, 10)
				w.pass(removalDelay - 1)
				w.holds(12, 10)
				w.with(func() { equal(t, "archives", archives, 0) })
				w.pass(1)
				w.holds(2, 0)
				w.with(func() { equal(t, "archives", archives, 1) })
				equal(t, "lines with the counts", w.logged("10 of the 12 served"), 1)
				equal(t, "lines about its end", w.logged("removal works again"), 1)
			})
		})
	}
}

func TestSyncAcceptsAHeldList(t *testing.T) {
	duringHold(t, func(_ *testing.T, w *world) {
		w.source.Sync()
		w.pass(0)
		w.holds(30, 0)

		w.pass(time.Minute)
		w.hide(20)
		w.tell(marathon.Changed, "", "")
		w.holds(30, 10) // that sync is used up
	})
}

func TestListThatComesBackEndsTheHold(t *testing.T) {
	duringHold(t, func(_ *testing.T, w *world) {
		w.pass(4 * time.Minute)
		w.fill(40)
		w.hide(1)
		w.pass(maxHoldGap)
		w.holds(39, 0)

		w.hide(20)
		w.tell(marathon.Changed, "", "")
		w.pass(4 * time.Minute)
		w.holds(39, 19)
	})
}

func TestOtherAppsAreFollowedDuringAHold(t *testing.T) {
	duringHold(t, func(_ *testing.T, w *world) {
		for n := 40; n < 50; n++ { // the ten are no longer a quarter
			w.put(nth(n))
		}
		w.pass(time.Minute)
		w.holds(50, 10)
	})
}

func TestEventsEndHeldAppsAtOnceAndOnlyThose(t *testing.T) {
	duringHold(t, func(_ *testing.T, w *world) {
		w.tell(marathon.TaskChanged, nthID(0), "t0") // no successor is awaited
		w.tell(marathon.TaskDying, nthID(0), "t0")
		w.holds(39, 10)
		w.tell(marathon.AppDeleted, nthID(1), "")
		w.holds(38, 10)
		w.pass(time.Minute)
		w.holds(38, 8)
	})
}

func TestSingleFetchWithoutTasksEndsNoHeldApp(t *testing.T) {
	duringHold(t, func(_ *testing.T, w *world) {
		w.put(app(nthID(0)))
		w.tell(marathon.TaskChanged, nthID(0), "t0")
		w.pass(time.Minute)
		w.holds(40, 10)
	})
}

func TestAnnouncedRemovalsAreNotHeld(t *testing.T) {
	for _, kind := range []marathon.EventKind{marathon.TaskDying, marathon.AppDeleted} {
		inWorld(t, func(t *testing.T, w *world) {
			w.fill(40)
			w.follow(Options{RemovalDelay: removalDelay})
			w.set(&w.single, time.Hour, nil) // only the list can confirm them
			for n := range 30 {
				w.remove(nthID(n))
				w.tell(kind, nthID(n), fmt.Sprint("t", n))
			}
			w.pass(2 * time.Second)
			w.holds(10, 0)
			equal(t, "errors", w.logged("fails"), 0)
		})
	}
}

func TestHeldTaskYieldsItsAddress(t *testing.T) {
	for _, group := range []string{"external", "other"} {
		t.Run(group, func(t *testing.T) {
			duringHold(t, func(t *testing.T, w *world) {
				taker := app("/taker", "x")
				taker.Labels["HAPROXY_GROUP"], taker.Tasks[0].Host, taker.Tasks[0].Ports = group, "agent", nth(3).Tasks[0].Ports
				w.put(taker)
				w.tell(marathon.AppChanged, taker.ID, "")
				equal(t, "the dead task is served", strings.Contains(served(w.latest()), "[t3]"), false)
				w.pass(time.Minute)
				w.holds(39, 9)
			})
		})
	}
}

func TestFailedFetchesDoNotCountTowardsTheDelay(t *testing.T) {
	duringHold(t, func(_ *testing.T, w *world) {
		w.pass(time.Minute)
		w.set(&w.list, 0, errors.New("503"))
		w.pass(time.Hour)
		w.set(&w.list, 0, nil)
		w.pass(3 * time.Minute)
		w.holds(40, 10)
		w.pass(2 * time.Minute)
		w.holds(30, 0)
	})
}

func TestSecondMassRemovalGetsTheWholeDelay(t *testing.T) {
	duringHold(t, func(_ *testing.T, w *world) {
		w.pass(4 * time.Minute)
		w.hide(30)
		w.pass(4 * time.Minute)
		w.holds(40, 30)
	})
}

// runOnce runs a source until it has come to rest, and stops it.
func (w *world) runOnce(o Options) {
	ctx, stop := context.WithCancel(w.t.Context())
	go New(w.options(o)).Run(ctx, func(Snapshot) {})
	w.pass(time.Minute)
	stop()
	synctest.Wait()
}

func TestRestartOntoAShortListServesTheSavedApps(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		path := filepath.Join(t.TempDir(), "apps.json")
		o := Options{RemovalDelay: removalDelay, Serving: true, Saved: &SavedApps{
			Read:     func() ([]byte, error) { return os.ReadFile(path) },
			Write:    func(text []byte) error { return os.WriteFile(path, text, 0o600) },
			InConfig: func(_ *labels.App, task labels.Task) bool { return task.ID != "t0" },
		}}
		w.fill(40)
		w.runOnce(o)
		w.hide(11)
		w.runOnce(o) // and once more during the hold
		w.launch(o)
		w.holds(39, 10)
		w.put(nth(40))
		w.tell(marathon.TaskDying, nthID(1), "t1")
		w.pass(time.Minute)
		w.holds(39, 9)
		w.pass(4 * time.Minute)
		w.holds(30, 0)
	})
}

func TestRestartWithoutSavedAppsKeepsTheConfig(t *testing.T) {
	for name, end := range map[string]func(*world){
		"delay":     func(w *world) { w.pass(time.Minute) },
		"SIGHUP":    func(w *world) { w.source.Sync(); w.pass(0) },
		"list back": func(w *world) { w.fill(40); w.pass(maxHoldGap) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				saved := &SavedApps{
					Read:  func() ([]byte, error) { return []byte(`{"apps":[{"Defin`), nil },
					Write: func([]byte) error { return os.ErrPermission },
				}
				w.fill(30)
				w.launch(Options{RemovalDelay: removalDelay, Serving: true, Saved: saved,
					Unlisted: func(apps []*labels.App) (int, int) { return 40 - len(apps), 40 }})
				w.tell(marathon.GroupChanged, "", "")
				w.pass(4 * time.Minute)
				w.serves(nothingYet)
				w.holds(0, 10)
				end(w)
				w.holds(len(w.apps), 0)
			})
		})
	}
}
