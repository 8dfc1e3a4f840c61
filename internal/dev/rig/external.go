package rig

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

// RunHAProxy runs an HAProxy on the haproxy.cfg of a folder, until stop or the end of the test.
func RunHAProxy(t testing.TB, dir string) (pid int, stop func()) {
	t.Helper()
	cmd := exec.Command(testbed.HAProxy(t), "-W", "-db", "-f", filepath.Join(dir, "haproxy.cfg"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	Must(t, cmd.Start())
	stop = func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
		}
	}
	t.Cleanup(stop)
	testbed.Eventually(t, func() error {
		_, err := socket.Run(t.Context(), filepath.Join(dir, "socket"), "show info")
		return err
	})
	return cmd.Process.Pid, stop
}

// NewExternal prepares a balancer that does not run HAProxy itself, and reloads it
// with the returned ReloadScript. It writes a first config with a single sync, and
// starts HAProxy on that, as an init system would.
func NewExternal(t testing.TB, sim *marathonsim.Sim) (b *Balancer, command Script) {
	t.Helper()
	b, command = New(t, sim), ReloadScript(t)
	cert := filepath.Join(testbed.Dir(t), "site.pem")
	WriteCert(t, cert, "site.test")
	b.flags = []string{"--command", command.Path, "--ssl-certs", cert}
	b.Start().AwaitExit(0)
	pid, _ := RunHAProxy(t, b.Dir)
	testbed.WriteFile(t, command.dir, "pid", strconv.Itoa(pid))
	command.ResetRuns()
	return b, command
}
