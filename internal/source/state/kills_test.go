package state

import (
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/marathon"
)

var ended = marathon.Event{Kind: marathon.TaskDying, AppID: "/a", TaskID: "1", Ended: true, At: epoch.Add(time.Minute)}

// relaunched gives task 1 a start after the event ended.
func relaunched(a marathon.App) marathon.App {
	a.Tasks[0].StartedAt = ended.At.Add(time.Second)
	return a
}

func TestTaskThatEndedNeverComesBack(t *testing.T) {
	s := newScene(t, Options{})
	s.list(app("/a", "1", "2"))
	s.Kill(s.NewStamp(), ended)
	for _, list := range [][]marathon.App{{app("/a", "1", "2")}, {app("/a", "2")}, nil} {
		s.list(list...)
		s.list(app("/a", "1", "2"))
		s.serves("/a[2]")
		equal(t, "has an address", s.Apps()[0].Tasks[0].Addr.IsValid(), false)
	}
}

func TestDeferredKillOutranksAStaleList(t *testing.T) {
	s := newScene(t, Options{})
	heard := s.NewStamp()
	s.list(app("/a", "1", "2"))
	s.Kill(heard, ended)
	s.serves("/a[2]")
}

func TestRelaunchUnderTheSameIDIsAnotherTask(t *testing.T) {
	t.Run("it is served", func(t *testing.T) {
		s := newScene(t, Options{})
		s.list(app("/a", "1"))
		s.Kill(s.NewStamp(), ended)
		s.list(relaunched(app("/a", "1")))
		s.serves("/a[1]")
	})
	t.Run("a late event does not kill it", func(t *testing.T) {
		s := newScene(t, Options{})
		s.list(relaunched(app("/a", "1")))
		s.Kill(s.NewStamp(), ended)
		s.serves("/a[1]")
	})
	staging := checked(unknown)
	staging.Tasks[0].State, staging.Tasks[0].StartedAt = "TASK_STAGING", time.Time{}
	for name, between := range map[string]marathon.App{"at once": checked(yes), "after a gap": {ID: "/a"}, "after staging": staging} {
		t.Run("it inherits no health "+name, func(t *testing.T) {
			s := newScene(t, Options{HealthCheck: true})
			s.list(checked(yes))
			s.list(between)
			s.list(relaunched(checked(unknown)))
			s.serves("/a[]")
		})
	}
}
