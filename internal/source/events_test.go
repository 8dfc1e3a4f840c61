package source

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

func TestFirstEventActsAtOnce(t *testing.T) {
	for _, kind := range []marathon.EventKind{marathon.TaskChanged, marathon.AppChanged, marathon.GroupChanged, marathon.Changed, marathon.Connected} {
		t.Run(kind.String(), func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				w.start()
				w.put(app("/a", "1", "2", "3"))
				w.tell(kind, "/a", "3")
				w.serves("/a[1 2 3]")
			})
		})
	}
}

func TestTaskEventFetchesItsAppAheadOfTheList(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.put(app("/a", "3"))
		w.put(app("/b", "4"))
		w.tell(marathon.TaskChanged, "/a", "3")
		w.serves("/a[3]")
		equal(t, "changed at", w.latest().ChangedAt, time.Now())
		w.pass(resyncDelay)
		w.serves("/a[3] /b[4]")
	})
}

func TestAppThatCannotBeFetchedAloneIsLeftToTheLists(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.start()
		w.put(pod("/p", "3"))
		w.tell(marathon.TaskChanged, "/p", "3")
		w.serves("/a[1 2] /p[3]")

		w.pass(time.Minute)
		w.set(&w.single, 0, errors.New("503"))
		w.put(app("/a", "4"))
		w.tell(marathon.TaskChanged, "/a", "4")
		w.serves("/a[4] /p[3]")
	})
}

func TestBurstCostsAHandfulOfFetches(t *testing.T) {
	for name, event := range map[string]func(i int) marathon.Event{
		"one app": func(int) marathon.Event { return marathon.Event{Kind: marathon.TaskChanged, AppID: "/a"} },
		"many apps": func(i int) marathon.Event {
			return marathon.Event{Kind: marathon.TaskChanged, AppID: "/" + strconv.Itoa(i%500)}
		},
		"no app": func(int) marathon.Event { return marathon.Event{Kind: marathon.Changed} },
		"kills": func(i int) marathon.Event {
			return marathon.Event{Kind: marathon.TaskDying, AppID: "/a", TaskID: "t" + strconv.Itoa(i)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start()
				w.set(&w.list, 20*time.Millisecond, nil)
				w.set(&w.single, 2*time.Millisecond, nil)
				for i := range 2000 {
					if i == 1999 {
						w.put(app("/a", "3"))
					}
					w.send(event(i))
					w.pass(100 * time.Microsecond)
				}
				w.pass(2 * time.Second)
				w.serves("/a[3]")
				w.pass(resyncDelay)
				between(t, "lists", len(w.calls(&w.list)), 1, 3)
				between(t, "fetches of one app", len(w.calls(&w.single)), 0, 6)
			})
		})
	}
}

func TestBackToBackChangesToOneAppStayQuick(t *testing.T) {
	for _, events := range []int{1, 6, 100} {
		t.Run(strconv.Itoa(events)+" events each", func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start()
				w.set(&w.single, time.Millisecond, nil)
				w.set(&w.list, 300*time.Millisecond, nil)
				for i := range 100 {
					id, began := "t"+strconv.Itoa(i), time.Now()
					w.put(app("/a", id))
					w.tell(marathon.GroupChanged, "", "")
					for range events {
						w.tell(marathon.TaskChanged, "/a", id)
					}
					for served(w.latest()) != "/a["+id+"]" && time.Since(began) < time.Second {
						w.pass(time.Millisecond)
					}
					between(t, "delay", time.Since(began), 0, 40*time.Millisecond)
					w.pass(time.Duration(i%8) * 5 * time.Millisecond)
				}
			})
		})
	}
}

