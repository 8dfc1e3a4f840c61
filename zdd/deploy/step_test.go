package deploy

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// sketch makes a colour with a task for each letter. Its tasks are named by the
// colour's first letter and their number.
func sketch(id, letters string) colour {
	const out = "is out"
	kinds := map[rune]task{
		'u': {healthy: true, getsRequests: true, confirmedUp: true},                               // up
		'm': {healthy: true, getsRequests: true, confirmedUp: true, shouldDrain: true},            // to drain, but still up somewhere
		'b': {healthy: true, shouldDrain: true, inMaintenance: true, busy: true, notServing: out}, // draining, busy
		'd': {healthy: true, shouldDrain: true, inMaintenance: true, notServing: out},             // drained
		'h': {healthy: true, inMaintenance: true, notServing: out},                                // in maintenance against the rules
		'n': {healthy: true, unlisted: true, notServing: out},                                     // not listed yet
		'x': {unlisted: true, notServing: out},                                                    // unhealthy and not listed
		't': {getsRequests: true, notServing: out},                                                // unhealthy, but its health check has not failed yet
		's': {getsRequests: true, confirmedUp: true, notServing: out},                             // unhealthy, yet up
	}
	c := colour{id: id}
	for _, letter := range letters {
		switch letter {
		case '!':
			c.deploying = true
		case 'k':
			c.dying = true
		default:
			t := kinds[letter]
			c.instances++
			t.id = fmt.Sprint(id[:1], c.instances)
			c.tasks = append(c.tasks, t)
		}
	}
	return c
}

func (s step) String() string {
	var parts []string
	add := func(holds bool, text ...any) {
		if holds {
			parts = append(parts, fmt.Sprint(text...))
		}
	}
	add(s.wait != "", "wait for ", s.wait)
	add(errors.Is(s.err, errUnhealthy), "unhealthy")
	add(s.err != nil, "fail ", statusOf(s.err), ": ", s.err)
	add(len(s.kill) > 0, "kill ", s.kill)
	add(s.scaleTo > 0, "scale ", s.scaleTo)
	add(s.remove, "delete")
	add(s.abandon, "abandon")
	add(len(parts) == 0, "done")
	return strings.Join(parts, ", ")
}

