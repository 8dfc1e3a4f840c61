package state

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/marathon"
)

func minute(n int) time.Time { return epoch.Add(time.Duration(n-60) * time.Minute) }

// version returns /a as changed at a minute, with a task of each of the other minutes.
// It has two host ports, and a health check unless path is empty.
func version(changed int, path string, tasks ...int) marathon.App {
	a := marathon.App{ID: "/a", ConfiguredAt: minute(changed), ScaledAt: minute(changed), Ports: []marathon.Port{{Service: 1}, {Service: 2}}}
	if path != "" {
		a.HealthChecks = []marathon.HealthCheck{{Path: path}}
	}
	for _, launched := range tasks {
		task := running(fmt.Sprint(launched))
		task.Version, task.Ports = minute(launched), []int{31000, 31001}
		if launched < changed {
			task.Outdated = &marathon.Allocation{IP: "127.0.0.9", HostPorts: task.Ports}
		}
		a.Tasks = append(a.Tasks, task)
	}
	return a
}

// checks compares the paths of the tasks' own checks, with - for a task that has the app's definition.
func (s *scene) checks(want string) {
	s.t.Helper()
	var paths []string
	for _, task := range s.Apps()[0].Tasks {
		if task.Definition == nil {
			paths = append(paths, "-")
		} else {
			paths = append(paths, task.Definition.HealthChecks[0].Path)
		}
	}
	equal(s.t, "checks", strings.Join(paths, " "), want)
}

// wants returns the one request that is due, which must be for that minute.
func (s *scene) wants(version int) VersionRequest {
	s.t.Helper()
	requests, _ := s.VersionRequests(math.MaxInt, s.now)
	if len(requests) != 1 || !requests[0].Version.Equal(minute(version)) {
		s.t.Fatalf("got the requests %v, want one for minute %d", requests, version)
	}
	return requests[0]
}

func (s *scene) wantsNothing() {
	s.t.Helper()
	requests, _ := s.VersionRequests(math.MaxInt, s.now)
	equal(s.t, "requests", len(requests), 0)
}

var waiting = Options{VersionWait: time.Second}

func TestDefinitionThatWasSeenNeedsNoFetch(t *testing.T) {
	s := newScene(t, waiting)
	scaled := version(1, "/old", 1)
	scaled.ScaledAt = minute(2)
	s.list(scaled)
	s.list(version(3, "/new", 1, 2, 3))
	s.wantsNothing()
	s.serves("/a[1 2 3]")
	s.checks("/old /old -")

	before := s.Apps()[0]
	s.list(version(3, "/new", 1, 2, 3))
	equal(t, "app", s.Apps()[0], before)
	equal(t, "tasks of the definition", len(before.Tasks[0].Definition.Tasks), 0)

	s.list(version(3, "/new", 3))
	equal(t, "definitions kept", len(s.records["/a"].versions.known), 1)
}

func TestEditOfNeitherPortsNorChecksChangesNoTask(t *testing.T) {
	s := newScene(t, waiting)
	s.list(version(1, "/same", 1))
	before := s.Apps()[0].Tasks[0]
	edited := version(2, "/same", 1)
	edited.Labels = map[string]string{"HAPROXY_0_STICKY": "true"}
	s.list(edited)
	equal(t, "same task", sameTask(s.Apps()[0].Tasks[0], before), true)
}

func TestUnknownVersionsAreFetchedNewestFirstAndOnce(t *testing.T) {
	s := newScene(t, waiting)
	s.list(version(5, "/new", 1, 3, 4, 5))
	s.serves("/a[5]")
	request := s.wants(4)
	s.list(version(5, "/new", 1, 3, 4, 5))
	s.wantsNothing()
	equal(t, "changed", s.SetVersion(request, version(2, "/mid"), nil, s.now), true)
	s.serves("/a[3 4 5]")
	s.SetVersion(s.wants(1), version(1, "/old"), nil, s.now)
	s.serves("/a[1 3 4 5]")
	s.checks("/old /mid /mid -")
	s.wantsNothing()
	equal(t, "answers kept", len(s.incomplete), 0)
}

