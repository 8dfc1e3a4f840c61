// Package testbed gives tests the real programs, ports and folders that they
// need, in a way that lets many of them run side by side without root.
package testbed

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// Program returns the path of a program: the value of the environment variable
// if that is set, else from PATH. A missing program skips the test and says how
// to get it; with CI=true it fails the test.
func Program(t testing.TB, name, variable string) string {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv(variable), name))
	if err == nil {
		return path
	}
	message := fmt.Sprintf("%s is missing: `make test` installs it, or name it in $%s (%v)", name, variable, err)
	if os.Getenv("CI") == "true" {
		t.Fatal(message)
	}
	t.Skip(message)
	return ""
}

// HAProxy returns the path of the HAProxy under test.
func HAProxy(t testing.TB) string {
	t.Helper()
	return Program(t, "haproxy", "TEST_HAPROXY")
}

// Dir returns a temporary folder whose path is short enough to hold unix sockets.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "mlb") // t.TempDir puts the test's name in the path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Port returns a free TCP port that stays reserved until the test ends. It lies
// below the range that the kernel hands out, and an abstract socket named after
// it keeps tests in other processes away.
func Port(t testing.TB) int {
	t.Helper()
	for range 1000 {
		port := 20000 + rand.IntN(12000)
		claim, err := net.Listen("unix", fmt.Sprintf("@marathon-lb-test-port-%d", port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		// A listener opened to try the port could live on in a child that another
		// test is forking, so dial it instead.
		conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if err != nil {
			return port
		}
		_ = conn.Close()
	}
	t.Fatal("no free port from 20000 to 31999")
	return 0
}

// Eventually polls until check returns nil, and fails the test with its last
// error after a minute. The limit only ends a test that hangs; it measures nothing.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	poll := schedule.Backoff{First: 2 * time.Millisecond, Max: 50 * time.Millisecond}
	for failures := 1; ; failures++ {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(poll.After(failures))
	}
}