func TestNextStep(t *testing.T) {
	var (
		full     = plan{target: 4, goal: 4, ceiling: 5}
		ten      = plan{target: 10, goal: 10, ceiling: 11}
		linear   = plan{target: 4, goal: 4, ceiling: 5, linear: 2}
		canary   = plan{target: 4, goal: 2, ceiling: 5, canary: true}
		rollback = plan{target: 4, goal: 4, ceiling: 5, rollback: true}

		flipped   = view{flipped: true}
		overdue   = view{overdue: true}
		both      = view{flipped: true, overdue: true}
		reloading = view{reloading: "lb"}
	)
	for _, c := range []struct {
		name         string
		plan         plan
		grow, shrink string
		view         view
		want         string // a final … matches any text
	}{
		{"deployment comes first", full, "u!", "duuu", view{}, "wait for new to serve (its deployment…"},
		{"deployment that never ends", full, "x!", "uuuu", overdue, "unhealthy, fail 2…"},
		{"replacement is not listed everywhere", full, "n", "duuu", view{}, "wait for new to serve (task n1: is out)"},
		{"time is no reason to kill without a replacement", full, "n", "duuu", overdue, "unhealthy, fail 2…"},
		{"nor to delete", full, "uuun", "dd", overdue, "unhealthy, fail 2…"},
		{"drained task goes, and new grows", full, "u", "duuu", view{}, "kill [o1], scale 2"},
		{"half is rounded up", ten, "uuu", "duuuuuuu", view{}, "kill [o1], scale 5"},
		{"reaching old's count goes to the target", ten, "uuuuu", "dduuuuu", view{}, "kill [o1 o2], scale 10"},
		{"linear steps", linear, "u", "duuu", view{}, "kill [o1], scale 3"},
		{"linear steps end at the target", linear, "uuu", "ddu", view{}, "kill [o1 o2], scale 4"},
		{"new starts from nothing", full, "", "uuuu", view{}, "scale 1"},
		{"only drained tasks go", full, "uu", "bduu", view{}, "kill [o2], scale 3"},
		{"requests are waited for", full, "u", "buuu", view{}, "wait for 1 task of old to drain"},
		{"but not for ever", full, "u", "buuu", overdue, "kill [o1], scale 2"},
		{"task that gets requests never goes", full, "u", "muuu", overdue, "fail 2: after --max-wait, some balancer still…"},
		{"operator's maintenance is no drain", full, "u", "mhuu", view{}, "wait for 1 task of old to drain"},
		{"old workers are waited for", full, "u", "duuu", reloading, "wait for the old workers of the balancer at lb"},
		{"but not for ever either", full, "u", "duuu", view{reloading: "lb", overdue: true}, "kill [o1], scale 2"},
		{"target has to be up", full, "u", "dxuu", view{}, "wait for 4 tasks to be up on every balancer"},
		{"unhealthy old colour only delays", full, "u", "dxxx", overdue, "kill [o1], scale 2"},
		{"lock is waited out", full, "uu", "duuk!", view{}, "wait for the deployment of old to finish"},
		{"lock that stays fails the scale", full, "uu", "duu!", overdue, "fail 9…"},
		{"or the delete", full, "uuuu", "d!", overdue, "fail 8…"},

		{"last tasks go with their app", full, "uuuu", "dd", view{}, "delete"},
		{"last tasks go together, since nothing could flip the roles back", full, "uuuu", "db", view{}, "wait for 1 task of old to drain"},
		{"deleted old colour ends it", full, "uuuu", "", view{shrink: colour{deleted: true}}, "done"},
		{"once new is whole", full, "uu", "", view{shrink: colour{deleted: true}}, "scale 4"},
		{"interruption after a kill", full, "u", "uuuk!", flipped, "scale 2"},
		{"flipped at the target", full, "duuu", "u", flipped, "kill [n1]"},
		{"lagging balancer is no reason to delete", full, "muuu", "h", flipped, "wait for…"},

		{"untried labels leave the roles flipped", full, "u", "duuu", view{untried: true}, "kill [o1]"},
		{"new labels are tried at the first flip", full, "u", "uuu", view{flipped: true, untried: true}, "wait for the balancers to try the labels of new"},
		{"and stop it if refused", full, "u", "uuuk!", view{flipped: true, untried: true, refusal: "lb says no"}, "fail 2: new has labels that a balancer refuses: lb says no"},
		{"a lagging balancer passes nothing", full, "u", "uuu", view{flipped: true, untried: true, lagging: "lb", overdue: true}, "fail 2: after --max-wait, the status of the balancer at lb…"},
		{"untried labels keep the old app", full, "uuuu", "dd", view{untried: true}, "kill [o1 o2]"},
		{"so does a later error", full, "uuuu", "dd", view{refusal: "lb says no"}, "wait for new to serve (lb says no)"},
		{"rollback ends an exclusion at once", rollback, "uu", "n!", view{unserved: true}, "delete, abandon"},

		{"canary grows to its size", canary, "u", "duuu", view{}, "kill [o1], scale 2"},
		{"canary takes its last place", canary, "uu", "duu", view{}, "kill [o1]"},
		{"canary leaves old its share", canary, "uuu", "ddu", view{}, "kill [o1]"},
		{"canary at rest", canary, "uu", "uu", flipped, "done"},
		{"canary that an outdated target would starve", canary, "dd", "uu", flipped, "kill [n1]"},
		{"canary of all keeps the old app", plan{target: 2, goal: 2, canary: true}, "uu", "dd", view{}, "kill [o1 o2]"},

		{"rollback of a canary", rollback, "uuu", "u", view{}, "scale 4"},
		{"rollback of a colour that never served", rollback, "uuuu", "x!", flipped, "delete, abandon"},
		{"rollback grows past a lock", rollback, "uuu", "dux!", view{}, "scale 4"},
		{"rollback waits for a kill", rollback, "uuu", "duk!", view{}, "wait for the deployment of old to finish"},
		{"rollback drains before it abandons", rollback, "uuuu", "db!", view{}, "wait for 1 task of old to drain"},
		{"rollback before the first kill", rollback, "duuu", "u", flipped, "kill [n1]"},
		{"which waits for requests too", rollback, "buuu", "u", flipped, "wait for 1 task of new to drain"},
		{"failing check is waited for", rollback, "uuuu", "t!", flipped, "wait for the balancers to take old out"},
		{"check that does not fail", rollback, "uuuu", "t!", both, "scale 5"},
		{"unhealthy task that serves", rollback, "uuuu", "s!", flipped, "scale 5"},
		{"growth has a bound", rollback, "uuuuu", "s!", flipped, "fail 2: the balancers do not drain old…"},
		{"roles that cannot flip", rollback, "duuu", "u", view{flipped: true, stuck: true}, "fail 2: the balancers will never drain old…"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := c.view
			if v.grow = sketch("new", c.grow); !v.shrink.deleted {
				v.shrink = sketch("old", c.shrink)
			}
			got := c.plan.next(v).String()
			if start, isPrefix := strings.CutSuffix(c.want, "…"); got != c.want && (!isPrefix || !strings.HasPrefix(got, start)) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
