package process

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

type rig struct {
	*Supervisor
	t      *testing.T
	dir    string
	port   int
	logged *test.Hook
}

func newRig(t *testing.T) *rig {
	t.Helper()
	log, hook := test.NewNullLogger()
	log.SetLevel(logrus.DebugLevel)
	r := &rig{t: t, dir: testbed.Dir(t), port: testbed.Port(t), logged: hook}
	r.Supervisor = NewSupervisor(haproxy(t), filepath.Join(r.dir, "cfg"), filepath.Join(r.dir, "master"), io.Discard, log)
	t.Cleanup(func() { _ = r.Stop(t.Context()) }) // which has ended, so this kills
	return r
}

func (r *rig) load(body, more string) error {
	put(r.t, r.configPath, site(r.dir, r.port, body)+more)
	return r.Reload(r.t.Context())
}

func (r *rig) pids() []int {
	pids, err := r.PIDs(r.t.Context())
	must(r.t, err)
	return pids
}

// count returns how many log entries at the level, or a graver one, hold the text.
func (r *rig) count(level logrus.Level, text string) (n int) {
	for _, e := range r.logged.AllEntries() {
		if e.Level <= level && strings.Contains(e.Message, text) {
			n++
		}
	}
	return n
}

// slowRequest starts HAProxy with a request in flight, which finish lets end.
func (r *rig) slowRequest() (finish func() (string, error)) {
	arrived, release := make(chan struct{}), make(chan struct{})
	task := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		close(arrived)
		<-release
		_, _ = io.WriteString(w, "finished")
	}))
	r.t.Cleanup(task.Close)
	must(r.t, r.load("a", fmt.Sprintf("  default_backend b\nbackend b\n  server s %s\n", task.Listener.Addr())))
	answer := sync.OnceValues(func() (string, error) { return get(r.port, "/slow") })
	go func() { _, _ = answer() }()
	<-arrived
	let := sync.OnceFunc(func() { close(release) })
	r.t.Cleanup(let)
	return func() (string, error) {
		let()
		return answer()
	}
}

func TestReloadReturnsWhenOnlyTheNewWorkerServes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for i := range 30 {
		must(t, r.load(strconv.Itoa(i), ""))
		wantBody(t, r.port, strconv.Itoa(i))
	}
	wantMode(t, r.master.path, 0o600)
	if group, _ := syscall.Getpgid(r.pids()[0]); group == syscall.Getpgrp() {
		t.Error("HAProxy is in our process group")
	}
	for _, e := range r.logged.AllEntries() {
		if e.Level <= logrus.InfoLevel && !strings.Contains(e.Message, "root") { // 3.4 warns whoever runs it as root
			t.Errorf("a routine reload logged %q", e.Message)
		}
	}
}

func TestFailedLoadGivesAlertsAndKeepsServing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	wantError(t, r.load("a", "  bogus\n"), "start HAProxy", "line 13: unknown keyword 'bogus'")
	if r.Running() || len(r.Exited()) > 0 {
		t.Fatal("a failed start counts as a run")
	}
	must(t, r.load("a", ""))
	for _, word := range []string{"bogus", "wrong"} {
		wantError(t, r.load("b", "  "+word+"\n"), "reload HAProxy", "unknown keyword '"+word)
		wantBody(t, r.port, "a")
	}
	other, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", testbed.Port(t)))
	must(t, err)
	defer other.Close()
	wantError(t, r.load("b", fmt.Sprintf("  bind %s\n", other.Addr())), "cannot bind")
	must(t, r.load("c", ""))
	wantBody(t, r.port, "c")
	if r.count(logrus.InfoLevel, "bogus") > 0 {
		t.Error("an alert was both returned and logged")
	}
}

