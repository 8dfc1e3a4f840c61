package state

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/marathon"
)

var epoch = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// A scene is a cluster with a clock.
type scene struct {
	*Cluster
	t   *testing.T
	now time.Time
}

func newScene(t *testing.T, options Options) *scene {
	options.MayServe = func(labels map[string]string) bool { return labels["HAPROXY_GROUP"] != "other" }
	return &scene{New(options), t, epoch}
}

func (s *scene) list(apps ...marathon.App)                { s.listAt(s.NewStamp(), apps...) }
func (s *scene) listAt(stamp Stamp, apps ...marathon.App) { s.SetList(Apps, stamp, apps, s.now) }
func (s *scene) pods(pods ...marathon.App)                { s.SetList(Pods, s.NewStamp(), pods, s.now) }
func (s *scene) kill(appID, taskID string) (changed bool) {
	return s.Kill(s.NewStamp(), marathon.Event{AppID: appID, TaskID: taskID})
}
func (s *scene) delete(id string)                       { s.Delete(s.NewStamp(), id) }
func (s *scene) one(stamp Stamp, app marathon.App) bool { return s.SetApp(stamp, app, s.now) }

// serves compares the served tasks with a text such as "/a[1 2] /b[]".
func (s *scene) serves(want string) {
	s.t.Helper()
	var apps []string
	for _, app := range s.Apps() {
		var ids []string
		for _, task := range app.Tasks {
			if task.Why() == "" {
				ids = append(ids, task.ID)
			}
		}
		apps = append(apps, fmt.Sprint(app.Definition.ID, ids))
	}
	equal(s.t, "served", strings.Join(apps, " "), want)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func running(id string) marathon.Task {
	return marathon.Task{ID: id, State: "TASK_RUNNING", Host: "127.0.0.1", Ports: []int{31000}, StartedAt: epoch, Version: epoch}
}

func app(id string, taskIDs ...string) marathon.App {
	a := marathon.App{ID: id}
	for _, taskID := range taskIDs {
		a.Tasks = append(a.Tasks, running(taskID))
	}
	return a
}

func TestTheNewerFactWins(t *testing.T) {
	// Each case starts with /a[1 2] and the stamp of a fetch that is under way.
	for name, test := range map[string]struct {
		then func(s *scene, old Stamp)
		want string
	}{
		"older list loses to a list": {func(s *scene, old Stamp) { s.list(app("/a", "3")); s.listAt(old, app("/a", "1")) }, "/a[3]"},
		"older list loses to an app": {func(s *scene, old Stamp) {
			s.one(s.NewStamp(), app("/a", "3"))
			s.listAt(old, app("/a", "1"), app("/b", "4"))
		}, "/a[3] /b[4]"},
		"older app loses to a list":           {func(s *scene, old Stamp) { s.list(app("/a", "3")); s.one(old, app("/a", "1")) }, "/a[3]"},
		"older app loses to an app":           {func(s *scene, old Stamp) { s.one(s.NewStamp(), app("/a", "3")); s.one(old, app("/a", "1")) }, "/a[3]"},
		"older list does not drop a new app":  {func(s *scene, old Stamp) { s.one(s.NewStamp(), app("/b", "3")); s.listAt(old) }, "/b[3]"},
		"older app does not undo its absence": {func(s *scene, old Stamp) { s.list(); s.one(old, app("/a", "1")) }, ""},
		"older list does not undo an absence": {func(s *scene, old Stamp) { s.list(); s.listAt(old, app("/a", "1")) }, ""},
		"kill acts at once":                   {func(s *scene, _ Stamp) { s.kill("/a", "1") }, "/a[2]"},
		"kill outlasts an older list":         {func(s *scene, old Stamp) { s.kill("/a", "1"); s.listAt(old, app("/a", "1", "3")) }, "/a[3]"},
		"kill outlasts an older app":          {func(s *scene, old Stamp) { s.kill("/a", "1"); s.one(old, app("/a", "1", "3")) }, "/a[3]"},
		"kill yields to a later list":         {func(s *scene, _ Stamp) { s.kill("/a", "1"); s.list(app("/a", "1")) }, "/a[1]"},
		"late kill yields to a later list": {func(s *scene, old Stamp) {
			s.list(app("/a", "1"))
			s.Kill(old, marathon.Event{AppID: "/a", TaskID: "1"})
		}, "/a[1]"},
		"kill waits for an app not yet seen":     {func(s *scene, old Stamp) { s.kill("/b", "3"); s.listAt(old, app("/b", "3", "4")) }, "/b[4]"},
		"kill of an instance takes its task":     {func(s *scene, _ Stamp) { s.list(app("/a", "i1._app.1", "i12._app.1")); s.kill("/a", "i1") }, "/a[i12._app.1]"},
		"kill of a container takes its pod":      {func(s *scene, _ Stamp) { s.pods(app("/p", "i1", "i2")); s.kill("/p", "i1.web") }, "/a[1 2] /p[i2]"},
		"kill spares the next incarnation":       {func(s *scene, _ Stamp) { s.list(app("/a", "i._app.10")); s.kill("/a", "i._app.1") }, "/a[i._app.10]"},
		"deletion outlasts an older list":        {func(s *scene, old Stamp) { s.delete("/a"); s.listAt(old, app("/a", "1")) }, ""},
		"deletion outlasts an older app":         {func(s *scene, old Stamp) { s.delete("/a"); s.one(old, app("/a", "1")) }, ""},
		"deletion waits for an app not yet seen": {func(s *scene, old Stamp) { s.delete("/b"); s.listAt(old, app("/b", "3")) }, ""},
		"deletion yields to a later list":        {func(s *scene, _ Stamp) { s.delete("/a"); s.list(app("/a", "3")) }, "/a[3]"},
		"older deletion loses to an app":         {func(s *scene, old Stamp) { s.one(s.NewStamp(), app("/a", "3")); s.Delete(old, "/a") }, "/a[3]"},
		"list of apps leaves pods alone":         {func(s *scene, _ Stamp) { s.pods(app("/p", "3")); s.list() }, "/p[3]"},
		"pod takes over the id of an app":        {func(s *scene, old Stamp) { s.pods(app("/a", "3")); s.listAt(old, app("/a", "1")) }, "/a[3]"},
		"app listed twice counts once":           {func(s *scene, _ Stamp) { s.list(app("/a", "1"), app("/a", "2")) }, "/a[1]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, Options{})
			s.list(app("/a", "1", "2"))
			test.then(s, s.NewStamp())
			s.serves(test.want)
		})
	}
}

