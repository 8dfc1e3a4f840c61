package deploy

import (
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

func TestTrialOfNewLabels(t *testing.T) {
	failing := func(message string) *status {
		return &status{problems: []problem.Problem{problem.Fail("/shop", "HAPROXY_0_BALANCE", message)}}
	}
	var (
		quiet     = &status{}
		excluded  = failing("bad; the app is excluded")
		lastGood  = failing("bad; until then the app keeps its last good labels")
		busyPort  = failing("the port is in use")
		warning   = &status{problems: []problem.Problem{problem.Warn("/shop", "", "odd")}}
		noServers = &status{problems: warning.problems}
		behind    = &status{tasks: []string{"killed"}}
	)
	const passes, waits, refused = "scale 2", "wait for the balancers to try", "fail 2: /green has labels that a balancer refuses"
	for _, c := range []struct {
		name           string
		sameLabels     bool
		before, during *status
		// atOnce is the step at the flip, and atLast the one a tenth of --max-wait later.
		atOnce, atLast string
	}{
		{"same labels need none", true, quiet, quiet, passes, passes},
		{"the original balancer has no say", false, nil, nil, passes, passes},
		{"silence passes them", false, quiet, quiet, waits, passes},
		{"so does a warning", false, quiet, warning, waits, passes},
		{"unless no server is left", false, quiet, noServers, waits, refused},
		{"last good labels do not", false, quiet, lastGood, refused, refused},
		{"nor does a new busy port", false, quiet, busyPort, refused, refused},
		{"an old busy port is no reason", false, busyPort, busyPort, waits, passes},
		{"the old colour's error may linger, but not stay", true, excluded, lastGood, waits, refused},
		{"a balancer that is behind passes nothing", false, quiet, behind, waits, waits},
		{"nor does one whose status is gone", false, quiet, nil, waits, waits},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newModel(t, setup{size: 2, blueTarget: 2, initial: 1})
			if !c.sameLabels {
				m.green.Definition.Labels["HAPROXY_0_BALANCE"] = "random"
			}
			p := forward(*m.blue, *m.green, Options{})
			trial := newTrial(p, []report{{balancer: "lb", status: c.before}}, 10*time.Second)
			m.blue.Tasks = m.blue.Tasks[:1]
			m.resize(m.blue, 1)
			r, _ := m.balance()
			if r.balancer, r.status = "lb", c.during; c.during == noServers {
				r.servers = nil
			}
			for second, want := range []string{c.atOnce, c.atLast} {
				if got := p.next(trial.view(*m.green, m.blue, []report{r}, time.Unix(int64(second), 0))).String(); !strings.HasPrefix(got, want) {
					t.Errorf("after %d s: got %q, want %q", second, got, want)
				}
			}
		})
	}
}
