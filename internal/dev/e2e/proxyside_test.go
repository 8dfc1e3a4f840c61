package e2e

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
	"github.com/marathonlb/marathon-lb/labels"
)

// hostedApp returns an app whose vhost is its name under .test.
func hostedApp(id string, instances int, more ...string) marathonsim.App {
	return rig.App(id, instances, append([]string{"0_VHOST", id[1:] + ".test"}, more...)...)
}

func viaHost(b *rig.Balancer, id string) rig.Request { return b.HTTP(id[1:]+".test", "/") }

// addHostedApp deploys an app, which takes a reload, and waits until it is served.
func addHostedApp(t *testing.T, sim *marathonsim.Sim, b *rig.Balancer, id string) {
	t.Helper()
	rig.Must(t, sim.Deploy(hostedApp(id, 1)))
	viaHost(b, id).AwaitApp(id)
}

// scaleHostedApp scales an app, and waits until traffic has followed.
func scaleHostedApp(t *testing.T, sim *marathonsim.Sim, b *rig.Balancer, id string, instances int) {
	t.Helper()
	rig.Must(t, sim.Scale(id, instances))
	viaHost(b, id).AwaitTasks(sim.Tasks(id)...)
}

func backendOfApp(t *testing.T, sim *marathonsim.Sim, id string) string {
	return labels.BackendName(id, rig.ServicePort(t, sim, id, 0))
}

func serverOfTask(task marathonsim.Task) string { return labels.Clean(task.Addrs[0]) }

// wantLogLines waits for a number of lines with the texts, and wants no more.
func wantLogLines(t *testing.T, b *rig.Balancer, want int, texts ...string) {
	t.Helper()
	awaitTrue(t, fmt.Sprintf("%d lines of the log hold %q", want, texts), func() bool { return b.Logged(texts...) >= want })
	if got := b.Logged(texts...); got != want {
		t.Errorf("%d lines of the log hold %q, want %d", got, texts, want)
	}
}

func wantExitStatus(t *testing.T, b *rig.Balancer, want int) {
	t.Helper()
	if got := b.Wait(); got != want {
		t.Fatalf("exit status %d, want %d", got, want)
	}
}

func awaitTrue(t *testing.T, what string, holds func() bool) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if !holds() {
			return errors.New("want that " + what)
		}
		return nil
	})
}

// awaitFailures waits until an attempt of some kind has failed n times.
func awaitFailures(b *rig.Balancer, kind string, n float64) {
	b.AwaitMetric(`marathon_lb_failures_total{kind="`+kind+`"}`, func(count float64) bool { return count >= n })
}

// awaitResyncAfter waits for a whole list that is newer than the action.
func awaitResyncAfter(b *rig.Balancer, action func()) {
	const series = "marathon_lb_last_sync_timestamp_seconds"
	before := b.AwaitMetric(series, func(float64) bool { return true })
	action()
	b.AwaitMetric(series, func(now float64) bool { return now > before })
}

// proxyPIDs returns HAProxy's master and workers.
func proxyPIDs(t *testing.T, b *rig.Balancer) (pids []int) {
	t.Helper()
	for _, word := range strings.Fields(b.Stats("/_haproxy_getpids").Get().Body) {
		pid, err := strconv.Atoi(word)
		rig.Must(t, err)
		pids = append(pids, pid)
	}
	return pids
}

func processIsGone(pid int) bool {
	_, err := os.Stat(fmt.Sprint("/proc/", pid))
	return err != nil
}

// serverStats returns one column of HAProxy's statistics, for each server of a backend.
func serverStats(t *testing.T, b *rig.Balancer, backend, column string) map[string]string {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(b.Stats("/haproxy?stats;csv").Get().Body)).ReadAll()
	rig.Must(t, err)
	values := map[string]string{}
	for _, row := range rows {
		if row[0] == backend && row[1] != "FRONTEND" && row[1] != "BACKEND" {
			values[row[1]] = row[slices.Index(rows[0], column)]
		}
	}
	return values
}

// requestInFlight starts a request that a task holds. finish lets it go, and says how it ended.
func requestInFlight(t *testing.T, sim *marathonsim.Sim, r rig.Request) (finish func() error) {
	t.Helper()
	gate, result := sim.HoldRequests(), make(chan error, 1)
	t.Cleanup(gate.Release)
	r.URL += "?" + gate.Query()
	go func() { result <- r.HasStatus(200) }()
	rig.Must(t, gate.Wait(t.Context(), 1))
	return func() error {
		gate.Release()
		return <-result
	}
}

