package live

import (
	"fmt"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestStreaksAddUpAcrossWorkers(t *testing.T) {
	const passed, failed = 15, 17         // L7OK and L7STS
	line := conf.Server{Rise: 3, Fall: 4} // so HAProxy's count is 6 for a sound server
	for name, c := range map[string]struct {
		state, count, status int
		earlier              streak
		want                 health
	}{
		"sound":                       {stateRunning, 6, passed, streak{}, health{true, 0}},
		"two failures":                {stateRunning, 4, failed, streak{}, health{true, 2}},
		"one more failure":            {stateRunning, 5, failed, streak{true, 2}, health{true, 3}},
		"the last failure":            {stateRunning, 5, failed, streak{true, 3}, health{false, 0}},
		"a pass ends the failures":    {stateRunning, 6, passed, streak{true, 3}, health{true, 0}},
		"not checked by this worker":  {stateRunning, 6, statusCarried, streak{true, 3}, health{true, 3}},
		"one more pass":               {stateStopped, 1, passed, streak{false, 1}, health{false, 2}},
		"the last pass":               {stateStopped, 1, passed, streak{false, 2}, health{true, 0}},
		"a failure ends the passes":   {stateStopped, 0, failed, streak{false, 2}, health{false, 0}},
		"it went down in this worker": {stateStopped, 1, passed, streak{true, 3}, health{false, 1}},
	} {
		if got := (row{state: c.state, checkHealth: c.count, checkStatus: c.status}).health(line, c.earlier); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestOnePassedCheckKeepsAServerUpAcrossAReload(t *testing.T) {
	t.Parallel()
	const head = "backend x\n option httpchk GET /health"
	line := newTask(t, "a").line("check inter 1h fall 4")
	r := start(t, head, line)
	testbed.Eventually(t, func() error {
		if status := r.stats()["x/a"]["check_status"]; status != "L7OK" {
			return fmt.Errorf("the check has not passed: %s", status)
		}
		return nil
	})
	r.reload(head, line)
	r.want("x/a UP")
	r.wantAnswer("/x", "a")
}
