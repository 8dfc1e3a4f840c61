package balancer

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestKernelIsTunedOnlyWhereHAProxyRuns(t *testing.T) {
	for _, tt := range []struct {
		Settings
		params, nonstrict, want, wantErr string
		warnings                         int
	}{
		{Settings: Settings{Mode: ModeSSE}, params: `net.eth0/1.range="1 2"`, want: "1 2\n"},
		{Settings: Settings{Mode: ModePoll}, params: "net/eth0.1/range=3 net/eth0.1/range=4", want: "4\n"},
		{Settings: Settings{Mode: ModeSSE, Dry: true}, params: "net/eth0.1/range=3", want: "before"},
		{Settings: Settings{Mode: ModeFollow}, params: "net/eth0.1/range=3", want: "before"},
		{Settings: Settings{Mode: ModeSSE}, params: "net.missing=1", want: "before", wantErr: "HAPROXY_SYSCTL_NONSTRICT"},
		{Settings: Settings{Mode: ModeSSE}, params: "net/../../sys/net/eth0.1/range=1", want: "before", wantErr: "want key=value"},
		{Settings: Settings{Mode: ModeSSE}, params: "net.missing=1 odd net/eth0.1/range=3", nonstrict: "1", want: "3\n", warnings: 2},
	} {
		sys := testSystem(t, variables{"HAPROXY_SYSCTL_PARAMS": tt.params, "HAPROXY_SYSCTL_NONSTRICT": tt.nonstrict})
		path := putFile(t, filepath.Join(sys.Root, "proc/sys/net/eth0.1/range"), "before")
		log, logged := test.NewNullLogger()
		if err := tt.tuneKernel(sys, log); tt.wantErr != "" {
			expectError(t, tt.params, err, tt.wantErr)
		} else if err != nil {
			t.Errorf("%s: %v", tt.params, err)
		}
		if got, _ := os.ReadFile(path); string(got) != tt.want || len(logged.Entries) != tt.warnings {
			t.Errorf("%s with %s: got %q and %d warnings", tt.Mode, tt.params, got, len(logged.Entries))
		}
	}
}

func TestSystemdHearsEachState(t *testing.T) {
	path := filepath.Join(testbed.Dir(t), "notify")
	t.Setenv("NOTIFY_SOCKET", "")
	if err := notifySystemd(systemdReady); err != nil {
		t.Errorf("without systemd: %v", err)
	}
	t.Setenv("NOTIFY_SOCKET", path)
	expectError(t, "missing socket", notifySystemd(systemdReady), "tell systemd")

	conn, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	for state, want := range map[string]string{systemdReady: "READY=1", systemdStopping: "STOPPING=1"} {
		if err := notifySystemd(state); err != nil {
			t.Fatal(err)
		}
		got := make([]byte, 64)
		if n, _, err := conn.ReadFrom(got); string(got[:n]) != want {
			t.Errorf("got %q, %v; want %s", got[:n], err, want)
		}
	}
}

type variables map[string]string

func testSystem(t *testing.T, env variables) System {
	return System{Getenv: func(name string) string { return env[name] }, Root: t.TempDir()}
}

func expectError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", name, err, want)
	}
}

func putFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}