func TestNoVersionIsFetchedInVain(t *testing.T) {
	other, ended := version(2, "/new", 1), version(2, "/new", 1, 1)
	other.Labels = map[string]string{"HAPROXY_GROUP": "other"}
	ended.Tasks[0].State = "TASK_FAILED"
	ended.Tasks[1] = marathon.Task{ID: "bare", State: "TASK_FINISHED", Host: "127.0.0.1"}
	for _, a := range []marathon.App{other, ended} {
		s := newScene(t, waiting)
		s.list(a)
		s.wantsNothing()
	}
	s := newScene(t, waiting)
	s.list(version(2, "/new", 1))
	s.list()
	s.wantsNothing()
}

func TestVersionThatIsGoneFallsBack(t *testing.T) {
	for want, earlier := range map[string][]marathon.App{"-": nil, "/old": {version(1, "/old", 1)}} {
		s := newScene(t, waiting)
		s.list(earlier...)
		s.list(version(3, "/new", 2))
		s.SetVersion(s.wants(2), marathon.App{}, marathon.ErrNotFound, s.now)
		s.now = s.now.Add(time.Hour)
		s.list(version(3, "/new", 2))
		s.serves("/a[2]")
		s.checks(want)
		s.wantsNothing()
	}
}

func TestFailedFetchFallsBackUntilARetryWorks(t *testing.T) {
	s := newScene(t, waiting)
	s.list(version(2, "/new", 1))
	s.SetVersion(s.wants(1), marathon.App{}, errors.New("503"), s.now)
	s.serves("/a[1]")
	s.wantsNothing()
	s.now = s.now.Add(versionRetry)
	s.SetVersion(s.wants(1), version(1, "/old"), nil, s.now)
	s.checks("/old")
}

func TestLateDefinitionRevivesNoKilledTask(t *testing.T) {
	s := newScene(t, waiting)
	s.list(version(2, "/new", 1, 2))
	request := s.wants(1)
	s.kill("/a", "1")
	s.SetVersion(request, version(1, "/old"), nil, s.now)
	s.serves("/a[2]")
}

func TestAppKeepsItsTasksWhileAllOthersWaitForTheirDefinition(t *testing.T) {
	s := newScene(t, waiting)
	s.list(version(1, "/old", 1))
	s.list(version(3, "/new", 2))
	s.serves("/a[1]")
	s.SetVersion(s.wants(2), version(2, "/mid"), nil, s.now)
	s.serves("/a[2]")
}

func TestTaskIsJudgedByItsOwnChecks(t *testing.T) {
	judged := Options{HealthCheck: true, VersionWait: time.Second}
	t.Run("the first check takes out no old task", func(t *testing.T) {
		s := newScene(t, judged)
		s.list(version(1, "", 1))
		s.list(version(2, "/new", 1, 2))
		s.serves("/a[1]")
	})
	t.Run("removing the check lets in no sick task", func(t *testing.T) {
		s := newScene(t, judged)
		s.list(version(1, "/old", 1))
		unchecked := version(2, "", 1, 2)
		unchecked.Tasks[0].Healthy = no
		s.list(unchecked)
		s.serves("/a[2]")
	})
	t.Run("a cold start goes by the task's own grace period", func(t *testing.T) {
		s, patient := newScene(t, judged), version(2, "/old")
		s.now, patient.HealthChecks[0].GracePeriodSeconds = epoch.Add(time.Minute), 300
		s.list(version(3, "/new", 1, 2))
		s.SetVersion(s.wants(2), patient, nil, s.now)
		s.SetVersion(s.wants(1), version(1, "/old"), nil, s.now)
		s.serves("/a[1]")
	})
}

func TestTaskIsLocatedByItsOwnNetworkMode(t *testing.T) {
	onAgent := func(a marathon.App, ipPerTask bool) marathon.App {
		a.IPPerTask = ipPerTask
		for i := range a.Tasks {
			if a.Tasks[i].Host = "agent"; ipPerTask {
				a.Tasks[i].IP = "127.0.0.9"
			}
		}
		return a
	}
	for ipPerTask, want := range map[bool]string{false: "127.0.0.2 127.0.0.9", true: "127.0.0.9 127.0.0.2"} {
		s := newScene(t, waiting)
		s.list(onAgent(version(1, "", 1), ipPerTask))
		s.list(onAgent(version(2, "", 1, 2), !ipPerTask))
		s.ResolveAll(func(string) []netip.Addr { return []netip.Addr{netip.MustParseAddr("127.0.0.2")} })
		tasks := s.Apps()[0].Tasks
		equal(t, "addresses", fmt.Sprint(tasks[0].Addr, tasks[1].Addr), want)
	}
}
