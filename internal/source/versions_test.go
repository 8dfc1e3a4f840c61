package source

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// midDeployment returns an app with the tasks old and new. The world gives every earlier
// version a health check, which the app lacks.
func midDeployment(id string) marathon.App {
	a := app(id, "old", "new")
	a.ConfiguredAt = time.Now()
	a.Tasks[0].Version, a.Tasks[1].Version = a.ConfiguredAt.Add(-time.Hour), a.ConfiguredAt
	return a
}

func hasOwnDefinition(apps []*labels.App) bool { return apps[0].Tasks[0].Definition != nil }

func TestColdStartWaitsBrieflyForOldDefinitions(t *testing.T) {
	for name, c := range map[string]struct {
		endpoint
		after time.Duration
		own   bool
	}{
		"slow":    {endpoint{delay: 2 * time.Second}, 2 * time.Second, true},
		"gone":    {endpoint{delay: time.Second, err: marathon.ErrNotFound}, time.Second, false},
		"failing": {endpoint{delay: time.Second, err: errors.New("503")}, time.Second, false},
		"hanging": {endpoint{delay: time.Hour}, versionWait, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.put(midDeployment("/a"))
				w.version = c.endpoint
				w.launch(Options{})
				w.pass(c.after - 1)
				w.serves(nothingYet)
				w.pass(1)
				w.serves("/a[old new]")
				equal(t, "has its own definition", hasOwnDefinition(w.latest().Apps), c.own)
				w.tell(marathon.Changed, "", "")
				w.pass(20 * time.Second)
				equal(t, "fetches", len(w.calls(&w.version)), 1)
			})
		})
	}
}

func TestHangingVersionsHoldUpNoOtherNews(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.set(&w.version, time.Hour, nil)
		w.put(app("/a", "3"))
		for i := range 20 {
			w.put(midDeployment("/b" + strconv.Itoa(i)))
		}
		w.tell(marathon.Changed, "", "")
		equal(t, "task of /a", w.latest().Apps[0].Tasks[0].ID, "3")
		equal(t, "fetches", len(w.calls(&w.version)), maxVersionsInFlight)
		w.pass(versionWait)
		for _, a := range w.latest().Apps {
			equal(t, "why a task is out", a.Tasks[0].Why(), "")
		}
	})
}

func TestSingleFetchGetsOldDefinitions(t *testing.T) {
	for delay, own := range map[time.Duration]bool{4 * time.Second: true, time.Hour: false} {
		inWorld(t, func(t *testing.T, w *world) {
			for i := range 20 {
				w.put(midDeployment("/" + strconv.Itoa(i)))
			}
			w.version.delay = delay
			began := time.Now()
			apps := w.fetchOnce()
			between(t, "wait", time.Since(began), 0, onceVersionWait)
			withOwn := 0
			for _, a := range apps {
				equal(t, "why a task is out", a.Tasks[0].Why(), "")
				if a.Tasks[0].Definition != nil {
					withOwn++
				}
			}
			equal(t, "some have their own definition", withOwn > 0, own)
		})
	}
}