func TestWhatIsGoneLeavesNothingBehind(t *testing.T) {
	s := newScene(t, Options{})
	s.list(app("/a", "1"), app("/b", "2"))
	for range 100 {
		s.kill("/a", "1")
	}
	equal(t, "kills of one task", len(s.kills["/a"]), 1)
	s.kill("/b", "2")
	s.kill("/never-listed", "3")
	s.delete("/never-listed-either")
	s.list(app("/a"))
	equal(t, "kills", len(s.kills), 0)
	equal(t, "records", len(s.records), 1)
}

func TestWhatHasNotChangedKeepsItsPointer(t *testing.T) {
	s := newScene(t, Options{})
	s.list(app("/a", "1"), app("/b", "2"))
	before := s.Apps()
	equal(t, "news from the same app", s.one(s.NewStamp(), app("/a", "1")), false)
	equal(t, "news from the kill of another task", s.kill("/a", "9"), false)
	s.list(app("/a", "1"), app("/b", "2"))
	equal(t, "same apps", slices.Equal(s.Apps(), before), true)

	equal(t, "news from a kill", s.kill("/b", "2"), true)
	equal(t, "news from a new task", s.one(s.NewStamp(), app("/a", "1", "3")), true)
	equal(t, "definition", s.Apps()[0].Definition, before[0].Definition)
	equal(t, "the task that was handed out", before[1].Tasks[0].Out, "")
}

func TestLastTaskHandsOverWhileASuccessorMayBeUp(t *testing.T) {
	for name, test := range map[string]struct {
		then func(s *scene)
		want bool
	}{
		"nothing is awaited":       {func(*scene) {}, false},
		"an event awaits a fetch":  {func(s *scene) { s.MarkStale("/a") }, true},
		"the fetch was older":      {func(s *scene) { old := s.NewStamp(); s.MarkStale("/a"); s.one(old, app("/a", "old")) }, true},
		"the fetch has come":       {func(s *scene) { s.MarkStale("/a"); s.one(s.NewStamp(), app("/a", "old")) }, false},
		"another task serves":      {func(s *scene) { s.list(app("/a", "old", "2")); s.MarkStale("/a") }, false},
		"it is out already":        {func(s *scene) { s.kill("/a", "old"); s.MarkStale("/a") }, false},
		"a successor is not ready": {func(s *scene) { s.list(deploying(oldTask, probed("new", marathon.No))) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, Options{})
			s.list(app("/a", "old"))
			test.then(s)
			equal(t, "hands over", s.AwaitsSuccessor("/a", "old"), test.want)
		})
	}
}
