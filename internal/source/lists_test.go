package source

import (
	"errors"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/marathon"
)

func TestFiveQuietMinutesBringAResync(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.put(app("/a", "3"))
		w.pass(20 * time.Minute)
		w.serves("/a[3]")
		gapsBetween(t, w.calls(&w.list), 5*time.Minute, 5*time.Minute)
	})
}

func TestPollModeFetchesAtItsInterval(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.launch(Options{PollInterval: 20 * time.Second})
		w.put(app("/a", "3"))
		w.pass(time.Minute)
		w.serves("/a[3]")
		gapsBetween(t, w.calls(&w.list), 20*time.Second, 20*time.Second)
		select {
		case w.events <- marathon.Event{}:
			t.Error("it follows events")
		default:
		}
	})
}

func TestListsReplaceAStreamThatIsDown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		for range 3 {
			w.send(marathon.Event{Kind: marathon.Disconnected, Err: errors.New("refused")})
		}
		w.pass(time.Minute + time.Second)
		gapsBetween(t, w.calls(&w.list), streamDownInterval, streamDownInterval)
		w.tell(marathon.Connected, "", "")
		w.pass(time.Minute)
		equal(t, "lists", len(w.calls(&w.list)), 7)
		equal(t, "lines about the failure", w.logged("refused"), 1)
		equal(t, "lines about its end", w.logged("stream works again"), 1)
	})
}

func TestListFromAnotherHostThanTheStreamsIsFetchedAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.with(func() { w.host = "second" })
		w.send(marathon.Event{Kind: marathon.Connected, Host: "first"})
		w.put(app("/a", "3"))
		w.with(func() { w.host = "first" })
		w.pass(awayRetry.First)
		w.serves("/a[3]")
		w.pass(time.Minute)
		equal(t, "lists", len(w.calls(&w.list)), 2)
	})
}

func TestListsAreSpacedByHowLongTheyTake(t *testing.T) {
	for took, gap := range map[time.Duration]time.Duration{time.Second: 4 * time.Second, 3 * time.Second: 8 * time.Second, 7 * time.Second: 14 * time.Second} {
		inWorld(t, func(t *testing.T, w *world) {
			w.start()
			w.set(&w.list, took, nil)
			for range 600 {
				w.tell(marathon.Changed, "", "")
				w.pass(100 * time.Millisecond)
			}
			gapsBetween(t, w.calls(&w.list), gap, gap)
		})
	}
}

func TestVerySlowLeaderIsHeardAndThenLeftInPeace(t *testing.T) {
	for _, took := range []time.Duration{12 * time.Second, 100 * time.Second} {
		inWorld(t, func(t *testing.T, w *world) {
			w.start()
			w.set(&w.list, took, nil)
			w.put(app("/a", "3"))
			w.tell(marathon.Changed, "", "")
			w.pass(took)
			w.serves("/a[3]")
			calls := len(w.calls(&w.list))
			w.pass(4 * time.Minute)
			equal(t, "lists", len(w.calls(&w.list)), calls)
		})
	}
}

func TestFailedListIsRetriedWithinTenSeconds(t *testing.T) {
	for _, failsAfter := range []time.Duration{0, 8 * time.Second, time.Minute, time.Hour} {
		t.Run(failsAfter.String(), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start()
				w.set(&w.list, failsAfter, errors.New("no luck"))
				w.put(app("/a", "3"))
				w.tell(marathon.Changed, "", "")
				w.pass(10 * time.Minute)
				w.serves("/a[1 2]")
				gapsBetween(t, w.calls(&w.list), listRetry.First/2, 10*time.Second)
				w.with(func() { between(t, "open fetches", w.list.open, 0, maxListsInFlight) })
				between(t, "lines about it", w.logged("no luck"), 0, 1)

				w.set(&w.list, 0, nil)
				w.pass(10 * time.Second)
				w.serves("/a[3]")
				w.with(func() { equal(t, "fetches left open", w.list.open, 0) })
			})
		})
	}
}

func TestEmptyListIsAcceptedAtOnceOnlyForAReason(t *testing.T) {
	for name, test := range map[string]struct {
		then  func(*world)
		after time.Duration
	}{
		"deletion":     {func(w *world) { w.tell(marathon.AppDeleted, "/other", "") }, 0},
		"group change": {func(w *world) { w.tell(marathon.GroupChanged, "", "") }, 0},
		"SIGHUP":       {func(w *world) { w.source.Sync() }, 0},
		"other event":  {func(w *world) { w.tell(marathon.Changed, "", "") }, 10 * time.Second},
		"new stream":   {func(w *world) { w.tell(marathon.Connected, "", "") }, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start()
				w.tell(marathon.GroupChanged, "", "") // a reason that a list has used up
				w.pass(time.Minute)
				w.remove("/a")
				test.then(w)
				if w.pass(0); test.after > 0 {
					w.pass(test.after - 1)
					w.serves("/a[1 2]")
					w.pass(1)
					equal(t, "lines about it", w.logged("removal fails"), 1)
				}
				w.serves("")
			})
		})
	}
}

func TestDoubtStartsAnewOnceAppsWereBack(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.start()
		for range 3 {
			w.remove("/a")
			w.tell(marathon.Changed, "", "")
			w.pass(8 * time.Second)
			w.serves("/a[1 2]")
			w.put(app("/a", "1", "2"))
			w.pass(2 * time.Second)
		}
	})
}

func TestEmptyFirstListIsDoubtedOnlyWhileServing(t *testing.T) {
	for serving, first := range map[bool]string{false: "", true: nothingYet} {
		inWorld(t, func(_ *testing.T, w *world) {
			w.remove("/a")
			w.launch(Options{Serving: serving})
			w.serves(first)
			w.pass(10 * time.Second)
			w.serves("")
		})
	}
}

func TestSIGHUPWaitsNeitherForAGapNorForAHungFetch(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.start()
		w.set(&w.list, time.Hour, nil)
		w.tell(marathon.Changed, "", "")
		w.set(&w.list, 0, nil)
		for _, id := range []string{"3", "4"} {
			w.put(app("/a", id))
			w.source.Sync()
			w.pass(0)
			w.serves("/a[" + id + "]")
		}
	})
}

func TestFailingPodsHoldUpNoApp(t *testing.T) {
	for name, e := range map[string]endpoint{"missing": {err: marathon.ErrNoPods}, "failing": {err: errors.New("503")}, "hanging": {delay: time.Hour}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				w.podList = e
				w.launch(Options{})
				w.pass(time.Second)
				w.serves("/a[1 2]")
				w.put(app("/a", "3"))
				w.tell(marathon.Changed, "", "")
				w.serves("/a[3]")
			})
		})
	}
}

func TestKnownPodsOutlastARefusal(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.put(pod("/p", "3"))
		w.start()
		w.set(&w.podList, 0, marathon.ErrNoPods)
		w.tell(marathon.GroupChanged, "", "")
		w.pass(time.Minute)
		w.serves("/a[1 2] /p[3]")
	})
}

func TestPodsRefusedAlongWithTheAppsAreInTheFirstConfig(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.put(pod("/p", "3"))
		w.list.err, w.podList.err = errors.New("403"), marathon.ErrNoPods
		w.launch(Options{Serving: true})
		w.pass(time.Minute)
		w.set(&w.list, 0, nil)
		w.set(&w.podList, 100*time.Millisecond, nil)
		w.pass(10 * time.Second)
		w.serves("/a[1 2] /p[3]")
		w.with(func() { equal(t, "snapshots", len(w.snapshots), 1) })
	})
}