func TestDeathIsReportedAndLeavesNoProcess(t *testing.T) {
	t.Parallel()
	for name, victim := range map[string]int{"master": 0, "worker": 1} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.slowRequest()
			old := r.pids()
			must(t, r.load("b", ""))
			pids := r.pids()
			if len(pids) != 3 {
				t.Fatalf("got %v, want a master and two workers", pids)
			}
			fresh := slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return pid == old[1] })
			must(t, syscall.Kill(fresh[victim], syscall.SIGKILL))
			wantError(t, <-r.Exited(), "the master ended")
			must(t, gone(pids))
			must(t, r.load("c", ""))
			wantBody(t, r.port, "c")
		})
	}
}

func TestStopLetsRequestsFinish(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	finish := r.slowRequest()
	pids, stopped := r.pids(), make(chan error)
	go func() { stopped <- r.Stop(t.Context()) }()
	testbed.Eventually(t, func() error {
		if _, err := get(r.port, "/"); err == nil {
			return fmt.Errorf("port %d still answers", r.port)
		}
		return nil
	})
	if body, err := finish(); body != "finished" {
		t.Errorf("got %q, %v", body, err)
	}
	must(t, <-stopped)
	must(t, gone(pids))
	if r.Running() || len(r.Exited()) > 0 {
		t.Error("a stop counts as a death")
	}
}

func TestStopKillsWhenItsTimeIsUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.slowRequest()
	pids := r.pids()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantError(t, r.Stop(ctx), "killed")
	must(t, gone(pids))
}

func superviseForever(binary, dir string) {
	b, _ := Find(context.Background(), binary)
	s := NewSupervisor(b, filepath.Join(dir, "cfg"), filepath.Join(dir, "master"), nil, logrus.New())
	for range 3 {
		if s.Reload(context.Background()) != nil {
			os.Exit(1)
		}
	}
	pids, _ := s.PIDs(context.Background())
	fmt.Println(strings.Trim(fmt.Sprint(pids), "[]"))
	_, _ = io.ReadAll(os.Stdin)
}

func TestHAProxyDoesNotOutliveUs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	put(t, r.configPath, site(r.dir, r.port, "a"))
	cmd := exec.CommandContext(t.Context(), os.Args[0], r.binary.Path, r.dir)
	cmd.Env = append(os.Environ(), "PROXY_TEST_PART=supervise")
	_, _ = cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	must(t, cmd.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	var pids []int
	for _, word := range strings.Fields(line) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	wantBody(t, r.port, "a")
	must(t, cmd.Process.Kill())
	_ = cmd.Wait()
	testbed.Eventually(t, func() error { return gone(pids) })
	if _, err := get(r.port, "/"); err == nil {
		t.Error("the port still answers")
	}
}

func TestLeftoverHAProxyIsReplaced(t *testing.T) {
	t.Parallel()
	earlier := newRig(t)
	must(t, earlier.load("a", ""))
	must(t, earlier.load("b", ""))
	pids := earlier.pids()
	next := *earlier
	next.Supervisor = NewSupervisor(earlier.binary, earlier.configPath, earlier.master.path, nil, earlier.log)
	t.Cleanup(func() { _ = next.Stop(t.Context()) })
	must(t, next.load("c", ""))
	must(t, gone(pids))
	wantBody(t, next.port, "c")
}

func TestHAProxySeesOurEnvironmentButNoSecret(t *testing.T) {
	body := ""
	for _, name := range []string{"ZONE", "NOTIFY_SOCKET", "MARATHON_PASSWORD", "VAULT_TOKEN", "HAPROXY_SSL_CERT12", "DCOS_SERVICE_ACCOUNT_CREDENTIAL"} {
		t.Setenv(name, name)
		body += "${" + name + "}"
	}
	r := newRig(t)
	must(t, r.load(`"`+body+`"`, ""))
	wantBody(t, r.port, "ZONE")
}

func TestRepeatedWarningIsLoggedOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for i := range 3 {
		must(t, r.load("a", strings.Repeat("\n", i)+"backend b\n  option httplog\n"))
	}
	r.relay.catchUp()
	if all, loud := r.count(logrus.DebugLevel, "httplog"), r.count(logrus.WarnLevel, "httplog"); all != 3 || loud != 1 {
		t.Errorf("logged %d times, %d of them as a warning", all, loud)
	}
}