func TestDeploymentsOwnAppIsFetchedAheadOfTheList(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.set(&w.list, time.Second, nil)
		w.start()
		w.put(app("/a", "1", "2", "3"))
		w.put(app("/unannounced", "4"))
		for _, kind := range []marathon.EventKind{marathon.GroupChanged, marathon.AppDeleted, marathon.AppChanged, marathon.Changed} {
			w.tell(kind, "/a", "3")
		}
		w.pass(headStart / 2)
		w.serves("/a[1 2 3]")
		between(t, "lists during the head start", len(w.calls(&w.list)), 0, 0)
		w.pass(headStart/2 + time.Second)
		w.serves("/a[1 2 3] /unannounced[4]")
		between(t, "lists for one deployment", len(w.calls(&w.list)), 1, 1)
	})
}

func TestSteadyStreamStarvesNothing(t *testing.T) {
	const putOff = resyncDelay + time.Second // from one list to the first event after it, and on to the next list
	for kind, gap := range map[marathon.EventKind]time.Duration{marathon.TaskChanged: putOff, marathon.TaskDying: putOff, marathon.Changed: listGap.Max} {
		t.Run(kind.String(), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start()
				for i := range 1000 {
					if i == 800 {
						w.put(app("/unannounced", "3"))
					}
					w.tell(kind, "/a", "9")
					w.pass(gap / 100)
				}
				w.serves("/a[1 2] /unannounced[3]")
				gapsBetween(t, w.calls(&w.list), listGap.First, gap)
				between(t, "lists in ten gaps", len(w.calls(&w.list)), 10, 20)
			})
		})
	}
}

func TestKillAndDeletionOvertakeASlowFetch(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.put(app("/b", "3"))
		w.start()
		w.set(&w.list, 5*time.Second, nil)
		w.put(app("/c", "4"))
		w.tell(marathon.Changed, "", "")
		w.put(app("/a", "2"))
		w.tell(marathon.TaskDying, "/a", "1")
		w.serves("/a[2] /b[3]")
		w.remove("/b")
		w.tell(marathon.AppDeleted, "/b", "")
		w.serves("/a[2]")
		w.pass(5 * time.Second)
		w.serves("/a[2] /c[4]")
	})
}

func TestLateDeletionSparesWhatWasCreatedAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.put(pod("/p", "3"))
		w.start()
		w.with(func() { w.snapshots = nil })
		w.set(&w.list, time.Second, nil)
		w.set(&w.podList, time.Second, nil)
		w.tell(marathon.AppDeleted, "/a", "")
		w.tell(marathon.AppDeleted, "/p", "")
		w.pass(time.Minute)
		w.serves("/a[1 2] /p[3]")
		for _, snapshot := range w.snapshots {
			equal(t, "served", served(&snapshot), "/a[1 2] /p[3]")
		}
	})
}

func TestLastTaskHandsOverToItsSuccessor(t *testing.T) {
	for name, define := range map[string]func(string, ...string) marathon.App{"app": app, "pod": pod} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				w.put(define("/a", "1", "2"))
				w.start()
				w.set(&w.single, 50*time.Millisecond, nil)
				w.set(&w.podList, 50*time.Millisecond, nil)
				w.put(define("/a", "3"))
				w.tell(marathon.TaskChanged, "/a", "3")
				w.tell(marathon.TaskDying, "/a", "1")
				w.tell(marathon.TaskDying, "/a", "2")
				w.serves("/a[2]")
				w.pass(50 * time.Millisecond)
				w.serves("/a[3]")
				w.neverServed("/a[]")
			})
		})
	}
}

func TestLastTaskHandsOverToASuccessorWhoseEventWasMissed(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.put(app("/a", "1"))
		w.start()
		w.set(&w.single, 50*time.Millisecond, nil)
		w.set(&w.list, time.Second, nil)
		w.send(marathon.Event{Kind: marathon.Disconnected})
		w.put(app("/a", "2"))
		w.send(marathon.Event{Kind: marathon.Connected})
		w.tell(marathon.TaskDying, "/a", "1")
		w.pass(time.Second)
		w.serves("/a[2]")
		w.neverServed("/a[]")
	})
}

