package live

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// wantSameAsFresh compares HAProxy with a new one started from the running document.
func (r *rig) wantSameAsFresh() {
	r.t.Helper()
	r.deleteIdle()
	fresh := &rig{t: r.t, dir: testbed.Dir(r.t), client: r.client}
	defer fresh.stop()
	if err := fresh.launch(conf.Parse(strings.ReplaceAll(string(r.Running().Bytes()), r.dir, fresh.dir))); err != nil {
		r.t.Fatalf("the running document does not load: %v", err)
	}
	columns := []string{"addr", "uweight", "check_rise"}
	if got, want := r.states(columns...), fresh.states(columns...); got != want {
		r.t.Fatalf("live:  %s\nfresh: %s", got, want)
	}
}

// A change sets or drops one server, and then says what happens before the next.
type change struct {
	Backend, Server, Options string
	Task                     int
	Drop                     bool
	Then                     string
}

var changes = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) change {
	return change{
		Backend: rapid.SampledFrom([]string{"backend x", "backend x", "backend y\n balance source", "backend z"}).Draw(t, "backend"),
		Server:  rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "server"),
		Options: rapid.SampledFrom([]string{"check", "check disabled", "check", "check disabled", "weight 3"}).Draw(t, "options"),
		Task:    rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(t, "task"),
		Drop:    rapid.Bool().Draw(t, "drop") && rapid.Bool().Draw(t, "really"),
		Then:    rapid.SampledFrom([]string{"update", "update", "skip", "delete idle", "reconcile", "reload", "reload early", "reload late", "reload fails"}).Draw(t, "then"),
	}
}), 30, 40)

// A cluster holds server lines by backend and name.
type cluster map[string]map[string]string

func (c cluster) apply(change change, tasks []*task) (lines []string) {
	if c[change.Backend] == nil {
		c[change.Backend] = map[string]string{}
	}
	c[change.Backend][change.Server] = line(change.Server, tasks[change.Task].address, change.Options)
	if change.Drop {
		delete(c[change.Backend], change.Server)
	}
	for _, backend := range slices.Sorted(maps.Keys(c)) {
		lines = append(append(lines, backend), slices.Sorted(maps.Values(c[backend]))...)
	}
	return lines
}

func TestAfterAnyChangesHAProxyIsAsAFreshOneWouldBe(t *testing.T) {
	t.Parallel()
	tasks := []*task{newTask(t, "one"), newTask(t, "two")}
	for seed := range 6 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r, state := start(t), cluster{}
			for i, change := range changes.Example(seed) {
				t.Logf("%#v", change)
				r.play(change.Then, r.doc(state.apply(change, tasks)...))
				if i%5 == 4 {
					r.wantSameAsFresh()
				}
			}
			last := r.doc(state.apply(change{Backend: "backend x", Drop: true}, tasks)...)
			if r.play("reload", last); r.Running() != last {
				t.Fatal("the desired document does not run")
			}
			r.wantSameAsFresh()
		})
	}
}

func (r *rig) play(then string, desired *conf.Document) {
	var reason string
	update, nothing := func() { reason = r.Update(r.t.Context(), desired, nil).Reload }, func() {}
	switch then {
	case "skip":
		return
	case "delete idle":
		r.deleteIdle()
	case "reconcile":
		r.wantFixed(0)
	case "reload":
		if update(); reason != "" {
			r.reloadWith(desired, nothing, nothing)
		}
	case "reload early":
		r.reloadWith(r.Running(), update, nothing)
	case "reload late":
		r.reloadWith(r.Running(), nothing, update)
	case "reload fails":
		_ = r.Reload(r.t.Context(), desired, func(context.Context) error { update(); return context.Canceled }, nothing)
	}
	if update(); strings.Contains(reason, "HAProxy answered") {
		r.t.Fatalf("a needless reload: %s", reason)
	}
}