func TestLogIsNotFloodedAndHoldsNoPassword(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	pipe, err := r.relay.open()
	must(t, err)
	for i := range 500 {
		fmt.Fprintf(pipe, "[WARNING]  (1) : odd line %d:\n  user a insecure-password hunter2\n", i)
	}
	r.relay.close()
	<-r.relay.drained // close does not wait for a slow log
	if all, loud := r.count(logrus.DebugLevel, "odd line"), r.count(logrus.WarnLevel, ""); all != 500 || loud > 100 {
		t.Errorf("logged %d messages, %d of them as a warning", all, loud)
	}
	if r.count(logrus.DebugLevel, "hunter2") > 0 {
		t.Error("the password reached the log")
	}
}

func TestBusyNamesOnlyOtherProgramsPorts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	must(t, r.load("a", ""))
	wantBody(t, r.port, "a")
	at := func(ip string, port int) netip.AddrPort {
		return netip.AddrPortFrom(netip.MustParseAddr(ip), uint16(port))
	}
	ours, theirs, beside := at("127.0.0.1", r.port), at("127.0.0.1", testbed.Port(t)), at("127.0.0.2", r.port)
	for _, addr := range []netip.AddrPort{theirs, beside} {
		l, err := net.Listen("tcp", addr.String())
		must(t, err)
		defer l.Close()
	}
	addrs := []netip.AddrPort{ours, theirs, beside, at("127.0.0.3", r.port), at("127.0.0.1", testbed.Port(t)), {}}
	if got := Busy(addrs, r.pids()); !slices.Equal(got, addrs[1:3]) {
		t.Errorf("got %v, want %v", got, addrs[1:3])
	}
	if got := Busy(addrs, nil); !slices.Equal(got, addrs[:3]) {
		t.Errorf("with no HAProxy of ours: got %v, want %v", got, addrs[:3])
	}
	must(t, r.Stop(t.Context()))
	if got := Busy(addrs[:1], nil); got != nil {
		t.Errorf("with only closed connections left: got %v", got)
	}
}

func TestWildcardIsOursOnlyIfNobodyElseIsInItsWay(t *testing.T) {
	o := owner{inodes: map[string]bool{"1": true}, uids: map[string]bool{"99": true}}
	on := func(ip, uid, inode string) listener { return listener{netip.MustParseAddr(ip), uid, inode} }
	for name, c := range map[string]struct {
		onPort []listener
		want   bool
	}{
		"ours alone":        {[]listener{on("127.0.0.1", "5", "1")}, true},
		"hidden, same user": {[]listener{on("0.0.0.0", "99", "2")}, true},
		"theirs beside":     {[]listener{on("127.0.0.1", "5", "1"), on("127.0.0.2", "5", "2")}, false},
		"theirs on IPv6":    {[]listener{on("127.0.0.1", "5", "1"), on("::1", "5", "2")}, true},
		"no listener":       {nil, false},
	} {
		if got := o.holds(netip.IPv4Unspecified(), c.onPort); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func BenchmarkReload(b *testing.B) {
	log, _ := test.NewNullLogger()
	dir := testbed.Dir(b)
	s := NewSupervisor(haproxy(b), filepath.Join(dir, "cfg"), filepath.Join(dir, "master"), nil, log)
	put(b, s.configPath, site(dir, testbed.Port(b), "a"))
	must(b, s.Reload(b.Context()))
	for b.Loop() {
		must(b, s.Reload(b.Context()))
	}
	must(b, s.Stop(b.Context()))
}

func TestReloadsLeakNoDescriptorInTheMaster(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	must(t, r.load("a", ""))
	count := func() int {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", r.pids()[0]))
		must(t, err)
		return len(open)
	}
	before := count()
	for range 20 {
		must(t, r.Reload(t.Context()))
	}
	testbed.Eventually(t, func() error {
		if now := count(); now == 0 || now > before+5 {
			return fmt.Errorf("the master had %d descriptors and now has %d", before, now)
		}
		return nil
	})
}