func TestLastTaskWaitsOnlySoLongForASuccessor(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.put(app("/a", "1"))
		w.put(onAgent("/b", "2"))
		w.start()
		w.set(&w.single, time.Hour, nil)
		w.set(&w.list, time.Hour, nil)
		w.tell(marathon.TaskChanged, "/a", "3")
		w.tell(marathon.TaskDying, "/a", "1")
		w.tell(marathon.TaskDying, "/b", "2")
		w.serves("/a[1] /b[]")
		w.pass(maxKillDelay)
		w.serves("/a[] /b[]")
	})
}

func TestLastTaskThatHasEndedWaitsOnlyAMoment(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.put(app("/a", "1"))
		w.start()
		w.set(&w.single, time.Hour, nil)
		w.set(&w.list, time.Hour, nil)
		w.tell(marathon.TaskChanged, "/a", "2")
		w.tell(marathon.TaskDying, "/a", "1")
		w.pass(time.Second)
		w.send(marathon.Event{Kind: marathon.TaskDying, AppID: "/a", TaskID: "1", Ended: true})
		w.serves("/a[1]")
		w.pass(state.EndedGrace)
		w.serves("/a[]")
	})
}

func TestLastTaskIsNotSparedOnceAnotherHasItsAddress(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.put(app("/a", "1"))
		w.put(pod("/p"))
		w.start()
		w.set(&w.single, time.Hour, nil)
		w.set(&w.list, time.Hour, nil)
		w.tell(marathon.TaskChanged, "/a", "2")
		w.tell(marathon.TaskDying, "/a", "1")
		w.pass(time.Second)
		w.serves("/a[1] /p[]")
		w.put(pod("/p", "3"))
		w.tell(marathon.TaskChanged, "/p", "3")
		w.pass(100 * time.Millisecond)
		w.serves("/a[] /p[3]")
		w.neverServed("/a[1] /p[3]")
	})
}

func TestUnreachableTaskIsServedOnlyWhileNoOtherHasItsAddress(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		cutOff := app("/a", "1", "2")
		cutOff.Tasks[0].State, cutOff.Tasks[1].State = "TASK_UNREACHABLE", "TASK_UNREACHABLE"
		w.put(cutOff)
		w.start()
		w.serves("/a[1 2]")
		w.put(app("/b", "3"))
		w.tell(marathon.TaskChanged, "/b", "3")
		w.pass(time.Hour)
		w.serves("/a[2] /b[3]")
		w.neverServed("/a[1 2] /b[3]")

		w.put(app("/b"))
		w.tell(marathon.TaskChanged, "/b", "3")
		w.pass(time.Hour)
		w.serves("/a[2] /b[]")
		w.put(app("/a", "1", "2"))
		w.tell(marathon.TaskChanged, "/a", "1")
		w.serves("/a[1 2] /b[]")
	})
}

func TestReadinessIsPolledWhileItMatters(t *testing.T) {
	deploying := func(third, fourth marathon.Verdict, first string) marathon.App {
		a := app("/a", "1", "2", "3", "4")
		a.AwaitsReadiness, a.Tasks[2].Ready, a.Tasks[3].Ready, a.Tasks[0].State = true, third, fourth, first
		return a
	}
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.put(deploying(marathon.No, marathon.No, "TASK_RUNNING"))
		w.tell(marathon.TaskChanged, "/a", "3")
		w.pass(time.Minute)
		w.serves("/a[1 2]")

		w.put(deploying(marathon.Yes, marathon.No, "TASK_KILLING"))
		w.tell(marathon.TaskDying, "/a", "1")
		w.serves("/a[2 3]")

		w.put(deploying(marathon.Yes, marathon.Yes, "TASK_KILLING"))
		w.pass(3 * time.Second)
		w.serves("/a[2 3 4]")
		polls, lists := len(w.calls(&w.single)), len(w.calls(&w.list))
		w.pass(time.Minute)
		equal(t, "polls once all are ready", len(w.calls(&w.single)), polls)
		equal(t, "lists, of which the kill has asked for one", len(w.calls(&w.list)), lists+1)
	})
}
