package deploy

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/zdd"
)

// A model simulates a Marathon that applies changes at once, and a balancer
// that uses the real merge rules. It is fast enough to try every point of
// interruption.
type model struct {
	t           *testing.T
	blue, green *app
	clock       int
	// writes is how many more are allowed before the run is cut off.
	writes int
}

type setup struct{ size, blueTarget, initial, linear, canary int }

func newModel(t *testing.T, s setup) *model {
	m := &model{t: t}
	m.blue = m.create("/blue", "2026-01-01", s.size, s.blueTarget, 0)
	m.green = m.create("/green", "2026-01-02", s.initial, s.size, s.canary)
	return m
}

func (m *model) create(id, started string, instances, target, canary int) *app {
	a := &app{App: labels.App{Definition: &marathon.App{ID: id, Ports: []marathon.Port{{Service: 80}}, Labels: map[string]string{
		labels.DeploymentGroup: "shop", labels.DeploymentStartedAt: started,
		labels.DeploymentTargetInstances: strconv.Itoa(target), labels.DeploymentNewInstances: strconv.Itoa(canary),
	}}}}
	m.resize(a, instances)
	return a
}

func (m *model) resize(a *app, instances int) {
	m.clock++
	a.Definition.Instances, a.Definition.ScaledAt = instances, time.Unix(int64(m.clock), 0)
	for len(a.Tasks) < instances {
		m.clock++
		a.Tasks = append(a.Tasks, labels.Task{
			Task: marathon.Task{ID: fmt.Sprint(a.id(), ".", m.clock*7919%101, ".", m.clock), Host: "agent", Ports: []int{m.clock}},
			Addr: netip.MustParseAddr("127.0.0.1"),
		})
	}
}

// balance returns what the balancer reports, and the tasks that it sends requests to.
func (m *model) balance() (r report, serving []string) {
	merged, _ := zdd.Merge([]labels.App{m.blue.App, m.green.App})
	services, _ := labels.Services(merged, labels.Options{Groups: []string{"*"}})
	r.servers = map[string][]stats.Server{}
	for _, server := range services[0].Servers {
		state := stats.Maint
		if !server.Draining {
			state, serving = stats.Up, append(serving, server.TaskID)
		}
		r.servers[server.Name] = []stats.Server{{State: state}}
	}
	return r, serving
}

func (m *model) mayWrite() bool {
	m.writes--
	return m.writes >= 0
}

// run follows a plan. It reports whether it came to the end, and whether that was a delete.
func (m *model) run(p plan, writes int) (finished, deleted bool) {
	grow, shrink := m.green, m.blue
	if m.writes = writes; p.rollback {
		grow, shrink = shrink, grow
	}
	for {
		r, serving := m.balance()
		next := p.next(newView(*grow, shrink, []report{r}))
		if next.err != nil || next.wait != "" {
			m.t.Fatalf("stranded with %d blue and %d green: %v", m.blue.instances(), m.green.instances(), next)
		}
		victim := map[string]*app{grow.id(): grow, shrink.id(): shrink, "": shrink}[next.killFrom]
		goes := func(t labels.Task) bool { return next.remove || slices.Contains(next.kill, t.ID) }
		for _, t := range victim.Tasks {
			if goes(t) && (slices.Contains(serving, t.ID) || len(serving) == 0) {
				m.t.Fatalf("%v while %q serve", next, serving)
			}
		}
		if next.remove || !next.writes() {
			return true, next.remove
		}
		if len(next.kill) > 0 && m.mayWrite() {
			victim.Tasks = slices.DeleteFunc(victim.Tasks, goes)
			m.resize(victim, len(victim.Tasks))
		}
		if next.scaleTo > 0 && m.mayWrite() {
			m.resize(grow, next.scaleTo)
		}
		if m.writes < 0 {
			return false, false
		}
	}
}

func setups() (all []setup) {
	for _, size := range []int{1, 2, 4, 7} {
		for _, blueTarget := range slices.Compact([]int{1, size, size + 3}) { // it was scaled by hand since
			for _, canary := range slices.Compact([]int{0, 1, (size + 1) / 2, size}) {
				for _, initial := range []int{0, 1} {
					all = append(all, setup{size, blueTarget, initial, 0, canary}, setup{size, blueTarget, initial, 2, canary})
				}
			}
			all = append(all, setup{size, blueTarget, size, 0, 0})
		}
	}
	return all
}

const plentyOfWrites = 50

func TestNoInterruptionStrandsADeploymentOrKillsAServingTask(t *testing.T) {
	for _, s := range setups() {
		t.Run(fmt.Sprintf("%+v", s), func(t *testing.T) {
			o := Options{LinearIncrease: s.linear}
			for cut, finished := 0, false; !finished; cut++ {
				for _, end := range []func(*model, setup, Options){resumes, completes, rollsBack, changesItsMind} {
					m := newModel(t, s)
					finished, _ = m.run(forward(*m.blue, *m.green, o), cut)
					end(m, s, o)
				}
			}
		})
	}
}

func resumes(m *model, s setup, o Options) {
	if s.canary == 0 {
		completes(m, s, o)
		return
	}
	finished, deleted := m.run(forward(*m.blue, *m.green, o), plentyOfWrites)
	if _, serving := m.balance(); !finished || deleted || len(serving) != s.size || m.green.instances() != s.canary || m.blue.instances() != s.size-s.canary {
		m.t.Fatalf("the canary ends with %d blue and %d green, of which %q serve", m.blue.instances(), m.green.instances(), serving)
	}
}

func completes(m *model, s setup, o Options) {
	o.CompleteCurrent = true
	if _, deleted := m.run(forward(*m.blue, *m.green, o), plentyOfWrites); !deleted || m.green.instances() != s.size {
		m.t.Fatalf("the deployment ends with %d green", m.green.instances())
	}
}

func rollsBack(m *model, s setup, o Options) {
	_, deleted := m.run(backward(*m.blue, *m.green, o), plentyOfWrites)
	if got := m.blue.instances(); !deleted || got < s.blueTarget || got > max(s.blueTarget, s.size) {
		m.t.Fatalf("the rollback ends with %d blue", got)
	}
}

// changesItsMind cuts a rollback short too, and then goes forward after all.
func changesItsMind(m *model, s setup, o Options) {
	m.run(backward(*m.blue, *m.green, o), 1+m.clock%3)
	o.CompleteCurrent = true
	if _, deleted := m.run(forward(*m.blue, *m.green, o), plentyOfWrites); !deleted || m.green.instances() < s.size {
		m.t.Fatalf("the deployment ends with %d green", m.green.instances())
	}
}
