package state

import (
	"strconv"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/marathon"
)

const (
	unknown = marathon.Unknown
	yes     = marathon.Yes
	no      = marathon.No
)

func TestStateDecidesWhetherATaskIsServed(t *testing.T) {
	for state, want := range map[string]string{
		"": "/a[1]", "TASK_RUNNING": "/a[1]", "TASK_LOST": "/a[1]", "TASK_UNREACHABLE": "/a[1]",
		"TASK_STAGING": "/a[]", "TASK_STARTING": "/a[]", "TASK_KILLING": "/a[]", "TASK_FAILED": "/a[]",
	} {
		t.Run(state, func(t *testing.T) {
			s, a := newScene(t, Options{}), app("/a", "1")
			a.Tasks[0].State = state
			s.list(a)
			s.serves(want)
		})
	}
}

// checked returns /a with a grace period of a minute, and tasks 0, 1… with these verdicts.
func checked(verdicts ...marathon.Verdict) marathon.App {
	a := marathon.App{ID: "/a", HealthChecks: []marathon.HealthCheck{{GracePeriodSeconds: 10}, {GracePeriodSeconds: 60}}}
	for i, verdict := range verdicts {
		a.Tasks = append(a.Tasks, running(strconv.Itoa(i)))
		a.Tasks[i].Healthy = verdict
	}
	return a
}

func TestHealthVerdicts(t *testing.T) {
	type lists = []marathon.App
	for name, test := range map[string]struct {
		age   time.Duration
		lists lists
		want  string
		poll  time.Duration
	}{
		"only the healthy are served":            {time.Hour, lists{checked(yes, no)}, "/a[0]", 0},
		"no result keeps a new task out":         {time.Hour, lists{checked(yes, unknown)}, "/a[0]", healthPoll},
		"app without checks needs no result":     {0, lists{app("/a", "0")}, "/a[0]", 0},
		"verdicts stand after an election":       {time.Hour, lists{checked(yes, no), checked(unknown, unknown), checked(unknown, unknown)}, "/a[0]", healthPoll},
		"new results replace those that stood":   {time.Hour, lists{checked(yes, no), checked(unknown, unknown), checked(no, yes)}, "/a[1]", 0},
		"verdict outlives a gap in the list":     {0, lists{checked(yes), {ID: "/b"}, checked(unknown)}, "/a[0]", healthPoll},
		"cold start serves tasks past grace":     {61 * time.Second, lists{checked(unknown, unknown)}, "/a[0 1]", healthPoll},
		"cold start waits for the longest grace": {59 * time.Second, lists{checked(unknown)}, "/a[]", healthPoll},
		"first result withdraws no other task":   {time.Hour, lists{checked(unknown, unknown), checked(no, unknown)}, "/a[1]", healthPoll},
		"first result ends the cold start":       {time.Hour, lists{checked(unknown), checked(yes, unknown)}, "/a[0]", healthPoll},
		"app that comes later is not cold":       {time.Hour, lists{{ID: "/b"}, checked(unknown)}, "/a[]", healthPoll},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, Options{HealthCheck: true})
			s.now = epoch.Add(test.age)
			for _, a := range test.lists {
				s.list(a)
			}
			s.serves(test.want)
			equal(t, "poll", s.Polls(Apps)["/a"], test.poll)
		})
	}
}

func TestVerdictsCountOnlyWhenAskedFor(t *testing.T) {
	s := newScene(t, Options{})
	s.list(checked(yes, no, unknown))
	s.serves("/a[0 1 2]")
	equal(t, "poll", s.Polls(Apps)["/a"], 0)
}

func TestOneFailingCheckCountsOnlyWhenAskedFor(t *testing.T) {
	for all, want := range map[bool]string{false: "/a[0 1]", true: "/a[1]"} {
		s, a := newScene(t, Options{HealthCheck: true, AllHealthChecks: all}), checked(yes, yes)
		a.Tasks[0].Failing = true
		s.list(a)
		s.serves(want)
		s.list(checked(unknown, unknown)) // an election
		s.serves(want)
	}
}

