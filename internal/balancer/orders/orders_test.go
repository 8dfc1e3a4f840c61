package orders

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// newApp returns an app with a task on each host, whose id is that of the app with @ and the host.
func newApp(id string, hosts ...string) *labels.App {
	app := &labels.App{Definition: &marathon.App{ID: id, Instances: len(hosts), Ports: []marathon.Port{{Service: 10000}}}}
	for i, host := range hosts {
		app.Tasks = append(app.Tasks, labels.Task{
			Task: marathon.Task{ID: id + "@" + host, Host: host, State: "TASK_RUNNING", Ports: []int{31000}},
			Addr: netip.AddrFrom4([4]byte{127, 0, 0, byte(1 + i)}),
		})
	}
	return app
}

func drain(t *testing.T, order Order, apps ...*labels.App) *Orders {
	t.Helper()
	next, err := (*Orders)(nil).WithDrain(order, apps)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func TestValidateNamesWhatIsWrong(t *testing.T) {
	for want, order := range map[string]Order{
		"is no order":      {Verb: "melt"},
		"needs --task":     {Verb: VerbUndrain},
		"drop --task":      {Verb: VerbFreeze, Agents: []string{"a"}},
		"only with freeze": {Verb: VerbThaw, ForSeconds: 1},
		"such as 2h":       {Verb: VerbFreeze, ForSeconds: 1e30},
		"only with drain":  {Verb: VerbUndrain, Tasks: []string{"t"}, Force: true},
		"only with shift":  {Verb: VerbFreeze, App: "/a"},
		"needs --app":      {Verb: VerbShift, Reset: true},
		"either --percent": {Verb: VerbShift, App: "/a", Percent: new(5.0), Reset: true},
		"from 0 to 100":    {Verb: VerbShift, App: "/a", Percent: new(-5.0)},
		"takes only --app": {Verb: VerbShift, App: "/a", Reset: true, Force: true},
		"one agent":        {Verb: VerbDrain, Agents: []string{"a\nb"}},
	} {
		if err := order.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", order, err, want)
		}
	}
}

func TestAgentIsKnownByNameInAnyCaseOrByAddress(t *testing.T) {
	app := newApp("/a", "Agent1", "agent2", "agent3")
	o := drain(t, Order{Agents: []string{"AGENT1", "127.0.0.2"}})
	for i, want := range []bool{true, true, false} {
		if o.Drains(app.Tasks[i]) != want {
			t.Errorf("task %d: want drained = %v", i, want)
		}
	}
	if next, drained := o.WithoutDrain(Order{Agents: []string{"Agent1", "127.0.0.2", "agent3"}}); next != nil || drained != 2 {
		t.Errorf("after undraining all: %+v, %d", next, drained)
	}
	if !o.Drains(app.Tasks[0]) {
		t.Error("undraining has changed the earlier orders")
	}
}

func TestDrainOfATaskEndsOnlyOnceItsAppHasOthers(t *testing.T) {
	o := drain(t, Order{Tasks: []string{"/a@x"}}, newApp("/a", "x"))
	for _, apps := range [][]*labels.App{nil, {newApp("/a")}, {newApp("/a", "x", "y")}} {
		if o.Current(apps, time.Now()) != o {
			t.Errorf("the drain has ended with %v", apps)
		}
	}
	if next := o.Current([]*labels.App{newApp("/a", "y")}, time.Now()); next != nil {
		t.Errorf("the drain has outlived its task: %+v", next)
	}
}

func TestEndOfAFreezeKeepsTheDrains(t *testing.T) {
	end := time.Now()
	o := drain(t, Order{Agents: []string{"x"}}).WithFreeze(nil, end)
	if o.Current(nil, end.Add(-time.Second)) != o {
		t.Error("thawed early")
	}
	if next := o.Current(nil, end); next.Frozen() || !slices.Equal(next.Agents, []string{"x"}) {
		t.Errorf("at the end: %+v", next)
	}
}

func TestOverlayKeepsThePointersOfUnchangedApps(t *testing.T) {
	a, b := newApp("/a", "x"), newApp("/b", "x")
	o := drain(t, Order{Agents: []string{"x"}}).WithFreeze([]FrozenApp{{a.Definition, true, true}, {b.Definition, true, true}}, time.Time{})
	var overlay Overlay
	first := overlay.Apply(o, []*labels.App{a, b})
	second := overlay.Apply(o, []*labels.App{a, newApp("/b", "x", "y")})
	if first[0] != second[0] || first[1] == second[1] {
		t.Error("want a new pointer for /b alone")
	}
	if !second[1].Tasks[0].DrainOrdered || second[1].Tasks[1].Draining || a.Tasks[0].Draining {
		t.Errorf("want only the copy of the task on x drained: %+v", second[1].Tasks)
	}
}

func TestFrozenAppDialsANewTaskByItsOwnPorts(t *testing.T) {
	before, after := newApp("/a", "x"), newApp("/a", "y")
	after.Definition.Ports = []marathon.Port{{Service: 10001}, {Service: 10000}}
	o := (*Orders)(nil).WithFreeze([]FrozenApp{{before.Definition, true, true}}, time.Time{})
	apps := new(Overlay).Apply(o, []*labels.App{newApp("/new", "x"), after})
	if len(apps) != 1 || !slices.Equal(apps[0].Definition.Ports, before.Definition.Ports) || apps[0].Tasks[0].Definition != after.Definition {
		t.Errorf("got %+v", apps[0])
	}
}
