package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

func (r *rig) external(confirmWithin time.Duration, command ...string) *External {
	return NewExternal(command, filepath.Join(r.dir, "admin"), confirmWithin, r.log)
}

func TestExternalReloadIsConfirmedByANewProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.slowRequest()
	wantError(t, r.external(time.Second, "true").Reload(t.Context()), "no new process")

	put(t, r.configPath, site(r.dir, r.port, "b"))
	e := r.external(time.Minute, "sh", "-c", "kill -USR2 $0", strconv.Itoa(r.pids()[0]))
	before := e.identity(t.Context())
	must(t, e.Reload(t.Context()))
	if got, err := e.PIDs(t.Context()); err != nil || len(got) != 3 || !slices.Equal(got, r.pids()) {
		t.Errorf("got %v, %v; want %v", got, err, r.pids())
	}
	if before == "" {
		t.Error("the socket did not answer")
	}
}

func TestExternalReloadRightAfterAnotherIsNotLost(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.slowRequest()
	e := r.external(20*time.Second, "sh", "-c", "kill -USR2 $0", strconv.Itoa(r.pids()[0]))
	for range 30 {
		must(t, e.Reload(t.Context()))
	}
}

func TestWithoutASocketTheExitStatusCounts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	must(t, r.external(time.Minute).Reload(t.Context()))
	must(t, r.external(time.Minute, "test", "$HOME;", "=", "$HOME;").Reload(t.Context()))
	wantError(t, r.external(time.Minute, "sh", "-c", "echo unit failed >&2; exit 3").Reload(t.Context()), "exit status 3", "unit failed")
	wantError(t, r.external(time.Minute, "no-such-command").Reload(t.Context()), "not found")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	wantError(t, r.external(time.Minute, "sleep", "600").Reload(ctx), "deadline")
}

func TestDaemonNeitherBlocksNorDies(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	put(t, r.configPath, site(r.dir, r.port, "a"))
	pidFile := filepath.Join(r.dir, "pid")
	e := r.external(time.Minute, "sh", "-c", `"$0" -db -f "$1" & echo $! >"$2"`, r.binary.Path, r.configPath, pidFile)
	must(t, e.Reload(t.Context()))
	text, _ := os.ReadFile(pidFile)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(t, err)
	t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGKILL) })
	testbed.Eventually(t, func() error {
		_, err := get(r.port, "/")
		return err
	})
	if got, err := e.PIDs(t.Context()); !slices.Equal(got, []int{pid}) {
		t.Errorf("got %v, %v; want %d", got, err, pid)
	}
}

func TestCommandFollowsTheInitSystem(t *testing.T) {
	for files, want := range map[string]string{
		"": "",
		"etc/init/haproxy.conf etc/init.d/haproxy":                                 "reload haproxy",
		"run/systemd/system lib/systemd/system/haproxy.service etc/init.d/haproxy": "systemctl reload haproxy",
		"lib/systemd/system/haproxy.service etc/init.d/haproxy":                    "/etc/init.d/haproxy reload",
	} {
		root := fstest.MapFS{}
		for _, name := range strings.Fields(files) {
			root[name] = &fstest.MapFile{}
		}
		if got := strings.Join(detectCommand(root), " "); got != want {
			t.Errorf("%s: got %q, want %q", files, got, want)
		}
	}
}

// reapAsSubreaper inherits an orphan as PID 1 would, while a child of os/exec lies dead.
func reapAsSubreaper() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	own := exec.Command("sh", "-c", "exit 7")
	_ = own.Start()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_ = schedule.Poll(ctx, time.Millisecond, func() bool { return gone([]int{own.Process.Pid}) == nil })
	out, _ := exec.Command("sh", "-c", "sleep 0.1 & echo $!").Output()
	orphan, _ := strconv.Atoi(strings.TrimSpace(string(out)))
	go reapEvery(ctx, time.Millisecond)
	fmt.Print(schedule.Poll(ctx, time.Millisecond, func() bool { return syscall.Kill(orphan, 0) != nil }), own.Wait())
}

func TestOrphansAreReapedButNotOurOwnChildren(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "PROXY_TEST_PART=reap")
	if out, err := cmd.Output(); string(out) != "<nil> exit status 7" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestChildCanRaiseItsLimitToDescriptorLimitAndNoFurther(t *testing.T) {
	raise := func(n int) error { return exec.Command("sh", "-c", "ulimit -Sn "+strconv.Itoa(n)).Run() }
	must(t, raise(DescriptorLimit()))
	if raise(DescriptorLimit()+1) == nil {
		t.Errorf("the limit is above %d", DescriptorLimit())
	}
}

func TestChildrenSeeNoCredentials(t *testing.T) {
	for _, name := range []string{"MARATHON_PASSWORD", "HAPROXY_SSL_CERT7", "MARATHON_LB_AUTH_CREDENTIALS", "MARATHON_LB_MARATHON", "VAULT_URL"} {
		t.Setenv(name, "http://lb:hidden@127.0.0.1")
	}
	t.Setenv("MARATHON", "shown")
	out, err := command(t.Context(), "env").Output()
	must(t, err)
	if strings.Contains(string(out), "lb:hidden") || !strings.Contains(string(out), "MARATHON=shown") {
		t.Error("want only MARATHON in the child's environment")
	}
}

func TestConfigReadsOnlyTheEnvironmentThatItIsGiven(t *testing.T) {
	t.Setenv("HIDDEN", "b")
	r := newRig(t)
	r.binary.Environ = []string{"SHOWN=a"}
	must(t, r.load(`"${SHOWN}${HIDDEN}"`, ""))
	wantBody(t, r.port, "a")
}
