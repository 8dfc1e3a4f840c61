package e2e

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// inNamespaces returns a wrapper that runs a command in a new user namespace and others.
func inNamespaces(t *testing.T, args ...string) []string {
	wrapper := append([]string{testbed.Program(t, "unshare", "TEST_UNSHARE"), "--user", "--map-root-user"}, args...)
	if out, err := exec.Command(wrapper[0], append(wrapper[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("this machine allows no such namespace: %v: %s", err, out)
	}
	return wrapper
}

func onlyChildOf(t *testing.T, parent int) (pid int) {
	t.Helper()
	awaitTrue(t, "there is one child", func() bool {
		all, _ := procfs.AllProcs()
		children := 0
		for _, p := range all {
			if stat, err := p.Stat(); err == nil && stat.PPID == parent {
				pid, children = p.PID, children+1
			}
		}
		return children == 1
	})
	return pid
}

func TestOrphansAreReapedAsPID1(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.New(t, sim)
	b.Wrapper = inNamespaces(t, "--pid", "--fork", "--kill-child", "--mount-proc")
	b.Serve()
	balancer := onlyChildOf(t, b.PID())
	master := onlyChildOf(t, balancer)
	worker := onlyChildOf(t, master)
	rig.Must(t, syscall.Kill(master, syscall.SIGKILL))
	awaitTrue(t, "the orphaned worker is reaped", func() bool { return processIsGone(worker) })
	addHostedApp(t, sim, b, "/blog")
	rig.Must(t, syscall.Kill(balancer, syscall.SIGTERM))
	wantExitStatus(t, b, 0)
}

func TestFullDiskTearsNoFileAndStallsNoTask(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 2))
	b := rig.New(t, sim)
	b.Wrapper = inNamespaces(t, "--mount", "sh", "-c", `mount -t tmpfs -o size=512k none "$0" && exec "$@"`, b.Dir)
	b.Serve("--haproxy-map")
	disk := filepath.Join("/proc", strconv.Itoa(b.PID()), "root", b.Dir)
	files := func() (all string) {
		for _, name := range []string{"haproxy.cfg", "domain2backend.map", "app2backend.map"} {
			text, err := os.ReadFile(filepath.Join(disk, name))
			rig.Must(t, err)
			all += string(text)
		}
		return all
	}
	before, load := files(), viaHost(b, "/shop").Load(4)
	if err := os.WriteFile(filepath.Join(disk, "ballast"), make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}

	rig.Must(t, sim.Deploy(hostedApp("/blog", 1)))
	awaitFailures(b, "write", 2)
	scaleHostedApp(t, sim, b, "/shop", 3)
	if files() != before {
		t.Errorf("the files have changed:\n%s", files())
	}
	rig.Must(t, os.Remove(filepath.Join(disk, "ballast")))
	viaHost(b, "/blog").AwaitApp("/blog")
	load.Stop()
	if !strings.Contains(files(), sim.Tasks("/shop")[2].Addrs[0]) {
		t.Error("the files lack the task that came meanwhile")
	}
	wantLogLines(t, b, 1, "no space left on device")
	wantLogLines(t, b, 1, "the config is written again")
}

func TestSyslogThatStopsReadingStallsNothing(t *testing.T) {
	t.Parallel()
	path := filepath.Join(testbed.Dir(t), "log")
	syslog, err := net.ListenPacket("unixgram", path)
	rig.Must(t, err)
	defer syslog.Close()
	fillDatagramQueue(t, path)

	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.Serve(t, sim, "--syslog-socket", path)
	load := viaHost(b, "/shop").Load(2)
	scaleHostedApp(t, sim, b, "/shop", 2)
	addHostedApp(t, sim, b, "/blog")
	load.Stop()

	b.Signal(syscall.SIGHUP)
	rig.Must(t, syslog.SetReadDeadline(time.Now().Add(time.Minute)))
	for text, n := make([]byte, 64<<10), 0; !strings.Contains(string(text[:n]), "syncing now"); {
		n, _, err = syslog.ReadFrom(text)
		rig.Must(t, err)
	}
	fillDatagramQueue(t, path)
	b.Signal(syscall.SIGTERM)
	wantExitStatus(t, b, 0)
}

// fillDatagramQueue sends to a socket until it takes nothing more, even from a new sender.
func fillDatagramQueue(t *testing.T, path string) {
	for sent := 1; sent > 0; {
		fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_DGRAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
		rig.Must(t, err)
		for sent = 0; syscall.Sendto(fd, []byte("x"), 0, &syscall.SockaddrUnix{Name: path}) == nil; {
			sent++
		}
		rig.Must(t, syscall.Close(fd))
	}
}

func TestLowDescriptorLimitGivesAMaxconnThatFits(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, hostedApp("/shop", 1))
	b := rig.New(t, sim)
	b.Wrapper = []string{"sh", "-c", `ulimit -n 1024 && exec "$@"`, "sh"}
	b.Serve()
	load := viaHost(b, "/shop").Load(4)
	addHostedApp(t, sim, b, "/blog")
	scaleHostedApp(t, sim, b, "/shop", 3)
	load.Stop()
	wantLogLines(t, b, 1, "the descriptor limit of 1024 is too low")
}

func TestKeysSocketsAndHashesAreClosedToOtherUsers(t *testing.T) {
	t.Parallel()
	const hash = "$6$salt$SecretHashSecretHash"
	sim := rig.Marathon(t, hostedApp("/shop", 1, "0_AUTH", "realm:alice:"+hash))
	b := rig.New(t, sim)
	b.Wrapper = []string{"sh", "-c", `umask 0 && exec "$@"`, "sh"}
	b.Serve()
	rig.Must(t, sim.Deploy(hostedApp("/bad", 1, "0_BALANCE", "fastest")))
	b.AwaitLog("/bad: ")
	addHostedApp(t, sim, b, "/blog")

	var secrets []string
	testbed.Eventually(t, func() error { // a temporary file may go while we look
		secrets = nil
		return filepath.WalkDir(b.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			info, err := entry.Info()
			text, _ := os.ReadFile(path)
			if err == nil && (entry.Type() == fs.ModeSocket || strings.Contains(string(text), hash) || strings.Contains(string(text), "PRIVATE KEY")) {
				if secrets = append(secrets, path); info.Mode()&0o007 != 0 {
					t.Errorf("%s has mode %v", path, info.Mode())
				}
			}
			return err
		})
	})
	for _, name := range []string{"/socket", "/master.sock", "/marathon-lb.sock", "/self-signed.pem", "/refused/", "/archive/", b.ConfigPath()} {
		if !strings.Contains(strings.Join(secrets, " "), name) {
			t.Errorf("%s is not among %q", name, secrets)
		}
	}
	wantLogLines(t, b, 0, "SecretHash")
}
