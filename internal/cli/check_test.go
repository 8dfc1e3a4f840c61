package cli

import (
	"errors"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestCheckAndExplainOnTheCommandLine(t *testing.T) {
	haproxy := testbed.HAProxy(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/check",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("MARATHON_LB_HAPROXY_BIN", haproxy)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exitsWith},
	})
}

func TestInspectionsTakeEveryFlagOfTheBalancer(t *testing.T) {
	for _, c := range []command{checkCommand(), diffCommand(), explainCommand()} {
		accepted := c.withUnlistedFlags().Flags
		for _, f := range new(settings).flags() {
			for _, name := range f.Names() {
				if own := findFlag(accepted, name); own == nil || longName(own) != longName(f) {
					t.Errorf("%s does not read %s as the balancer does", c.title(), name)
				}
			}
		}
	}
}

// exitsWith is the script command `exits STATUS ARG...`, which runs marathon-lb.
func exitsWith(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(program, args[1:]...)); ok {
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