// A steeredScript is a shell script that counts its runs, and looks at switches: files in its folder.
type steeredScript struct {
	t         *testing.T
	dir, path string
}

func newSteeredScript(t *testing.T, body string) steeredScript {
	dir := testbed.Dir(t)
	s := steeredScript{t, dir, filepath.Join(dir, "script")}
	syscall.ForkLock.RLock() // a child that inherited the open file would make it "text file busy"
	defer syscall.ForkLock.RUnlock()
	rig.Must(t, os.WriteFile(s.path, []byte("#!/bin/sh\nd="+dir+"\n"+body), 0o700))
	return s
}

func (s steeredScript) set(name, text string) {
	rig.Must(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s steeredScript) unset(name string) { rig.Must(s.t, os.Remove(filepath.Join(s.dir, name))) }

func (s steeredScript) runs() int {
	text, _ := os.ReadFile(filepath.Join(s.dir, "runs"))
	return len(text)
}

// countedChecks stands in for HAProxy. Its checks wait while "hold" is set, and are killed while "kill" is.
func countedChecks(t *testing.T) steeredScript {
	return newSteeredScript(t, `if [ "$1" = -c ]; then
  echo >> $d/runs
  while [ -e $d/hold ]; do sleep 0.05; done
  [ -e $d/kill ] && kill -KILL $$
fi
exec `+testbed.HAProxy(t)+` "$@"
`)
}

// reloadCommand reloads the master named in "pid", if there is one, and fails while "fail" is set.
func reloadCommand(t *testing.T) steeredScript {
	return newSteeredScript(t, `echo >> $d/runs
[ -e $d/fail ] && { echo "out of order"; exit 3; }
[ ! -e $d/pid ] || kill -USR2 "$(cat $d/pid)"
`)
}

// runHAProxy runs an HAProxy on the haproxy.cfg of a folder, until stop or the end of the test.
func runHAProxy(t *testing.T, dir string) (pid int, stop func()) {
	t.Helper()
	cmd := exec.Command(testbed.HAProxy(t), "-W", "-db", "-f", filepath.Join(dir, "haproxy.cfg"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	rig.Must(t, cmd.Start())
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

// An outsider is a balancer's folder with an HAProxy that the test runs.
type outsider struct {
	*rig.Balancer
	command steeredScript
	cert    string
}

// newOutsider writes a first config with one sync, and starts HAProxy on it.
func newOutsider(t *testing.T, sim *marathonsim.Sim) outsider {
	t.Helper()
	o := outsider{rig.New(t, sim), reloadCommand(t), filepath.Join(testbed.Dir(t), "site.pem")}
	issueCertFile(t, o.cert, "site.test")
	wantExitStatus(t, o.run(), 0)
	pid, _ := runHAProxy(t, o.Dir)
	o.command.set("pid", strconv.Itoa(pid))
	o.command.unset("runs")
	return o
}

func (o outsider) run(flags ...string) *rig.Balancer {
	return o.Start(append([]string{"--command", o.command.path, "--ssl-certs", o.cert}, flags...)...)
}

func (o outsider) follow(flags ...string) *rig.Balancer {
	b := o.run(append(flags, "--sse")...)
	b.AwaitReady()
	b.AwaitMetric("marathon_lb_event_stream_up", func(up float64) bool { return up == 1 })
	return b
}

// awaitServers waits until HAProxy and the file have a server for each of an app's tasks, and no other.
func awaitServers(t *testing.T, sim *marathonsim.Sim, b *rig.Balancer, id string) {
	t.Helper()
	backend := backendOfApp(t, sim, id)
	testbed.Eventually(t, func() error {
		_, section, _ := strings.Cut(b.Config(), "\nbackend "+backend+"\n")
		section, _, _ = strings.Cut(section, "\nbackend ")
		live, tasks := serverStats(t, b, backend, "status"), sim.Tasks(id)
		if len(live) != len(tasks) || strings.Count(section, "  server ") != len(tasks) || slices.ContainsFunc(tasks, func(task marathonsim.Task) bool {
			return live[serverOfTask(task)] == "" || !strings.Contains(section, task.Addrs[0])
		}) {
			return fmt.Errorf("tasks %v, but HAProxy has %v and the file\n%s", tasks, live, section)
		}
		return nil
	})
}
