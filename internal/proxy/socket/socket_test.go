package socket_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

func start(t *testing.T) (admin, master string) {
	t.Helper()
	dir := testbed.Dir(t)
	admin, master, file := filepath.Join(dir, "admin"), filepath.Join(dir, "master"), filepath.Join(dir, "cfg")
	config := fmt.Sprintf("global\n maxconn 50\n stats socket %s level admin\nfrontend f\n bind %s/f\nbackend b\n", admin, dir)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(testbed.HAProxy(t), "-W", "-db", "-S", master, "-f", file)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Signal(syscall.SIGTERM); _ = cmd.Wait() })
	for _, ask := range [][2]string{{admin, "show info"}, {master, "@1 show info"}} {
		path, command := ask[0], ask[1]
		testbed.Eventually(t, func() error {
			// Since 3.1 a question through the master is lost if it comes while the worker starts.
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			if reply, err := socket.Run(ctx, path, command); !strings.HasPrefix(reply, "Name: HAProxy") {
				return errors.Join(err, fmt.Errorf("%s: got %q", command, reply))
			}
			return nil
		})
	}
	return admin, master
}

// serve answers the first connection to a new socket.
func serve(t *testing.T, answer func(net.Conn)) string {
	t.Helper()
	path := filepath.Join(testbed.Dir(t), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			answer(conn)
		}
	}()
	return path
}

func TestRunReturnsTrimmedRepliesFromWorkerAndMaster(t *testing.T) {
	admin, master := start(t)
	if reply, err := socket.Run(t.Context(), admin, "enable server b/none"); err != nil || reply != "No such server." {
		t.Errorf("worker: got %q, %v", reply, err)
	}
	if reply, err := socket.Run(t.Context(), master, "show proc"); err != nil || !strings.Contains(reply, "# workers") {
		t.Errorf("master: got %q, %v", reply, err)
	}
}

func TestSessionMatchesRepliesToCommands(t *testing.T) {
	admin, _ := start(t)
	session, err := socket.Open(t.Context(), admin)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	for _, c := range [][2]string{{"enable server b/none", "No such server."}, {"clear counters", ""}, {"get weight none/s", "No such backend."}} {
		if reply, err := session.Run(t.Context(), c[0]); err != nil || reply != c[1] {
			t.Errorf("%s: got %q, %v", c[0], reply, err)
		}
	}
	if _, err := session.Run(t.Context(), "show info; show stat"); err == nil {
		t.Error("the session sent two commands as one")
	}
}

func TestTextThatIsNotOneCommandIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, tail := range []string{"secret;help", `secret\\;help`, "secret\nhelp", "secret\r", "secret\x00", strings.Repeat("secret", 3000)} {
		_, err := socket.Run(t.Context(), filepath.Join(t.TempDir(), "none"), "show info "+tail)
		if err == nil || !strings.Contains(err.Error(), "a command cannot") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.20q: got %v", tail, err)
		}
	}
}

func TestContextEndsTheWaitForAReply(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	path := serve(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn); cancel(); <-t.Context().Done() })
	if _, err := socket.Run(ctx, path, "show info"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestEndlessReplyIsAnError(t *testing.T) {
	path := serve(t, func(conn net.Conn) {
		for chunk, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = conn.Write(chunk)
		}
	})
	if _, err := socket.Run(t.Context(), path, "show stat"); err == nil || !strings.Contains(err.Error(), "longer than") {
		t.Errorf("got %v", err)
	}
}

func TestSessionTakesACutReplyForAnError(t *testing.T) {
	path := serve(t, func(conn net.Conn) { _, _ = conn.Read(make([]byte, 64)); _, _ = io.WriteString(conn, "half") })
	if _, err := socket.Open(t.Context(), path); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestPayloadThatHAProxyWouldMisreadIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, payload := range []string{"secret\n\nhelp", "\nsecret", "secret\n\n", "secret\r\n\r\nhelp", "secret\x00", strings.Repeat("secret\n", 3000)} {
		_, err := socket.RunWithPayload(t.Context(), filepath.Join(t.TempDir(), "none"), "set", payload)
		if err == nil || !strings.Contains(err.Error(), "payload cannot") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.20q: got %v", payload, err)
		}
	}
}
