package e2e

import (
	"errors"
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
	rig.Await(t, "there is one child", func() bool {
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
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.New(t, sim)
	b.Wrapper = inNamespaces(t, "--pid", "--fork", "--kill-child", "--mount-proc")
	b.Serve()
	balancer := onlyChildOf(t, b.PID())
	master := onlyChildOf(t, balancer)
	worker := onlyChildOf(t, master)
	rig.Must(t, syscall.Kill(master, syscall.SIGKILL))
	rig.Await(t, "the orphaned worker is reaped", func() bool { return rig.ProcessIsGone(worker) })
	b.AddApp("/blog")
	rig.Must(t, syscall.Kill(balancer, syscall.SIGTERM))
	b.AwaitExit(0)
}

func TestFullDiskTearsNoFileAndStallsNoTask(t *testing.T) {
	t.Parallel()
	sim := rig.Marathon(t, rig.WebApp("/shop", 2))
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
	before, load := files(), b.App("/shop").HTTP("/").Load(4)
	if err := os.WriteFile(filepath.Join(disk, "ballast"), make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}

	b.Deploy(rig.WebApp("/blog", 1))
	b.AwaitMetric(rig.Failures("write"), rig.AtLeast(2))
	b.AwaitError("", "", "no space left on device")
	b.App("/shop").Scale(3)
	if files() != before {
		t.Errorf("the files have changed:\n%s", files())
	}
	rig.Must(t, os.Remove(filepath.Join(disk, "ballast")))
	b.App("/blog").HTTP("/").AwaitApp("/blog")
	load.Stop()
	if !strings.Contains(files(), sim.Tasks("/shop")[2].Addrs[0]) {
		t.Error("the files lack the task that came meanwhile")
	}
	b.AwaitLogLines(1, "no space left on device")
	b.AwaitNoError("")
}

func TestSyslogThatStopsReadingStallsNothing(t *testing.T) {
	t.Parallel()
	path := filepath.Join(testbed.Dir(t), "log")
	syslog, err := net.ListenPacket("unixgram", path)
	rig.Must(t, err)
	defer syslog.Close()
	fillDatagramQueue(t, path)

	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.Serve(t, sim, "--syslog-socket", path)
	load := b.App("/shop").HTTP("/").Load(2)
	b.App("/shop").Scale(2)
	b.AddApp("/blog")
	load.Stop()

	b.Deploy(rig.App("/typo", 1, "0_VHOTS", "typo.test")) // its warning must reach the syslog that reads again
	rig.Must(t, syslog.SetReadDeadline(time.Now().Add(time.Minute)))
	for text, n := make([]byte, 64<<10), 0; !strings.Contains(string(text[:n]), "HAPROXY_0_VHOTS"); {
		n, _, err = syslog.ReadFrom(text)
		rig.Must(t, err)
	}
	fillDatagramQueue(t, path)
	b.Signal(syscall.SIGTERM)
	b.AwaitExit(0)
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
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.New(t, sim)
	b.Wrapper = []string{"sh", "-c", `ulimit -n 1024 && exec "$@"`, "sh"}
	b.Serve()
	load := b.App("/shop").HTTP("/").Load(4)
	b.AddApp("/blog")
	b.App("/shop").Scale(3)
	load.Stop()
	b.AwaitLogLines(1, "1024", "ulimit -n")
}