func TestVerdictOfALiveTaskIsNeverEvicted(t *testing.T) {
	s := newScene(t, Options{HealthCheck: true, CacheCapacity: 1})
	s.list(checked(yes, yes, no, yes))
	for i := range 20 {
		churn := checked(yes)
		churn.ID, churn.Tasks[0].ID = "/b", "b"+strconv.Itoa(i)
		s.list(checked(unknown, unknown, unknown, unknown), churn)
	}
	s.serves("/a[0 1 3] /b[b19]")
}

var oldTask = marathon.Task{ID: "old", Host: "127.0.0.1", Version: epoch.Add(-time.Hour)}

func probed(id string, ready marathon.Verdict) marathon.Task {
	task := running(id)
	task.Ready = ready
	return task
}

func deploying(tasks ...marathon.Task) marathon.App {
	return marathon.App{ID: "/a", AwaitsReadiness: true, ConfiguredAt: epoch, ScaledAt: epoch, Tasks: tasks}
}

func TestReadiness(t *testing.T) {
	type lists = []marathon.App
	warm, fresh, failing, passing := marathon.App{ID: "/a"}, probed("new", unknown), probed("new", no), probed("new", yes)
	with := func(a marathon.App, change func(*marathon.App)) marathon.App { change(&a); return a }
	again := func(a *marathon.App) { a.ConfiguredAt = epoch.Add(time.Minute) }
	for name, test := range map[string]struct {
		lists  lists
		ignore bool
		want   string
		poll   time.Duration
	}{
		"new task waits for its first probe": {lists: lists{warm, deploying(oldTask, fresh)}, want: "/a[old]", poll: readinessPoll},
		"new task waits while it fails":      {lists: lists{warm, deploying(failing)}, want: "/a[]", poll: readinessPoll},
		"ready task is served":               {lists: lists{warm, deploying(oldTask, failing), deploying(oldTask, passing)}, want: "/a[old new]"},
		"vanished result withdraws nothing":  {lists: lists{warm, deploying(oldTask, passing), deploying(oldTask, fresh)}, want: "/a[old new]"},
		"later failure withdraws nothing":    {lists: lists{warm, deploying(oldTask, passing), deploying(oldTask, failing)}, want: "/a[old new]"},
		"serving task is never withdrawn":    {lists: lists{app("/a", "new"), deploying(oldTask, failing)}, want: "/a[old new]"},
		"end of the deployment admits all":   {lists: lists{warm, deploying(failing), app("/a", "new")}, want: "/a[new]"},
		"scaling holds back only new tasks": {
			lists: lists{warm, with(deploying(oldTask, fresh), func(a *marathon.App) { a.ConfiguredAt = oldTask.Version })},
			want:  "/a[old]", poll: readinessPoll,
		},
		"next deployment makes a task old": {lists: lists{warm, deploying(oldTask, fresh), with(deploying(oldTask, fresh), again)}, want: "/a[old new]"},
		"rollback admits no task that failed": {
			lists: lists{warm, deploying(oldTask, failing), with(deploying(oldTask, fresh), again)}, want: "/a[old]", poll: readinessPoll,
		},
		"rollback to no check admits no task that failed": {
			lists: lists{warm, deploying(oldTask, failing), with(deploying(oldTask, fresh), func(a *marathon.App) { again(a); a.AwaitsReadiness = false })},
			want:  "/a[old]", poll: readinessPoll,
		},
		"old task that failed beats none":       {lists: lists{warm, deploying(failing), with(deploying(fresh), again)}, want: "/a[new]"},
		"cold start leaves no backend empty":    {lists: lists{deploying(failing), deploying(failing)}, want: "/a[new]"},
		"cold start prefers tasks not probed":   {lists: lists{deploying(fresh, probed("bad", no))}, want: "/a[new]", poll: readinessPoll},
		"cold start holds back beside old ones": {lists: lists{deploying(oldTask, fresh)}, want: "/a[old]", poll: readinessPoll},
		"ignored when asked":                    {lists: lists{warm, deploying(oldTask, failing)}, ignore: true, want: "/a[old new]"},
		"no poll for the app of another group": {
			lists: lists{warm, with(deploying(fresh), func(a *marathon.App) { a.Labels = map[string]string{"HAPROXY_GROUP": "other"} })},
			want:  "/a[]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, Options{IgnoreReadiness: test.ignore})
			for _, a := range test.lists {
				s.list(a)
			}
			s.serves(test.want)
			equal(t, "poll", s.Polls(Apps)["/a"], test.poll)
		})
	}
}
