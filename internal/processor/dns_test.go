package processor

import (
	"errors"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/marathon"
)

func onAgent(id, host string) marathon.App {
	a := app(id, host)
	a.Tasks[0].Host = host
	return a
}

func TestSlowNameHoldsUpNoOtherApp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.set(w.agent("slow"), time.Hour, nil)
		w.put(onAgent("/b", "slow"))
		w.launch(Options{})
		w.pass(time.Second)
		w.serves("/a[1 2] /b[]")

		w.put(onAgent("/c", "quick"))
		w.tell(marathon.TaskChanged, "/c", "quick")
		w.serves("/a[1 2] /b[] /c[quick]")

		w.pass(time.Minute)
		w.set(w.agent("slow"), 0, nil)
		w.pass(10 * time.Second)
		w.serves("/a[1 2] /b[slow] /c[quick]")
		equal(t, "lines about the failure", w.logged("does not resolve"), 1)
		equal(t, "lines about its end", w.logged("resolve again"), 1)
	})
}

func TestLastAddressStandsWhileItsNameFails(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.set(w.agent("agent"), 500*time.Millisecond, nil)
		w.put(onAgent("/a", "agent"))
		w.start()
		w.set(w.agent("agent"), 0, errors.New("no such host"))
		w.pass(10 * time.Minute)
		w.serves("/a[agent]")
		w.neverServed("/a[]")
		equal(t, "lines about it", w.logged("no such host"), 1)
	})
}
