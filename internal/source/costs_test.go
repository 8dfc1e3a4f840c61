package source

import (
	"strconv"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

// unserved puts an app or pod in a group that we do not serve. Its first task has the address of /a's.
func unserved(a marathon.App) marathon.App {
	a.Labels = map[string]string{"HAPROXY_GROUP": "other"}
	return a
}

func (w *world) fetches() int {
	return len(w.calls(&w.list)) + len(w.calls(&w.podList)) + len(w.calls(&w.single))
}

// restart tells of a task that has ended, and of its successor.
func (w *world) restart(appID, old, successor string) {
	w.send(marathon.Event{Kind: marathon.TaskDying, AppID: appID, TaskID: old, Ended: true})
	w.tell(marathon.TaskChanged, appID, successor)
}

var appAndPod = map[string]func(string, ...string) marathon.App{"app": app, "pod": pod}

func TestTasksOfOtherGroupsCostNoFetch(t *testing.T) {
	for name, define := range appAndPod {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.put(unserved(define("/other", "0")))
				w.start()
				for i := range 100 {
					w.tell(marathon.TaskChanged, "/other", strconv.Itoa(i))
					w.restart("/other", strconv.Itoa(i), strconv.Itoa(i+1))
					w.pass(time.Second)
				}
				equal(t, "fetches", w.fetches(), 0)
			})
		})
	}
}

func TestNewAppOfAnotherGroupIsFetchedOnlyUntilWeKnowIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.put(unserved(app("/other", "3")))
		w.tell(marathon.TaskChanged, "/other", "3")
		w.pass(time.Minute)
		before := w.fetches()
		w.restart("/other", "3", "4")
		w.pass(time.Minute)
		equal(t, "fetches", w.fetches(), before)

		w.put(app("/other", "4"))
		w.tell(marathon.AppChanged, "/other", "")
		w.pass(time.Minute)
		w.put(app("/other", "4", "5"))
		w.tell(marathon.TaskChanged, "/other", "5")
		w.serves("/a[1 2] /other[4 5]")
	})
}

func TestTasksOfOtherGroupsAreFollowedWhereTheConfigDependsOnThem(t *testing.T) {
	for name, c := range map[string]struct{ takesPorts, frozen bool }{"it takes service ports": {takesPorts: true}, "a freeze": {frozen: true}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				w.put(unserved(app("/other")))
				w.launch(Options{State: state.Options{TakesPorts: func(*marathon.App) bool { return c.takesPorts }}})
				w.source.SetFrozen(c.frozen)
				w.put(unserved(app("/other", "3")))
				w.tell(marathon.TaskChanged, "/other", "3")
				w.serves("/a[1 2] /other[3]")
			})
		})
	}
}

func TestSparingEndsOnceATaskOfAnotherGroupHasTheAddress(t *testing.T) {
	for name, define := range appAndPod {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.put(app("/a", "1"))
				w.put(unserved(define("/other")))
				w.start()
				w.tell(marathon.TaskDying, "/a", "1")
				hasAddress := func() bool { return w.latest().Apps[0].Tasks[0].Addr.IsValid() }
				equal(t, "the dying task has its address", hasAddress(), true)
				w.put(unserved(define("/other", "3")))
				w.tell(marathon.TaskChanged, "/other", "3")
				equal(t, "it still has it", hasAddress(), false)
			})
		})
	}
}

func TestUnreachableTaskYieldsToATaskOfAnotherGroupThatCameEarlier(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.put(unserved(app("/other")))
		w.start()
		w.put(unserved(app("/other", "3")))
		w.tell(marathon.TaskChanged, "/other", "3")
		w.pass(time.Second)
		cutOff := app("/a", "1", "2")
		cutOff.Tasks[0].State = "TASK_UNREACHABLE"
		w.put(cutOff)
		w.tell(marathon.TaskChanged, "/a", "1")
		w.serves("/a[2] /other[3]")
	})
}

func TestKillDoesNotFetchEarlierNewsOfOtherGroups(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.put(unserved(app("/other")))
		w.start()
		w.tell(marathon.TaskChanged, "/other", "3")
		w.tell(marathon.TaskDying, "/a", "1")
		equal(t, "fetches", w.fetches(), 0)
	})
}

func TestRestartsCostOneListInHalfAMinute(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		checked := func(result marathon.Verdict, tasks ...string) marathon.App {
			a := app("/a", tasks...)
			a.HealthChecks, a.Tasks[0].Healthy, a.Tasks[1].Healthy = []marathon.HealthCheck{{Path: "/"}}, marathon.Yes, result
			return a
		}
		w.put(checked(marathon.Yes, "1", "t0"))
		w.launch(Options{State: state.Options{HealthCheck: true}})
		for i := range 200 {
			old, next := "t"+strconv.Itoa(i), "t"+strconv.Itoa(i+1)
			w.put(checked(marathon.Unknown, "1", next))
			w.restart("/a", old, next)
			w.pass(250 * time.Millisecond)
			w.put(checked(marathon.Yes, "1", next))
			w.tell(marathon.TaskChanged, "/a", next)
			w.pass(250 * time.Millisecond)
			w.serves("/a[1 " + next + "]")
		}
		gapsBetween(t, w.calls(&w.list), 29*time.Second, 31*time.Second)
	})
}

func TestAppIsFetchedAgainInCaseItsEventWasAheadOfTheAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		define func(string, ...string) marathon.App
		kind   marathon.EventKind
	}{
		"a task": {app, marathon.TaskChanged}, "a kill": {app, marathon.TaskDying},
		"a definition": {app, marathon.AppChanged}, "a kill in a pod": {pod, marathon.TaskDying},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.put(c.define("/a", "1", "2"))
				w.start()
				w.tell(c.kind, "/a", "2")
				w.put(c.define("/a", "1", "3"))
				w.pass(confirmDelay)
				w.serves("/a[1 3]")
				equal(t, "lists of apps", len(w.calls(&w.list)), 0)
			})
		})
	}
}

func TestAnswerFromAnotherHostThanTheStreamsDoesNotPutTheListOff(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.send(marathon.Event{Kind: marathon.Connected, Host: "first"})
		w.pass(time.Minute)
		w.with(func() { w.host, w.list.calls = "second", nil })
		w.tell(marathon.TaskChanged, "/a", "2")
		w.pass(time.Second)
		equal(t, "lists", len(w.calls(&w.list)), 1)
	})
}
