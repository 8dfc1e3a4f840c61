package source

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

func oneOfSeveral(path string) Options {
	return Options{Several: true, Saved: &SavedApps{
		Read:     func() ([]byte, error) { return os.ReadFile(path) },
		Write:    func(text []byte) error { return os.WriteFile(path, text, 0o600) },
		InConfig: func(*labels.App, labels.Task) bool { return false },
	}}
}

func (w *world) isMarked(want string) {
	w.t.Helper()
	s := w.latest()
	equal(w.t, "stale, restored and awaited", fmt.Sprint(s.Stale, s.Restored, s.Awaited), want)
}

func TestSlowClusterIsServedFromItsSavedAppsMeanwhile(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		o := oneOfSeveral(filepath.Join(t.TempDir(), "apps.json"))
		w.put(app("/waiting"))
		w.runOnce(o)
		w.put(app("/a", "3"))
		w.set(&w.list, 5*time.Second, nil)
		w.launch(o)
		w.pass(startWait - time.Millisecond)
		w.serves(nothingYet)
		w.pass(time.Millisecond)
		w.serves("/a[1 2] /waiting[]")
		w.isMarked("true true false")
		w.pass(5 * time.Second)
		w.serves("/a[3] /waiting[]")
		w.isMarked("false false false")
		w.send(marathon.Event{Kind: marathon.Disconnected})
		w.isMarked("true false false")
	})
}

func TestSlowClusterWithNothingSavedIsAwaitedForAWhile(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.set(&w.list, time.Hour, nil)
		w.launch(oneOfSeveral(filepath.Join(t.TempDir(), "apps.json")))
		w.pass(startWait)
		w.isMarked("true true true")
		w.pass(defaultDoubt - startWait)
		w.isMarked("true true false")
	})
}

func TestSavedAppsThatTheConfigHasDroppedDoNotComeBack(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		o := oneOfSeveral(filepath.Join(t.TempDir(), "apps.json"))
		w.runOnce(o)
		w.set(&w.list, 0, errors.New("refused"))
		o.Saved.Outdated = true
		w.launch(o)
		w.serves("")
	})
}

func TestEachChangeIsSavedAndADeletedFileComesBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		path := filepath.Join(t.TempDir(), "apps.json")
		o := w.options(oneOfSeveral(path))
		w.launch(o)
		w.pass(2 * time.Second)
		w.tell(marathon.TaskDying, "/a", "1")
		equal(t, "saved", served(&Snapshot{Apps: o.load().Apps}), "/a[2]")
		w.set(&w.list, time.Hour, nil)
		w.set(&w.single, time.Hour, nil)
		equal(t, "removal", os.Remove(path), nil)
		w.pass(saveGap)
		equal(t, "saved again", served(&Snapshot{Apps: o.load().Apps}), "/a[2]")
	})
}

func TestTaskThatMayBeDeadYieldsItsAddressToAnotherCluster(t *testing.T) {
	at := func(id, state string, startedAt int64) []*labels.App {
		task := marathon.Task{ID: "t", State: state, Ports: []int{31000}, StartedAt: time.Unix(startedAt, 0)}
		return []*labels.App{{Definition: &marathon.App{ID: id}, Tasks: []labels.Task{{Task: task, Addr: netip.MustParseAddr("127.0.0.1")}}}}
	}
	old, cutOff, rival := at("/a", "TASK_RUNNING", 1), at("/a", "TASK_UNREACHABLE", 1), at("east:/b", "TASK_RUNNING", 2)
	var u Union
	for _, step := range []struct {
		what       string
		main, east Snapshot
		want       string
	}{
		{"both clusters vouch for their tasks", Snapshot{Apps: old}, Snapshot{Apps: rival}, "/a[t] east:/b[t]"},
		{"both list one process", Snapshot{Apps: old, Stale: true}, Snapshot{Apps: at("east:/b", "TASK_RUNNING", 1)}, "/a[t] east:/b[t]"},
		{"one is down", Snapshot{Apps: old, Stale: true}, Snapshot{Apps: rival}, "/a[] east:/b[t]"},
		{"the rival has gone", Snapshot{Apps: old, Stale: true}, Snapshot{}, "/a[]"},
		{"the cluster is back, with the task", Snapshot{Apps: old}, Snapshot{}, "/a[t]"},
		{"the task is cut off", Snapshot{Apps: cutOff}, Snapshot{Apps: rival}, "/a[] east:/b[t]"},
	} {
		snapshots := []Snapshot{step.main, step.east}
		apps := u.Apps(snapshots)
		equal(t, step.what, served(&Snapshot{Apps: apps}), step.want)
		equal(t, "the pointer when "+step.what, u.Apps(snapshots)[0], apps[0])
	}
}
