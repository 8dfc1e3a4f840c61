// Package rig runs the real binary with a real HAProxy against the simulator,
// for end-to-end tests. All of it is on loopback, and ends with the test.
//
// A check whose name starts with Want looks once. One that starts with Await
// retries until it holds, so it cannot show that something stayed as it was. For
// that, wait for something that must come later, such as [Balancer.AwaitCaughtUp],
// and then use a Want or [Balancer.Watch].
//
// Assert on traffic, metrics and the problems of the status, not on the wording of
// the log. Where the log itself is the promise, count its lines by a text that
// survives rewording: an app id, a label, a path or another program's error.
package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// Group is the group of the balancers that the rig starts, and of the apps that App makes.
const Group = "external"

var binDir string

// Main is the TestMain of a package that uses the rig.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "mlb-bin")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binDir = dir
	m.Run()
}

// builder returns a function that compiles a program once, with the race detector
// if the tests have it, and returns its path.
func builder(pkg string) func(testing.TB) string {
	build := sync.OnceValues(func() (string, error) {
		path := filepath.Join(binDir, filepath.Base(pkg))
		args := []string{"build", "-o", path}
		if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			args = append(args, "-race")
		}
		if out, err := exec.Command("go", append(args, "github.com/marathonlb/marathon-lb/"+pkg)...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("go build: %w\n%s", err, out)
		}
		return path, nil
	})
	return func(t testing.TB) string {
		t.Helper()
		if binDir == "" {
			t.Fatal("the package's TestMain must call rig.Main")
		}
		path, err := build()
		Must(t, err)
		return path
	}
}

var product, shortWaits = builder("cmd/marathon-lb"), builder("internal/dev/shortwaits")

// Binary returns the path of marathon-lb, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	return product(t)
}

// Run runs a command that ends by itself, such as `check`, and returns all that it
// printed. It fails the test if the command leaves a file behind.
func Run(t testing.TB, args ...string) (output string, status int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Binary(t), args...)
	cmd.Dir = testbed.Dir(t)
	cmd.Env = []string{"TMPDIR=" + cmd.Dir, "GORACE=atexit_sleep_ms=0", "MARATHON_LB_HAPROXY_BIN=" + testbed.HAProxy(t)}
	out, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		Must(t, err)
	}
	if left, err := os.ReadDir(cmd.Dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (%v)", left, err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}
